"""Model files on the board, named by their SHA-256, so that each is uploaded once."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Optional

DEFAULT_LIMIT_MB = 1000


class FileCache:
    """A folder of uploaded files with a size limit, which drops the least recently used."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._limit_mb = float(os.environ.get("EDGEMETER_CACHE_MB") or DEFAULT_LIMIT_MB)

    def find(self, digest: str) -> Optional[Path]:
        """The path of the file with this SHA-256, or None if it is absent or damaged."""
        path = self._folder / digest
        # Boards lose power, so a name alone proves nothing.
        if not path.is_file() or _sha256_of(path) != digest:
            return None
        with suppress(OSError):
            path.touch()
        return path

    def make_room(self, size: int) -> None:
        """Drop broken uploads, then the files unused for longest, until `size` bytes fit."""
        room = self._limit_mb * 1e6 - size
        if room < 0:
            raise ValueError(
                f"its {size / 1e6:.3g} MB are past the cache's limit of {self._limit_mb:g} MB; "
                "raise EDGEMETER_CACHE_MB on the device"
            )
        for draft in self._folder.glob("*.partial"):
            if draft != self._draft(draft.name.partition(".")[0]):
                draft.unlink()
        files = filter(Path.is_file, self._folder.glob("*"))
        for path in sorted(files, key=lambda x: -x.stat().st_mtime):
            room -= path.stat().st_size
            if room < 0:
                path.unlink()

    def write(self, digest: str, offset: int, chunk: bytes) -> None:
        """Append a chunk to an upload. An `offset` of 0 starts it again."""
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            with self._draft(digest).open("ab" if offset else "wb") as file:
                file.write(chunk)
        except OSError:
            with suppress(OSError):  # leave the space to smaller files
                self._draft(digest).unlink()
            raise

    def finish(self, digest: str) -> Path:
        """Check an upload against its SHA-256, and return its path in the cache."""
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
