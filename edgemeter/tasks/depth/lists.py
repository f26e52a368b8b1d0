"""Reading lists with a photo and its depth map on each row: DenseDepth's CSV, BTS's text."""

import csv
from pathlib import Path

from edgemeter.errors import EdgemeterError
from edgemeter.files import mistaken_for, read_users_text
from edgemeter.tasks.depth.pairs import DEPTH_SUFFIXES, DEPTH_WORDS, words_of
from edgemeter.tasks.images import check_count
from edgemeter.tasks.photos import PHOTO_SUFFIXES

LIST_SUFFIXES = (".csv", ".tsv", ".txt")
MAX_LIST_BYTES = 32 * 2**20
_SUFFIXES = (*PHOTO_SUFFIXES, *DEPTH_SUFFIXES)
_ADVICE = "Each row must name a photo and its depth map."


def listed_pairs(path: Path) -> list[tuple[Path, Path]]:
    """The (photo, depth map) paths on each row of a list file. Raises if one is missing."""
    if mistake := mistaken_for(path):
        raise EdgemeterError(f"{path} is not a list of frames: {mistake}")
    lines = read_users_text(path, MAX_LIST_BYTES, "Give a part of it.").splitlines()
    # Rows without a picture are titles, headers and comments.
    rows = [
        (number, _pictures(line))
        for number, line in enumerate(lines, start=1)
        if any(suffix in line.lower() for suffix in _SUFFIXES) and not line.lstrip().startswith("#")
    ]
    if not rows:
        raise EdgemeterError(f"{path} lists no pictures, or is not UTF-8 text. {_ADVICE}")
    check_count(path, 2 * len(rows))
    # DenseDepth's data/nyu2_test.csv names its files from the folder above it.
    here = path.absolute().parent
    roots = [here, here.parent, Path(here.anchor)]
    first = rows[0][1][0] if rows[0][1] else ""
    root = next((folder for folder in roots if _under(folder, first).is_file()), here)
    pairs = []
    for number, names in rows:
        if len(names) != 2:
            raise EdgemeterError(f"{path}, line {number}, names {len(names)} pictures. {_ADVICE}")
        if "\N{REPLACEMENT CHARACTER}" in "".join(names):
            raise EdgemeterError(f"{path}, line {number}, is not UTF-8. Save it as CSV UTF-8.")
        photo, depth = (_under(root, name) for name in sorted(names, key=_depth_likeness))
        if missing := [file for file in (photo, depth) if not file.is_file()]:
            raise EdgemeterError(
                f"{path}, line {number}: there is no file {missing[0]}. Paths start from the "
                "list's folder or the one above it."
            )
        pairs.append((photo, depth))
    return pairs


def _pictures(line: str) -> list[str]:
    """The cells that name pictures, under the first separator that gives two."""
    names: list[str] = []
    for separator in ",;\t| ":
        row = next(csv.reader([line[:8192]], delimiter=separator, skipinitialspace=True))
        cells = [cell.strip().strip("'\"") for cell in row]
        names = max(names, [cell for cell in cells if cell.lower().endswith(_SUFFIXES)], key=len)
        if len(names) > 1:
            break
    return names


def _under(root: Path, name: str) -> Path:
    return root / name.replace("\\", "/").lstrip("/")  # BTS begins relative paths with a slash


def _depth_likeness(name: str) -> tuple[bool, int]:
    """A sort key that puts a photo before its depth map. On a tie, the columns' order stands."""
    depth_words = sum(word in DEPTH_WORDS for word in words_of(name))
    return name.lower().endswith(DEPTH_SUFFIXES), depth_words
