"""Model files on the board, named by their SHA-256, so that each is uploaded once."""

import hashlib
import os
from pathlib import Path
from typing import Optional


class FileCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, digest: str) -> Optional[Path]:
        path = self._folder / digest
        # Boards lose power, so a name alone proves nothing.
        return path if path.is_file() and _sha256_of(path) == digest else None

    def write(self, digest: str, offset: int, chunk: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._draft(digest).open("ab" if offset else "wb") as file:
            file.write(chunk)

    def finish(self, digest: str) -> Path:
        draft, path = self._draft(digest), self._folder / digest
        if _sha256_of(draft) != digest:
            draft.unlink()
            raise ValueError("the file arrived damaged")
        draft.replace(path)
        return path

    def _draft(self, digest: str) -> Path:
        return self._folder / f"{digest}.{os.getpid()}.partial"


def _sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for chunk in iter(lambda: file.read(1 << 20), b""):
            digest.update(chunk)
    return digest.hexdigest()
