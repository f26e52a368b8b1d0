"""Answers for photos, folders, streams and arrays, and prints and saves each answer."""

import json
import os
import sys
from contextlib import closing
from importlib import import_module
from time import monotonic
from typing import Any, Dict, List, Optional

import numpy as np
from PIL import Image

from ...tasks import raw_outputs
from .interrupts import Interrupts
from .model import Model
from .photo_files import photos_in, read_photo
from .saving import Destination
from .video import Stream

_RATE_SECONDS = 2  # between the lines that give a stream's frames a second


def show_module(task: str) -> Any:
    """What gives a task's answers as `fields` and `lines`, and maybe as pictures."""
    return raw_outputs if task == "none" else import_module(f"...tasks.{task}.show", __package__)


def tell(text: str) -> None:
    """Print a remark that is no answer."""
    sys.stderr.write(f"{text}\n")


class Job:
    """One call of infer.py. `options` are its arguments."""

    def __init__(
        self, model: Model, options: Any, destination: Optional[Destination], stop: Interrupts
    ) -> None:
        self._model, self._options, self._destination, self._stop = (
            model,
            options,
            destination,
            stop,
        )
        self._show = show_module(model.task)
        self._started = monotonic()
        self.frames = self.failures = 0

    def on_arrays(self, paths: List[str]) -> None:
        outputs = self._model.outputs(*(np.load(path, allow_pickle=False) for path in paths))
        self._print({"source": " ".join(paths)}, raw_outputs, outputs, has_heading=False)
        if self._destination:
            self._destination.save_arrays(outputs)

    def on_photos(self, sources: List[str]) -> None:
        """Answer for each photo, and for those in each folder. A bad one stops no other."""
        is_alone = not (sources[1:] or os.path.isdir(sources[0]))
        left_out = self._destination.own_folder if self._destination else ""
        for source in sources:
            # Listed first, or new pictures inside the folder could be taken for photos.
            paths = list(photos_in(source, left_out)) if os.path.isdir(source) else [source]
            if not paths:
                self._fail(f"{source} holds no photos. Give a folder of JPEG or PNG files.")
            for path in paths:
                try:
                    photo = read_photo(path)
                except (OSError, ValueError) as error:
                    self._fail(str(error))
                    continue
                with self._stop.put_off():
                    picture = self._answer(photo, {"source": path}, not is_alone)
                    if self._destination and picture:
                        self._destination.save_photo(picture, path)

    def on_stream(self, stream: Stream) -> None:
        told_at, told_frames = monotonic(), 0
        with closing(stream.frames()) as frames:  # type: ignore[type-var]
            for number, photo in enumerate(frames):
                if not number:  # opening a camera takes a while
                    self._started = told_at = monotonic()
                with self._stop.put_off():
                    picture = self._answer(photo, {"source": stream.name, "frame": number}, True)
                    if self._destination and picture:
                        self._destination.save_frame(picture, stream, number)
                if monotonic() - told_at >= _RATE_SECONDS:
                    rate = (self.frames - told_frames) / (monotonic() - told_at)
                    tell(f"Frame {number}: {rate:.1f} frames a second")
                    told_at, told_frames = monotonic(), self.frames

    def summary(self) -> str:
        rate = self.frames / (monotonic() - self._started)
        failed = f" {self.failures} could not be read." if self.failures else ""
        return (
            f"{self.frames} frame{'s' * (self.frames > 1)}, at {rate:.1f} frames a second.{failed}"
        )

    def _fail(self, message: str) -> None:
        self.failures += 1
        tell(f"Error: {message}")

    def _answer(
        self, photo: np.ndarray, place: Dict[str, Any], has_heading: bool
    ) -> Optional[Image.Image]:
        """Print the answer for a photo, and return its picture if one is wanted."""
        show, options = self._show, self._options
        answer = self._model(photo)
        self.frames += 1
        size = {"width": photo.shape[1], "height": photo.shape[0]}
        self._print(dict(place, **size), show, answer, has_heading)
        if not self._destination:
            return None
        if self._destination.is_arrays:
            self._destination.save_arrays(self._model.pipeline.outputs)
            return None
        if options.raw:
            return show.raw_picture(answer)
        if options.conf is None and hasattr(show, "confident"):  # JSON has the weak boxes too
            answer = show.confident(answer)
        return show.picture(answer, photo, self._model.spec)

    def _print(self, place: Dict[str, Any], show: Any, answer: Any, has_heading: bool) -> None:
        if self._options.json:
            text = _as_json(dict(place, **show.fields(answer, self._model.spec)))
        else:
            lines = show.lines(answer, self._model.spec) or ["nothing was found"]
            heading = f"frame {place['frame']}" if "frame" in place else place["source"]
            text = "\n  ".join([f"{heading}:", *lines]) if has_heading else "\n".join(lines)
        # Over SSH, Python 3.6 may have only ASCII to print with.
        text = text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)
        sys.stdout.write(f"{text}\n")
        sys.stdout.flush()


def _as_json(fields: Dict[str, Any]) -> str:
    """One line of JSON, with null for what is not finite, since JSON has no such numbers."""
    text = json.dumps(fields)
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda name: None))
    return text
