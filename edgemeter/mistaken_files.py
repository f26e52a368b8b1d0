"""Recognises what a failed download leaves: an empty file, a Git LFS pointer or a web page."""

from pathlib import Path


def mistaken_for(path: Path) -> str | None:
    """What the file is and what to do, or None if it is none of the usual mistakes."""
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
