"""The `doctor` command."""

from typing import Annotated

import typer

from edgemeter.cli.display import shown_progress
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.options.bench import AccessOptions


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
) -> None:
    """Tell what a device is, what can run there, and what to do about the rest."""
    from edgemeter.devices.board.doctor import diagnose
    from edgemeter.devices.link.inventory import resolve_devices

    all_usable = True
    for spec in resolve_devices([device], access):
        try:
            with shown_progress(accept_host_key) as progress:
                progress.step(f"Examining {spec.name}")
                found = diagnose(spec)
        except UsageError:
            raise
        except EdgemeterError as error:  # the other boards may be fine
            typer.echo(f"Error: {error}", err=True)
            all_usable = False
            continue
        _section(spec.name, found.facts)
        _section("Can run", found.runtimes or {"nothing": ""})
        _section("Cannot run", found.missing)
        if found.remedies:
            typer.echo("\n- ".join(["What to do", *found.remedies]) + "\n")
        all_usable &= bool(found.runtimes)
    raise typer.Exit(0 if all_usable else 1)


def _section(title: str, rows: dict[str, str]) -> None:
    if rows:
        lines = [f"  {name:13} {' '.join(value.split())}".rstrip() for name, value in rows.items()]
        typer.echo("\n".join([title, *lines]) + "\n")
