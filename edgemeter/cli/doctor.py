"""The `doctor` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgemeter.cli.display import shown_progress
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.files import require_writable
from edgemeter.options.bench import AccessOptions
from edgemeter.own_files import OwnFiles

if TYPE_CHECKING:
    from edgemeter.backends.parts import Diagnosis
    from edgemeter.devices.inventory import DeviceSpec


def doctor(
    access: AccessOptions,
    device: Annotated[
        str, typer.Argument(metavar="DEVICE", help="As for --device, or all.")
    ] = "local",
    accept_host_key: Annotated[
        str | None,
        typer.Option(
            "--accept-host-key",
            metavar="FINGERPRINT",
            help="Trust a new board without a question, if its key has this fingerprint.",
        ),
    ] = None,
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Run each kind of operator in every runtime there.")
    ] = False,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="For the self-test's page.")
    ] = Path("edgemeter-self-test.md"),
) -> None:
    """Tell what a device is, what can run there, and what to do about the rest."""
    from edgemeter.devices.doctor import diagnose
    from edgemeter.devices.inventory import resolve_devices

    specs = resolve_devices([device], access)
    if self_test:
        if len(specs) > 1 or output.suffix != ".md":
            raise UsageError("--self-test takes one device, and writes a file that ends in .md.")
        require_writable(output.parent)
        OwnFiles(output.parent).require_free([output.name])
    all_usable = True
    for spec in specs:
        try:
            with shown_progress(accept_host_key) as progress:
                spec.transport.set_up(progress)
                progress.step(f"Examining {spec.name}")
                diagnosis = diagnose(spec)
        except UsageError:
            raise
        except EdgemeterError as error:  # the other boards may be fine
            typer.echo(f"Error: {error}", err=True)
            all_usable = False
            continue
        _section(spec.name, diagnosis.facts)
        _section("Can run", diagnosis.runtimes or {"nothing": ""})
        _section("Cannot run", diagnosis.missing)
        if diagnosis.remedies:
            typer.echo("\n- ".join(["What to do", *diagnosis.remedies]) + "\n")
        all_usable &= bool(diagnosis.runtimes)
        if self_test:
            all_usable &= _self_test(spec, access, diagnosis, output)
    raise typer.Exit(0 if all_usable else 1)


def _self_test(
    spec: "DeviceSpec", access: AccessOptions, diagnosis: "Diagnosis", output: Path
) -> bool:
    from edgemeter.workflows.self_test import self_test

    with shown_progress() as progress:
        passed, page = self_test(spec, access, diagnosis, progress)
    OwnFiles(output.parent).write(output.name, page)
    typer.echo(f"The self-test {'passed' if passed else 'failed'}. Its results are in {output}.")
    return passed


def _section(title: str, rows: dict[str, str]) -> None:
    if rows:
        lines = [f"  {name:13} {' '.join(value.split())}".rstrip() for name, value in rows.items()]
        typer.echo("\n".join([title, *lines]) + "\n")
