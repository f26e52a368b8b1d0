"""The table of where a file's time goes, by module."""

from collections.abc import Sequence

from edgemeter.reports.tables.cells import ABSENT, duration_cell
from edgemeter.reports.tables.table import Table
from edgemeter.schemas.profile import Profile


def profile_table(profile: Profile, most: int | None = None) -> Table:
    """The table of a profile's modules, slowest first. Those after the first `most` share a row."""
    modules = profile.slowest_first

    def row(name: str, ms: float, members: Sequence[str] = ()) -> list[str]:
        macs = sum(profile.macs.get(module, 0) for module in members)
        error = sum(profile.error_shares.get(module, 0) for module in members)
        work = [ABSENT] * 2
        if macs and ms:
            work = [duration_cell(macs / 1e6), duration_cell(macs / ms / 1e6)]
        errors = [f"{error:.1%}" if error else ABSENT] if profile.error_shares else []
        share = ms / profile.whole_ms
        counts = [f"{share * profile.instructions / 1e6:z.2f}"] if profile.instructions else []
        return [name, *counts, f"{ms:z.3f}", f"{share:z.1%}", *work, *errors]

    rows = [row(module, profile.ms[module], [module]) for module in modules[:most]]
    if rest := modules[len(rows) :]:
        rows.append(row(f"({len(rest)} more)", sum(profile.ms[module] for module in rest), rest))
    rows.append(row("(unexplained)", profile.whole_ms - sum(profile.ms.values())))
    everything = [*{*profile.macs, *profile.error_shares}]
    rows.append(row("(the whole model)", profile.whole_ms, everything))
    headings = ["Module", "Time [ms]", "Share", "MACs [M]", "Rate [GMAC/s]"]
    note = (
        f"Measured {profile.method}. The whole model was timed without that, in turns with it. "
        "Unexplained is the difference; below zero, measuring by steps has cost time. A layer's "
        "time includes what was fused into it."
    )
    if profile.instructions:
        headings[1:2] = ["Instructions [M]", "Estimate [ms]"]
        headings[-1] = "Estimated rate [GMAC/s]"
        note = (
            f"Counted in an emulator, {profile.method}. The whole model's estimate is shared out "
            "by instructions, and a layer's include what was fused into it. Unexplained is what "
            "the whole model took beyond its steps."
        )
    if profile.error_shares:
        headings.append("Error")
        note += " Error: the module's share of the loss from int8; --keep-float takes these names."
        for module, share in profile.error_shares.items():
            if module not in profile.ms and share > 0.05:
                note += f" {module} has {share:.0%}, and no time of its own."
    return Table(profile.title, headings, rows, 1, note)
