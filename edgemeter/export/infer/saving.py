"""Where -o puts each frame's picture: into one file, a folder or a video."""

import os
from pathlib import Path
from typing import List, Optional

import numpy as np
from PIL import Image

from ...tasks.photos import PHOTO_SUFFIXES
from .video import VIDEO_SUFFIXES, WRITTEN_SUFFIXES, Stream, VideoFile, is_stream

_JPEG_QUALITY = 90
_MARK = ".infer-output"


class Destination:
    """The place that -o names. Raises ValueError if it does not suit the sources, or is one."""

    def __init__(self, path: str, sources: List[str], is_raw: bool) -> None:
        self._path, self._is_raw = path, is_raw
        suffix = "" if os.path.isdir(path) else os.path.splitext(path)[1].lower()
        self._is_video = suffix in VIDEO_SUFFIXES
        self.is_folder = not (self._is_video or suffix in (*PHOTO_SUFFIXES, ".npz"))
        self.is_arrays = suffix == ".npz"
        self._video: Optional[VideoFile] = None
        has_stream = is_stream(sources[0])
        is_one = not (sources[1:] or has_stream or os.path.isdir(sources[0]))
        if self._is_video and (is_raw or not has_stream or suffix not in WRITTEN_SUFFIXES):
            kinds = ", ".join(WRITTEN_SUFFIXES)
            raise ValueError(
                f"-o writes a video only of a video or a camera, without --raw, as {kinds}."
            )
        if not (self.is_folder or self._is_video or is_one):
            raise ValueError(f"{path} would hold only one frame. Give -o a folder.")
        if is_raw and suffix in PHOTO_SUFFIXES and suffix not in (".png", ".tif", ".tiff"):
            raise ValueError(f"A {suffix} file would change the values of --raw. Give a .png.")
        folders = [x if os.path.isdir(x) else os.path.dirname(x) or "." for x in sources]
        self._root = os.path.commonpath(list(map(os.path.abspath, folders)))
        inputs = [*sources, *([self._root] if self.is_folder and not has_stream else [])]
        if os.path.realpath(path) in map(os.path.realpath, inputs):
            raise ValueError(f"-o {path} would replace its own input. Name another place.")
        names = os.listdir(path) if os.path.isdir(path) else []
        # Only in a folder that we began is a picture of the same name an earlier one of ours.
        self.own_folder = path if self.is_folder and (_MARK in names or not names) else ""

    def save_photo(self, picture: Image.Image, source: str) -> None:
        path = self._path
        if self.is_folder:
            name = os.path.relpath(source, self._root)
            kept = () if self._is_raw else (".jpg", ".jpeg", ".png")
            path = self._in_folder(name if name.lower().endswith(kept) else f"{name}.png")
        picture.save(_made_room_for(path), quality=_JPEG_QUALITY)

    def save_frame(self, picture: Image.Image, stream: Stream, number: int) -> None:
        if self.is_folder:
            path = self._in_folder(f"frame-{number:06}.{'png' if self._is_raw else 'jpg'}")
            picture.save(_made_room_for(path), quality=_JPEG_QUALITY)
            return
        if self._video is None:
            self._size = picture.size
            self._video = VideoFile(_made_room_for(self._path), self._size, stream.rate)
        self._video.write(np.asarray(picture.resize(self._size)))

    def save_arrays(self, arrays: List[np.ndarray]) -> None:
        with open(_made_room_for(self._path), "wb") as file:
            np.savez(file, *arrays)

    def close(self) -> None:
        if self._video:
            self._video.close()

    def _in_folder(self, name: str) -> str:
        path = os.path.join(self._path, name)
        if self.own_folder:
            Path(_made_room_for(os.path.join(self._path, _MARK))).touch()
        elif os.path.exists(path):
            raise RuntimeError(f"{path} may be yours, and would be replaced. Give -o a new folder.")
        return path


def _made_room_for(path: str) -> str:
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    return path
