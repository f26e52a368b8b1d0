"""Reading the --classes file, which says which class each of a model's outputs is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from edgemeter.errors import EdgemeterError

_ADVICE = "Give a text file with one class on each line, in the order of the model's outputs."
_CELL = re.compile(r"""["'\s]*(.*?)["'\s]*(?:[,;|\t]|$)""")


@dataclass(frozen=True)
class ClassList:
    path: Path
    cells: list[str]  # the first of each line that has one
    lines: list[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            lines = path.expanduser().read_text(encoding="utf-8-sig").splitlines()
        except UnicodeError as error:
            raise EdgemeterError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        except OSError as error:
            raise EdgemeterError(f"Cannot read {path}: {error.strerror}. {_ADVICE}") from error
        cells = [_CELL.findall(line.lstrip(",;| \t"))[0] for line in lines]
        return cls(path, [cell for cell in cells if cell and not cell.startswith("#")], lines)

    def names(self, outputs: int) -> list[str]:
        """The name of each of a detector's classes. A number before it is dropped."""
        return self._one_each([re.sub(r"^\d+[.:]?\s+", "", each) for each in self.cells], outputs)

    def ids(self, outputs: int) -> list[str]:
        """The folder name for each of the model's outputs."""
        words = [cell.split()[0].rstrip(":") for cell in self.cells]
        forms = [re.sub(r"\d+", "0", word.casefold()) for word in words]
        form, count = Counter(forms).most_common(1)[0] if forms else ("", 0)
        ids = self.cells
        # Numbered ids such as n01440764 stand out from the names after them and from titles.
        if "0" in form and count > len(words) / 2:
            ids = words
            if count == outputs:
                ids = [word for word, each in zip(words, forms, strict=True) if each == form]
        return self._one_each(ids, outputs)

    def labels(self, ids: Sequence[str]) -> list[str] | None:
        """What follows each id on its line, as in "n01440764 tench". None if nothing does."""
        rests = (re.split(r"""["']?[\s,;|:]+""", x.strip(" \t\"'"), maxsplit=1) for x in self.lines)
        after = {each[0]: each[1].strip(" \t\"',;|") for each in rests if each[1:]}
        return [after[each] for each in ids] if all(map(after.get, ids)) else None

    def _one_each(self, ids: list[str], outputs: int) -> list[str]:
        if len(ids) != outputs:
            ends = f", from {ids[0][:40]!r} to {ids[-1][:40]!r}" if ids else ""
            raise EdgemeterError(
                f"{self.path} lists {len(ids)} classes{ends}, but the model has {outputs} "
                f"outputs. {_ADVICE} Remove any title or header."
            )
        return ids
