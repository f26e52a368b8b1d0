"""Chooses which of a bundle's files to open, and in which runtime."""

import json
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Dict, Iterator, List, NamedTuple, Optional

from ...device_agents import wheels
from ...device_agents.linux import board_kind, system_facts

BUNDLE = Path(__file__).resolve().parents[3]
WINNERS = "winners.json"


class Choice(NamedTuple):
    """One way to run the model. `runtime` and `file` are entries of the manifest."""

    runtime: Any
    file: Any
    precision: str  # ncnn computes its float32 file in fp16 too
    threads: int = 1
    may_be_brought: bool = True
    is_ranked: bool = False  # by a run on this kind of board


def open_model(
    file: Any = "", runtime: str = "", threads: Optional[int] = None, conf: Optional[float] = None
) -> Any:
    """The bundle's `Model`, in the first choice whose runtime is here."""
    if threads is not None and threads < 1:
        raise ValueError(f"threads is {threads}. Give 1 or more.")
    if conf is not None and not 0 <= conf <= 1:
        raise ValueError(f"conf is {conf}. Give a score from 0 to 1, such as 0.3.")
    manifest, winners = read_record("manifest.json"), read_record(WINNERS)
    manifest.files = [entry for entry in manifest.files if entry.part == "total"]
    name, wanted = Path(file).name, runtime.lower()
    here = SimpleNamespace(**system_facts([]))
    missing: Dict[str, str] = {}
    notes = []
    for choice in _choices(manifest, _ranking(winners, here), name):
        own = choice.runtime
        if wanted not in ("", own.name):
            continue
        is_brought = choice.may_be_brought and winners and own.name not in missing
        try:
            runner_class = _runner_class(own, winners.brought if is_brought else [], here)
        except Exception as error:  # a runtime fails to load in many ways
            if choice.is_ranked and own.name not in missing:
                notes.append(f"{own.name} would be faster, but does not load here ({error}).")
            missing.setdefault(own.name, f"{own.name}: {error}")
            continue
        from .model import Model

        engine = str(file) if name.endswith(".engine") else ""
        choice = choice._replace(threads=threads or choice.threads)
        return Model(BUNDLE, manifest, choice, runner_class, engine, conf, notes)
    raise _nothing_runs(manifest, name, wanted, list(missing.values()))


def read_record(name: str) -> Any:
    """One of the bundle's JSON files, with its objects as namespaces. Only the winners may lack."""
    if name == WINNERS and not (BUNDLE / name).exists():
        return None
    try:
        text = (BUNDLE / name).read_text(encoding="utf-8")
        return json.loads(text, object_hook=lambda fields: SimpleNamespace(**fields))
    except ValueError as error:
        raise ValueError(f"{BUNDLE / name} is damaged ({error}). Copy it again.") from error


def _ranking(winners: Any, here: Any) -> Any:
    """What was measured on this kind of board, or else estimated for it; None if nothing was."""
    rankings = [x for x in winners.rankings if x.machine == here.machine] if winners else []
    kind = board_kind(here.board, here.cpu)
    measured = [x for x in rankings if not x.known_by and x.board == kind]
    estimated = [x for x in rankings if x.known_by and re.search(x.known_by, here.board.lower())]
    return next(iter(measured + estimated), None)


def _choices(manifest: Any, ranking: Any, name: str) -> Iterator[Choice]:
    """The ways to run the file of this name, or else any sound one, the best first."""
    every = [choice for own in manifest.program.runtimes for choice in _in(own, manifest.files)]
    if name:
        is_engine = name.endswith(".engine")
        yield from (
            x for x in every if x.file.path == name or (is_engine and x.runtime.builds_engines)
        )
        return
    usual = [x for x in every if x.precision in x.runtime.precisions and not x.file.fault]
    entries = ranking.entries if ranking else []
    if ranking and ranking.known_by:  # an estimate knows only the CPU
        harmful = {x.precision for x in entries} - {
            x.precision for x in entries if x.keeps_accuracy
        }
        usual = [x for x in usual if not (x.runtime.is_accelerator and x.precision in harmful)]
        yield from (choice for choice in usual if choice.runtime.is_accelerator)
    for entry in (entry for entry in entries if entry.keeps_accuracy):
        own = [choice for choice in every if choice.runtime.name == entry.runtime]
        alike = [choice for choice in own if choice.precision == entry.precision]
        by_path = [choice for choice in alike or own if choice.file.path == entry.file]
        for runtime, file, *_ in (by_path or alike)[:1]:
            yield Choice(runtime, file, entry.precision, entry.threads, entry.is_brought, True)
    lost = {(entry.runtime, entry.precision) for entry in entries if not entry.keeps_accuracy}
    yield from (choice for choice in usual if (choice.runtime.name, choice.precision) not in lost)


def _in(runtime: Any, files: List[Any]) -> List[Choice]:
    """The files that a runtime reads, in the order that is usually best."""
    readable = [
        x for x in files if x.format == runtime.format and x.runtime in (None, runtime.name)
    ]
    order = [*runtime.precisions, *(entry.precision for entry in readable)]
    readable.sort(key=lambda entry: (order.index(entry.precision), not entry.runtime))
    return [Choice(runtime, entry, entry.precision) for entry in readable]


def _runner_class(runtime: Any, brought: List[Any], here: Any) -> Any:
    """A runtime's runner, with any copy that the bundle has for this Python. Raises if it lacks."""
    wanted = runtime.name, here.machine, ".".join(here.python.split(".")[:2])
    path_before = list(sys.path)
    try:
        for own in (x for x in brought if (x.runtime, x.machine, x.python) == wanted):
            folder = BUNDLE / own.folder
            if not folder.exists():
                wheels.unpack([str(BUNDLE / path) for path in own.wheels], folder)
            os.environ[wheels.PACKAGES_VARIABLE] = str(folder)
            sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
        module, _, kind = runtime.runner.partition(":")
        runner_class = getattr(import_module(f"...runtimes.{module}", __package__), kind)
        runner_class.version()
    except Exception:
        sys.path[:] = path_before
        raise
    return runner_class


def _nothing_runs(manifest: Any, name: str, wanted: str, reasons: List[str]) -> RuntimeError:
    faulty = [entry.path for entry in manifest.files if entry.fault and not name]
    reasons += [f"{', '.join(faulty)} lost too much, and run only by --file"] if faulty else []
    why = "; ".join(reasons) or (f"no sound file for {wanted}" if wanted else "no such file")
    return RuntimeError(
        f"Nothing here can run {name or 'this bundle'} ({why}). Its files are "
        f"{', '.join(entry.path for entry in manifest.files)}, for "
        f"{', '.join(runtime.name for runtime in manifest.program.runtimes)}."
    )
