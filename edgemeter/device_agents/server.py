"""Answers the host's requests, one at a time. The host decides what to measure, and when."""

import math
import os
import sys
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import IO, Any, Dict, List, Optional

import numpy as np

from ..runtimes.base import Runner
from . import wheels
from .board import PowerSampler, read_state
from .cache import FileCache
from .cores import wait_for_idle_threads
from .counters import count
from .heap import hold_heap_steady, release_freed_memory
from .linux import peak_mb, queued_seconds, restart_peak_mb, system_facts
from .lock import claim_board
from .protocol import Message, receive, send
from .timing import time_inferences
from .watchdog import IDLE_SECONDS, Watchdog

Arrays = List[np.ndarray]


class Server:
    """The agent's request handler, which holds the open models.

    A request {"do": "x", ...} calls `do_x` with the other fields, and any arrays as `arrays`. The
    agent is killed if that takes longer than the request's "deadline_seconds".
    """

    def __init__(self, cache: FileCache, cores: List[int], watchdog: Watchdog) -> None:
        self._cache = cache
        self._cores = cores
        self._runners: List[Runner] = []  # a handle is an index into these
        self._frames: List[Arrays] = []
        self._watchdog = watchdog
        self._deadline_seconds = IDLE_SECONDS
        self._loading: Dict[str, Any] = {}  # of the model that was opened last

    def serve(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        """Say that the agent is up, then answer until the host hangs up."""
        try:
            send(replies, {"pid": os.getpid()})
            while True:
                send(replies, *self._answer(receive(requests)))
        except (EOFError, BrokenPipeError):
            pass
        finally:
            for runner in self._runners:
                runner.close()

    def _answer(self, request: Message) -> Message:
        arguments = dict(request.fields)
        if request.arrays:
            arguments["arrays"] = request.arrays
        self._deadline_seconds = arguments.pop("deadline_seconds")
        self._watchdog.allow(self._deadline_seconds)
        try:
            handler = getattr(self, "do_" + arguments.pop("do"))
            return handler(**arguments)
        except Exception as error:  # runtimes raise all sorts, and the next request may be fine
            return _reply(error=_describe(error))
        finally:
            self._watchdog.allow(IDLE_SECONDS)

    def do_claim(self, user: str, predecessor: Optional[int]) -> Message:
        """Take the board's lock. The reply's `holder` is None, or who has it instead."""
        return _reply(holder=claim_board(user, predecessor))

    def do_probe(self, runners: Dict[str, str]) -> Message:
        """The system's facts, and each runtime's version or why it is missing."""
        versions, missing = {}, {}
        for name, runner in runners.items():
            try:
                versions[name] = _runner_class(runner).version()._asdict()
            except Exception as error:  # a broken installation fails in more ways than ImportError
                missing[name] = _describe(error)
        system = dict(system_facts(self._cores), pillow=_pillow_version())
        return _reply(system=system, versions=versions, missing=missing)

    def do_find_file(self, sha256: str) -> Message:
        path = self._cache.find(sha256)
        return _reply(path=path and str(path))

    def do_make_room(self, size: int) -> Message:
        self._cache.make_room(size)
        return _reply()

    def do_write_chunk(self, sha256: str, offset: int, arrays: Arrays) -> Message:
        self._cache.write(sha256, offset, arrays[0].tobytes())
        return _reply()

    def do_finish_file(self, sha256: str) -> Message:
        return _reply(path=str(self._cache.finish(sha256)))

    def do_wheels(self, digests: List[str], paths: List[str], python: Optional[str]) -> Message:
        """The path of a launcher that runs `python` with these wheels.

        It is None unless they are already unpacked or `paths` has them.
        """
        python = python or sys.executable
        launcher = wheels.folder_for(Path(sys.argv[0]).parent, digests, python) / wheels.LAUNCHER
        if paths:
            wheels.unpack(paths, launcher.parent, python)
            for path in paths:
                self._cache.forget(Path(path))
        if not launcher.exists():
            return _reply(python=None)
        self._cache.admit(launcher.parent)
        return _reply(python=str(launcher))

    def do_prepare(self, runner: str, path: str, **options: Any) -> Message:
        made = _runner_class(runner).prepare(path, **options)
        self._cache.admit(Path(made))
        return _reply(path=made)

    def do_read_chunk(self, path: str, offset: int, size: int) -> Message:
        with open(path, "rb") as file:
            file.seek(offset)
            return Message({"total": os.path.getsize(path)}, [np.frombuffer(file.read(size), "u1")])

    def do_open(self, runner: str, path: str, **options: Any) -> Message:
        """Load a model in a runtime. The reply's `handle` names it in later requests."""
        release_freed_memory()
        before_mb = restart_peak_mb()
        start = perf_counter()
        self._runners.append(_runner_class(runner)(path, **options))
        self._loading = {"before_mb": before_mb, "ms": (perf_counter() - start) * 1000}
        return _reply(handle=len(self._runners) - 1)

    def do_open_frame(self, handle: int, **options: Any) -> Message:
        """Put a bundle's preprocessing and decoding around a model that has run."""
        frame = import_module("..export.infer.frame", __package__)
        self._runners.append(frame.FrameRunner(self._runners[handle], **options))
        return _reply(handle=len(self._runners) - 1)

    def do_footprint(self) -> Message:
        """The last model's time to load, and the most memory that it has added since."""
        before, peak = self._loading["before_mb"], peak_mb()
        added = None if before is None or peak is None else max(0.0, peak - before)
        return _reply(load_ms=self._loading["ms"], peak_mb=added)

    def do_infer(self, handle: int, arrays: Arrays) -> Message:
        """Run once. These inputs stay in place for `do_time`."""
        runner = self._runners[handle]
        self._watchdog.allow(self._deadline_seconds)  # for each frame of a batch
        runner.set_inputs(arrays)
        start = perf_counter()
        runner.run()
        return Message({"ms": (perf_counter() - start) * 1000}, runner.get_outputs())

    def do_count(self, handle: int, arrays: Arrays) -> Message:
        """Run once on an emulated board. The reply has the outputs, and the work that was done."""
        hold_heap_steady()
        runner = self._runners[handle]
        runner.set_inputs(arrays)
        work = count(runner.run)
        steps = {step: round(seconds * 1e9) for step, seconds in runner.block_seconds().items()}
        return Message({"work": work, "steps": steps}, runner.get_outputs())

    def do_time(self, handle: int, min_runs: int, max_runs: int, seconds: float) -> Message:
        """Time inferences. Also gives the board's state and the share of time spent queued."""
        hold_heap_steady()
        if Runner.threads > 1:
            wait_for_idle_threads()
        before = queued_seconds()
        start = perf_counter()
        turn = time_inferences(self._runners[handle], min_runs, max_runs, seconds)
        elapsed = perf_counter() - start
        after = queued_seconds()
        queued = None if before is None or after is None else (after - before) / elapsed
        return _reply(queued=queued, state=read_state(), **turn)

    def do_state(self) -> Message:
        return _reply(**read_state())

    def do_power(self, handle: int, seconds: float) -> Message:
        """The mean power over inferences back to back, and the energy of one of them."""
        runner = self._runners[handle]
        count = 0
        with PowerSampler() as sampler:
            start = perf_counter()
            while not count or perf_counter() - start < seconds:
                runner.restore_inputs()
                runner.run()
                count += 1
            mean_ms = (perf_counter() - start) * 1000 / count
        return _reply(watts=sampler.watts, millijoules=sampler.watts and sampler.watts * mean_ms)

    def do_steps(self, handle: int) -> Message:
        """A profiler's median time in ms for each step. Its first inferences were its warm-up."""
        steps = self._runners[handle].steps()  # type: ignore[attr-defined]
        warm = {step: runs[math.ceil((len(runs) - 1) / 10) :] for step, runs in steps.items()}
        return _reply(ms={step: 1000 * float(np.median(seconds)) for step, seconds in warm.items()})

    def do_hold_frames(self, arrays: Arrays, inputs: int) -> Message:
        """Keep these frames for `do_predict`. Each is as many arrays as the model has `inputs`."""
        self._frames = [arrays[at : at + inputs] for at in range(0, len(arrays), inputs)]
        return _reply()

    def do_predict(self, handle: int, outputs: Optional[int]) -> Message:
        """The model's first `outputs` outputs, or all, for each frame that is held, in one list."""
        by_frame = [self.do_infer(handle, frame).arrays[:outputs] for frame in self._frames]
        return Message({"outputs": len(by_frame[0])}, [x for arrays in by_frame for x in arrays])


def _pillow_version() -> str:
    try:
        return getattr(import_module("PIL"), "__version__", "")
    except ImportError:
        return ""


def _runner_class(name: str) -> Any:
    """The class that "module:Class" names in the package `runtimes`."""
    module, _, kind = name.partition(":")
    return getattr(import_module("..runtimes." + module, __package__), kind)


def _reply(**fields: Any) -> Message:
    return Message(fields, [])


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
