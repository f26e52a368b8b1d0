"""A reason why a file will not work on a target, and a readable list of many."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

PLACES_SHOWN = 3


@dataclass(frozen=True)
class Problem:
    """One reason why a file will not work on a target, and where in the file it lies."""

    reason: str
    subject: str = ""  # an operator's type, "Input" or "Weight"; "" for the file as a whole
    place: str = ""  # the node's or tensor's name

    def __str__(self) -> str:
        where = f"{self.subject} at {self.place}" if self.place else self.subject
        return f"{where}: {self.reason}." if where else f"{self.reason}."


def grouped(problems: Iterable[Problem]) -> list[str]:
    """One entry for each kind of problem, with the first few places on lines of their own."""
    places = defaultdict(list)
    for problem in problems:
        places[problem.subject, problem.reason].append(problem.place)
    entries = []
    for (subject, reason), names in places.items():
        counted = f"{subject} ({len(names)} times)" if subject and len(names) > 1 else subject
        lines = [str(Problem(reason, counted))]
        lines += [f"    at {_short(name)}" for name in names[:PLACES_SHOWN] if name]
        if subject and len(names) > PLACES_SHOWN:
            lines.append(f"    and {len(names) - PLACES_SHOWN} more")
        entries.append("\n".join(lines))
    return entries


def _short(name: str) -> str:
    """The name in ASCII, cut to 90 characters. Converters join the names of all that they fuse."""
    return ascii(name)[1:-1] if len(name) <= 90 else f"{ascii(name[:87])[1:-1]}..."
