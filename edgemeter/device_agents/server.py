"""Answers the host's requests, one at a time. The host decides what to measure, and when."""

from time import perf_counter
from typing import IO, Any, Callable, List, Optional

import numpy as np

from ..runtimes.base import Runner
from ..runtimes.registry import RUNNERS
from .cache import FileCache
from .linux import system_facts
from .protocol import Message, receive, send
from .timing import time_inferences

Arrays = List[np.ndarray]


class Server:
    """A request {"do": "x", ...} calls `do_x` with the other fields, and any arrays as `arrays`."""

    def __init__(self, cache: FileCache, core: Optional[int]) -> None:
        self._cache = cache
        self._core = core
        self._runners: List[Runner] = []  # a handle is an index into these
        self._frames: Arrays = []

    def serve(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        """Say that the agent is up, then answer until the host hangs up."""
        try:
            send(replies, {})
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
        try:
            handler: Callable[..., Message] = getattr(self, "do_" + arguments.pop("do"))
            return handler(**arguments)
        except Exception as error:  # runtimes raise all sorts, and the next request may be fine
            return _reply(error=_describe(error))

    def do_probe(self, runtimes: List[str]) -> Message:
        versions, missing = {}, {}
        for name in runtimes:
            try:
                versions[name] = RUNNERS[name].version()
            except Exception as error:  # a broken installation fails in more ways than ImportError
                missing[name] = _describe(error)
        return _reply(system=system_facts(self._core), versions=versions, missing=missing)

    def do_find_file(self, sha256: str) -> Message:
        path = self._cache.find(sha256)
        return _reply(path=path and str(path))

    def do_write_chunk(self, sha256: str, offset: int, arrays: Arrays) -> Message:
        self._cache.write(sha256, offset, arrays[0].tobytes())
        return _reply()

    def do_finish_file(self, sha256: str) -> Message:
        return _reply(path=str(self._cache.finish(sha256)))

    def do_open(self, runtime: str, path: str) -> Message:
        self._runners.append(RUNNERS[runtime](path))
        return _reply(handle=len(self._runners) - 1)

    def do_infer(self, handle: int, arrays: Arrays) -> Message:
        """Run once. These inputs stay in place for `do_time`."""
        return self._infer(handle, arrays)

    def do_time(self, handle: int, fewest: int, most: int, seconds: float) -> Message:
        return _reply(**time_inferences(self._runners[handle], fewest, most, seconds))

    def do_hold_frames(self, arrays: Arrays) -> Message:
        self._frames = arrays
        return _reply()

    def do_predict(self, handle: int) -> Message:
        """The model's first output for each frame that is held."""
        return Message({}, [self._infer(handle, [frame]).arrays[0] for frame in self._frames])

    def _infer(self, handle: int, inputs: Arrays) -> Message:
        runner = self._runners[handle]
        runner.set_inputs(inputs)
        start = perf_counter()
        runner.run()
        return Message({"ms": (perf_counter() - start) * 1000}, runner.get_outputs())


def _reply(**fields: Any) -> Message:
    return Message(fields, [])


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
