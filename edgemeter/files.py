"""Reads users' text, hashes files, and writes files so that they appear whole or not at all."""

import errno
import fcntl
import glob
import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from edgemeter.errors import EdgemeterError, UsageError

_ADVICE = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some space, or name another"),
    **dict.fromkeys((errno.EROFS, errno.EACCES, errno.EPERM), "Name a writable"),
    **dict.fromkeys((errno.EEXIST, errno.ENOTDIR, errno.EISDIR), "Name another"),
}


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_users_text(path: Path, max_bytes: int, if_too_large: str) -> str:
    """The text of a file that a user wrote. `if_too_large` is the advice for one past the limit."""
    try:
        if path.stat().st_size > max_bytes:
            limit = f"{max_bytes >> 20} MiB" if max_bytes >> 20 else f"{max_bytes >> 10} KiB"
            raise UsageError(f"{path} is past the limit of {limit}. {if_too_large}")
        return path.read_text("utf-8-sig")
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its path.") from error


def mistaken_for(path: Path) -> str | None:
    """What a failed download has left in place of the file, with advice; None if it looks sound."""
    with path.open("rb") as file:
        head = file.read(1024)
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not head:
        return "it is empty. Copy or download it again."
    if text.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer. Run `git lfs pull` in its repository."
    if text.startswith((b"<!doctype html", b"<html", b"<head", b"<!--", b"<?xml")):
        return "it is a saved web page. Download the file itself, by its raw or download link."
    return None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full or read-only disk in the block into an error that names `path`."""
    try:
        yield
    except OSError as error:
        if error.errno not in _ADVICE:
            raise
        raise EdgemeterError(
            f"Cannot write {path}: {error.strerror}. {_ADVICE[error.errno]} place for it."
        ) from error


def require_writable(folder: Path) -> None:
    """Raise unless files can be made in `folder`, which need not exist. Nothing is left there."""
    if folder.exists() and not folder.is_dir():
        raise EdgemeterError(f"Cannot write into {folder}: it is a file. Name a folder.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    with writing(folder), TemporaryFile(dir=nearest, buffering=0) as file:
        file.write(b"0")


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file atomically, creating its folder if need be."""
    with writing(path), draft_folder(path.parent) as draft:
        (draft / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        os.replace(draft / "file", path)


@contextmanager
def draft_folder(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder inside `folder`, for files that are not finished yet.

    It is locked while in use, so that one left by a killed process can be told, and removed.
    """
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    for abandoned in glob.glob(".edgemeter-*.partial", root_dir=folder):
        with suppress(OSError), locked(folder / abandoned):
            shutil.rmtree(folder / abandoned)
    starting = folder / f".edgemeter-{uuid.uuid4().hex[:8]}"
    draft = starting.with_suffix(".partial")
    try:
        starting.mkdir(parents=True)
        with locked(starting, wait=True):
            yield starting.rename(draft)  # only now may others look at it
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):  # they stay once they hold anything
            for path in created:
                path.rmdir()


def made_once(folder: Path, make: Callable[[Path], None]) -> Path:
    """A folder of a cache. Unless it exists, `make` creates it at the path that it is given.

    It appears whole or not at all, and a second process waits for the first.
    """
    if folder.is_dir():
        return folder
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(folder.parent, wait=True), draft_folder(folder.parent) as draft:
            if not folder.is_dir():
                make(draft / folder.name)
                (draft / folder.name).rename(folder)
    return folder


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Hold the folder's lock, or raise if another has it.

    With `wait`, wait for it, and go on without it on a disk that has no locks.
    """
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if wait:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
