"""The table of where a file's time goes, by module."""

from collections.abc import Sequence

from edgemeter.reports.tables.cells import ABSENT, duration_cell
from edgemeter.reports.tables.table import Table
from edgemeter.schemas.profile import Profile


def profile_table(profile: Profile, most: int | None = None) -> Table:
    """A row for each module, slowest first. Those after the first `most` share one."""
    modules = profile.slowest_first

    def row(name: str, ms: float, own: Sequence[str] = ()) -> list[str]:
        macs, error = (
            sum(x.get(each, 0) for each in own) for x in (profile.macs, profile.error_shares)
        )
        work = (
            [duration_cell(macs / 1e6), duration_cell(macs / ms / 1e6)]
            if macs and ms
            else [ABSENT] * 2
        )
        errors = [f"{error:.1%}" if error else ABSENT] if profile.error_shares else []
        return [name, f"{ms:z.3f}", f"{ms / profile.whole_ms:z.1%}", *work, *errors]

    rows = [row(each, profile.ms[each], [each]) for each in modules[:most]]
    if rest := modules[len(rows) :]:
        rows.append(row(f"({len(rest)} more)", sum(profile.ms[each] for each in rest), rest))
    rows.append(row("(unexplained)", profile.whole_ms - sum(profile.ms.values())))
    rows.append(
        row("(the whole model)", profile.whole_ms, [*{*profile.macs, *profile.error_shares}])
    )
    headings = ["Module", "Time [ms]", "Share", "MACs [M]", "Rate [GMAC/s]"]
    note = (
        f"Measured {profile.method}. The whole model was timed without that, in turns with it. "
        "Unexplained is the difference; below zero, measuring by steps has cost time. A layer's "
        "time includes what was fused into it."
    )
    if profile.error_shares:
        headings.append("Error")
        note += " Error: the module's share of the loss from int8; --keep-float takes these names."
        untimed = {
            k: x for k, x in profile.error_shares.items() if k not in profile.ms and x > 0.05
        }
        note += "".join(
            f" {name} has {x:.0%}, and no time of its own." for name, x in untimed.items()
        )
    return Table(profile.title, headings, rows, 1, note)
