"""infer.py's command line."""

import argparse
import os
import sys
from typing import Any

from ...device_agents.heap import hold_heap_steady
from ...tasks.thresholds import CONFIDENT
from .choosing import open_model, read_record
from .interrupts import Interrupts

_INTERRUPTED = 130  # the shell's status for Ctrl-C


def infer_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Run this bundle's model.")
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="photos, folders, a video, a camera (0, /dev/video0, rtsp://...), or an .npy file "
        "for each input of the model",
    )
    add("--json", action="store_true", help="print a line of JSON for each frame")
    add("--conf", type=float, help=f"the least score; for boxes as text or pictures, {CONFIDENT}")
    add("-o", "--output", default="", help="a picture, a folder, a video, or an .npz of outputs")
    add("--raw", action="store_true", help="make -o write millimetres or classes, not colours")
    add("--file", default="", help="one of the bundle's, or a TensorRT .engine")
    add("--runtime", default="", help="as manifest.json lists them")
    add("--threads", type=int, help="default: 1, or the fastest count that was measured")
    return parser


def main() -> int:
    """Do what the arguments ask, and return the exit status."""
    parser = infer_parser()
    options = parser.parse_args()
    try:
        return _run(parser, options)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except ImportError as error:
        sys.stderr.write(f"Error: {error}. infer.py needs numpy and Pillow. Install them.\n")
    except (OSError, EOFError, RuntimeError, ValueError) as error:
        sys.stderr.write(f"Error: {error}\n")
    return 1


def _open(parser: argparse.ArgumentParser, options: Any) -> Any:
    spec, conf = read_record("manifest.json").task, options.conf
    if conf is None and not options.json and spec and spec.output.task == "detection":
        conf = CONFIDENT
    if not 0 <= (conf or 0) <= 1:
        parser.error(f"--conf is {conf:g}. Give a score from 0 to 1, such as {CONFIDENT}.")
    return open_model(options.file, options.runtime, options.threads, conf)


def _run(parser: argparse.ArgumentParser, options: Any) -> int:
    model, sources = _open(parser, options), options.sources
    from .job import Job, show_module, tell
    from .saving import Destination
    from .video import Stream, is_stream

    are_arrays = all(source.lower().endswith(".npy") for source in sources)
    has_stream = any(map(is_stream, sources))
    if has_stream and sources[1:]:
        parser.error("give a video or a camera alone")
    destination = None
    if options.output:
        try:
            destination = Destination(
                options.output, sources[:1] if are_arrays else sources, options.raw
            )
        except ValueError as error:
            parser.error(str(error))
        show = show_module("none" if are_arrays else model.task)
        if not (destination.is_arrays or hasattr(show, "picture")):
            parser.error("this answer has no picture, so -o must end in .npz")
        if options.raw and not hasattr(show, "raw_picture"):
            parser.error("--raw is for maps of depth or classes. Use --json, or -o FILE.npz")
    threads = f", on {model.threads} threads" if model.threads > 1 else ""
    tell(
        " ".join(
            [
                *model.notes,
                f"Running {model.file.path} in {model.runtime} {model.precision}{threads}.",
            ]
        )
    )
    hold_heap_steady()  # as when it was timed
    job = Job(model, options, destination, Interrupts())
    try:
        if are_arrays:
            job.on_arrays(sources)
        elif has_stream:
            job.on_stream(Stream(sources[0]))
        else:
            job.on_photos(sources)
    except KeyboardInterrupt:
        if not has_stream:  # for which this is the usual end
            raise
    finally:
        if destination:
            destination.close()
        if job.frames and job.frames + job.failures + has_stream > 1:
            tell(job.summary())
    return 1 if job.failures else 0
