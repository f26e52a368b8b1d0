"""Loads results from folders and files, and names and orders them for one report."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import copy
from pathlib import Path

from edgemeter.backends.registry import REFERENCE
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.options.bench import LOCAL
from edgemeter.schemas.results import Accuracy, Result


def load_results(paths: Sequence[Path]) -> list[Result]:
    """The results in these files and folders, named and ordered by `arrange`."""
    if not paths:
        raise UsageError("No results were given. Name a folder that `edgemeter bench` wrote.")
    files = {file.resolve(): file for path in paths for file in _result_files(path)}
    return arrange([_load(file) for file in files.values()])


def _result_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    # The folder of `edgemeter run` keeps its results one level down.
    for folder in (path, path / "results"):
        if files := results_in(folder):
            return files
    found = "it holds no result files" if path.exists() else "there is no such file or folder"
    raise EdgemeterError(
        f"Cannot report on {path}: {found}. Give a folder that `edgemeter bench` wrote."
    )


def results_in(folder: Path) -> list[Path]:
    """The result files in a folder. Any other JSON there, such as a report, is passed over."""

    def is_result(path: Path) -> bool:
        named = re.fullmatch(r".+\.[0-9a-f]{10}\.json", path.name)  # even if it is damaged
        return bool(named) or (
            b'"timings"' in (text := path.read_bytes()) and b'"rounds_ms"' in text
        )

    return [
        each for each in sorted(folder.glob("[!.]*.json")) if each.is_file() and is_result(each)
    ]


def _load(file: Path) -> Result:
    result = Result.load(file)
    if not all(timing.rounds_ms and all(timing.rounds_ms) for timing in result.timings):
        raise EdgemeterError(f"{file} has a timing without samples. Measure the model again.")
    return result


def arrange(results: Sequence[Result]) -> list[Result]:
    """Copies of the results in a report's row order, one for each model, device and variant.

    No result is merged or dropped: another model under a name that is taken, another machine, or a
    repeated measurement gets a numbered name.
    """
    results = [
        each.model_copy(
            update={key: copy(getattr(each, key)) for key in ("model", "device", "accuracy")}
        )
        for each in results
    ]
    for result in results:  # the rounds before a fault are kept for the rerun, but are no time
        faulty = result.failures
        result.timings = [x for x in result.timings if not (x.unfinished and x.part in faulty)]
    models = _names(results, lambda each: each.model.name, _model_identity)
    for result, name in zip(results, models, strict=True):
        result.model.name = name

    _name_data_sets([each.accuracy for each in results if each.accuracy])
    repeats: dict[Hashable, Iterator[int]] = defaultdict(itertools.count)

    def device_identity(result: Result) -> Hashable:
        machine = (result.device.name, result.device.cpu, result.device.system)
        return machine, next(repeats[machine, result.model.name, variant_of(result)])

    devices = _names(results, lambda each: each.device.name, device_identity)
    for result, name in zip(results, devices, strict=True):
        result.device.name = name
    return sorted(results, key=_row_order)


def variant_of(result: Result) -> str:
    """A result's runtime and precision, as "onnxruntime fp32", and its threads if several."""
    threads = f", {result.threads} threads" if result.threads > 1 else ""
    return f"{result.runtime} {result.precision}{threads}"


def _name_data_sets(scores: Sequence[Accuracy]) -> None:
    """Number the data sets that share a name and a size but not their frames."""
    contents: dict[Hashable, list[str]] = defaultdict(list)
    for each in (each for each in scores if each.content):
        known = contents[each.data, each.frames]
        known += [] if each.content in known else [each.content]
        if number := known.index(each.content):
            each.data = f"{each.data} ({number + 1})"


def _model_identity(result: Result) -> Hashable:
    model = result.model
    return model.source_sha256, model.family, model.size, model.parameters


def _names(
    results: Sequence[Result],
    name_of: Callable[[Result], str],
    identity_of: Callable[[Result], Hashable],
) -> list[str]:
    taken = set(map(name_of, results))
    given: dict[str, dict[Hashable, str]] = defaultdict(dict)
    names = []
    for result in results:
        name, identity = name_of(result), identity_of(result)
        if identity not in given[name]:
            numbered = (f"{name} ({number})" for number in itertools.count(2))
            free = next(each for each in numbered if each not in taken) if given[name] else name
            given[name][identity] = free
            taken.add(free)
        names.append(given[name][identity])
    return names


def _row_order(result: Result) -> tuple[bool, str, int, str, str, str, str]:
    # Within a size, METER sorts before Meta-METER and Pyra-METER, as in their paper.
    model = result.model
    return (
        result.runtime == REFERENCE.name,
        f"{result.runtime} {result.precision}",
        result.threads,
        model.size or "",
        model.family or "",
        model.name,
        result.device.name if result.device.name != LOCAL else "",
    )
