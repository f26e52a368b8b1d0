"""Atomic writes of files and folders, which appear whole or not at all, and file hashes."""

import hashlib
import io
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file atomically, creating its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _hidden_sibling(path)
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_figure(path: Path, figure: "Figure") -> None:
    """Write a matplotlib figure atomically, as a PNG file."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    write_whole(path, picture.getvalue())


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces `path` only if the block ends without an error."""
    path = path.resolve()
    draft, previous = _hidden_sibling(path), _hidden_sibling(path)
    draft.mkdir(parents=True)
    try:
        yield draft
        if path.exists():
            path.rename(previous)
        draft.rename(path)
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _hidden_sibling(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
