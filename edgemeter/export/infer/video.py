"""Reads videos and cameras, and writes videos, through OpenCV or else ffmpeg."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from importlib import import_module
from typing import Any, Iterator, List, Optional

import numpy as np

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".flv", ".3gp", ".ogv", ".h264", ".264", ".h265", ".hevc", ".mjpg", ".mjpeg", ".y4m"),
)
WRITTEN_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov")
USUAL_RATE = 30.0  # frames a second, where a stream does not say
_HOW_TO_GET = "Install OpenCV or ffmpeg, as by `sudo apt install ffmpeg`"


def camera_of(source: str) -> Optional[str]:
    """The device or the address of the camera that a source names, if it names one."""
    if re.fullmatch(r"[0-9]+", source) and not os.path.exists(source):
        return f"/dev/video{int(source)}"
    return source if re.match(r"/dev/v(ideo|4l/)|[a-z]+://", source) else None


def is_stream(source: str) -> bool:
    is_video = source.lower().endswith(VIDEO_SUFFIXES) and not os.path.isdir(source)
    return is_video or bool(camera_of(source))


def _opencv() -> Any:
    try:
        return import_module("cv2")
    except ImportError:
        return None


class Stream:
    """A video or a camera. Its frames are (H, W, 3) uint8 RGB, and each replaces the last."""

    def __init__(self, source: str) -> None:
        self._camera = camera_of(source)
        self._source = source
        self.name = re.sub(r"(?<=://)[^/]*@", "", source)  # without a password
        self.rate = USUAL_RATE  # known once a frame is read

    def frames(self) -> Iterator[np.ndarray]:
        """Every frame. Raises if there is none, or if a camera stops."""
        place = self._camera or self._source
        if "://" not in place and not os.path.exists(place):
            advice = "Connect it, and see `ls /dev/video*`." if self._camera else "Check the path."
            raise OSError(f"There is no {'camera' if self._camera else 'video'} {place}. {advice}")
        cv2, ffmpeg = _opencv(), shutil.which("ffmpeg")
        if not (cv2 or ffmpeg):
            raise RuntimeError(
                f"Cannot read {self.name}: this Python has no OpenCV, and there is no ffmpeg. "
                f"{_HOW_TO_GET}, or give a folder of photos."
            )
        self._count, self._cause = 0, "OpenCV finds no frame in it"
        if cv2:
            yield from self._by_opencv(cv2)
        if ffmpeg and not self._count:  # many a board's OpenCV lacks the codecs
            yield from self._by_ffmpeg(ffmpeg)
        if not self._count:
            advice = "Check that it is a whole video."
            if self._camera:
                advice = "Check that it is connected and free, and that you are in the group video."
            raise OSError(f"Cannot read {self.name}: {self._cause}. {advice}")
        if self._camera and not self._camera.lower().endswith(VIDEO_SUFFIXES):
            raise OSError(f"The camera {self.name} stopped sending frames. Check its connection.")

    def _by_opencv(self, cv2: Any) -> Iterator[np.ndarray]:
        number = re.fullmatch(r"/dev/video([0-9]+)", self._camera or "")
        where = int(number.group(1)) if number else self._camera or os.path.abspath(self._source)
        capture, bgr, rgb = cv2.VideoCapture(where), None, None
        try:
            if number:  # or each answer would be for a frame that has waited
                capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)
            self._take_rate(capture.get(cv2.CAP_PROP_FPS))
            while True:
                is_read, bgr = capture.read(bgr)
                if not is_read:
                    return
                rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, rgb)
                self._count += 1
                yield rgb
        finally:
            capture.release()

    def _by_ffmpeg(self, ffmpeg: str) -> Iterator[np.ndarray]:
        where = self._camera or "file:" + os.path.abspath(self._source)
        arguments = ["-f", "v4l2"] if where.startswith("/dev/") else []
        # Else ffmpeg repeats and drops frames, to even out their rate. 5.1 renamed the option.
        listed = subprocess.run(
            [ffmpeg, "-hide_banner", "-h", "full"], stdout=subprocess.PIPE
        ).stdout
        pacing = "-fps_mode" if b"-fps_mode" in listed else "-vsync"
        arguments += ["-nostdin", "-i", where, "-an", pacing, "passthrough"]
        arguments += ["-pix_fmt", "rgb24", "-c:v", "ppm", "-f", "image2pipe", "-"]
        job = _Ffmpeg(ffmpeg, arguments, stdout=subprocess.PIPE)
        pipe: Any = job.process.stdout
        frame = np.empty((0, 0, 3), np.uint8)
        try:
            while pipe.readline():  # a PPM: "P6", the width and height, "255", and the pixels
                width, height = map(int, pipe.readline().split())
                pipe.readline()
                if frame.shape != (height, width, 3):
                    frame = np.empty((height, width, 3), np.uint8)
                    rate = re.search(r"Video:.*?([0-9.]+) (fps|tbr)", job.log())
                    self._take_rate(float(rate.group(1)) if rate else 0)
                if pipe.readinto(frame.data.cast("B")) < frame.size:
                    break
                self._count += 1
                yield frame
            self._cause = job.failure().replace(self._source, self.name) or "it has no frame"
            if self._count and job.process.returncode:
                raise OSError(f"Cannot read all of {self.name}: {self._cause}. It is damaged.")
        finally:
            job.kill()

    def _take_rate(self, rate: float) -> None:
        self.rate = rate if 0 < rate < 1000 else USUAL_RATE


class VideoFile:
    """A video that is being written, in frames of one (width, height)."""

    def __init__(self, path: str, size: Any, rate: float) -> None:
        self._path, self._job, self._writer = path, None, None
        self._cv2, ffmpeg = _opencv(), shutil.which("ffmpeg")
        if ffmpeg:  # first, as it has the codecs that browsers play
            arguments = ["-y", "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "{}x{}".format(*size)]
            arguments += ["-r", str(rate), "-i", "-", "-pix_fmt", "yuv420p", "-q:v", "3", "-vf"]
            arguments += ["pad=ceil(iw/2)*2:ceil(ih/2)*2", "file:" + os.path.abspath(path)]
            self._job = _Ffmpeg(ffmpeg, arguments, stdin=subprocess.PIPE)
            return
        codec = self._cv2.VideoWriter_fourcc(*("MJPG" if path.lower().endswith(".avi") else "mp4v"))
        self._writer = self._cv2.VideoWriter(os.path.abspath(path), codec, rate, size)
        if not self._writer.isOpened():
            raise OSError(f"OpenCV cannot write {path}. Install ffmpeg, or give -o a folder.")

    def write(self, picture: np.ndarray) -> None:
        if self._writer:
            self._writer.write(self._cv2.cvtColor(picture, self._cv2.COLOR_RGB2BGR))
            return
        pipe: Any = self._job and self._job.process.stdin
        try:
            pipe.write(picture.data)
        except BrokenPipeError:
            self.close()
            raise

    def close(self) -> None:
        """Finish the file, so that it plays."""
        job, self._job = self._job, None
        if self._writer:
            self._writer.release()
        if job and job.failure():
            raise OSError(f"Cannot write {self._path}: {job.failure()}. Give -o another place.")


class _Ffmpeg:
    """A run of ffmpeg that Ctrl-C does not reach, so that we can end it in order."""

    def __init__(self, program: str, arguments: List[str], **pipes: Any) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [program, "-hide_banner", "-nostats", *arguments],
            stderr=self._log,
            start_new_session=True,
            **pipes,
        )

    def log(self) -> str:
        """The end of what it has said."""
        start = max(0, os.fstat(self._log.fileno()).st_size - 100000)
        return os.pread(self._log.fileno(), 100000, start).decode(errors="replace")

    def failure(self) -> str:
        """Wait for its end, and return its last words if it failed."""
        with suppress(BrokenPipeError):
            if self.process.stdin:
                self.process.stdin.close()
        if not self.process.wait():
            return ""
        return (self.log().strip().splitlines() or ["ffmpeg failed"])[-1].rstrip(".")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self._log.close()
