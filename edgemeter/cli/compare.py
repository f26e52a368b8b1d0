"""`edgemeter compare`: a gate for the user's CI."""

from pathlib import Path
from typing import Annotated

import typer

from edgemeter.cli import options
from edgemeter.cli.display import shown_progress
from edgemeter.errors import UsageError


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="Results, or a bundle.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The same kind as OLD.")],
    max_slowdown: Annotated[str, typer.Option(metavar="SHARE", help="Of the old time.")] = "5%",
    max_accuracy_loss: Annotated[
        str, typer.Option(metavar="SHARE", help="Of the old score.")
    ] = "1%",
    allow_unlike: Annotated[
        bool, typer.Option("--allow-unlike", help="Compare other CPUs or runtime versions.")
    ] = False,
    devices: options.Devices = None,
    runtimes: options.Runtimes = None,
    data: options.Data = None,
    max_frames: options.MaxFrames = None,
    depth_scale: options.DepthScale = None,
    python: options.Python = None,
    ssh_config: options.SshConfig = None,
    inventory: options.Inventory = None,
) -> None:
    """Exit 1 if NEW is really slower or less accurate than OLD."""
    from edgemeter.devices.two_bundles import measure_side_by_side
    from edgemeter.export.bundle import MANIFEST
    from edgemeter.reports.loading import load_results
    from edgemeter.reports.regression import Limits, judge

    slowdown = options.share("--max-slowdown", max_slowdown)
    limits = Limits(slowdown, options.share("--max-accuracy-loss", max_accuracy_loss), allow_unlike)
    are_bundles = [(each / MANIFEST).is_file() for each in (old, new)]
    if all(are_bundles):
        with shown_progress() as progress:
            before, after = measure_side_by_side(
                old,
                new,
                devices=devices or ["local"],
                runtimes=options.names(runtimes),
                data=data,
                max_frames=max_frames,
                depth_scale=depth_scale,
                python=python,
                ssh_config=ssh_config,
                inventory=inventory,
                progress=progress,
            )
    elif any(are_bundles):
        raise UsageError(
            f"Only one of {old} and {new} is a bundle. Give two, or two results folders."
        )
    else:
        before, after = load_results([old]), load_results([new])
    verdicts = judge(before, after, limits)
    for each in verdicts:
        typer.echo(f"{'REGRESSION' if each.regressed else 'ok':<10} {each.text}")
    raise typer.Exit(int(any(each.regressed for each in verdicts)))
