"""Reads the kernel's one-line files. One that is absent, forbidden or asleep reads as nothing."""

import os
from pathlib import Path
from typing import List, Optional


def system_root(root: str = "/") -> Path:
    """The folder that holds sys/: `root`, with $EDGEMETER_SYSFS_ROOT standing in for /.

    The variable serves where a board's files are mounted elsewhere.
    """
    return Path(os.environ.get("EDGEMETER_SYSFS_ROOT") or root) if root == "/" else Path(root)


def matches(folder: Path, pattern: str) -> List[Path]:
    """The sorted paths that match a glob; empty if the folder cannot be read."""
    try:
        return sorted(folder.glob(pattern))
    except OSError:
        return []


def text(path: Path) -> str:
    """The file's stripped text, or "" if it cannot be read."""
    try:
        content = path.read_bytes() or b""  # None from a sensor that is asleep, and says EAGAIN
    except OSError:
        return ""
    return content.decode("utf-8", "replace").strip("\0 \n")


def number(path: Path, divisor: float = 1) -> Optional[float]:
    """The file's integer divided by `divisor`, or None if it has none."""
    try:
        return int(text(path)) / divisor
    except ValueError:
        return None
