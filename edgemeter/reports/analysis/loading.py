"""Loads results from folders and files, and names and orders them for one report."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from fnmatch import fnmatchcase
from pathlib import Path

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.options.bench import LOCAL
from edgemeter.options.report import FilterOptions
from edgemeter.privacy import anonymous
from edgemeter.reports.analysis.newest import every, newest
from edgemeter.reports.analysis.values import distinct, per_model
from edgemeter.schemas.bundle import ModelInfo
from edgemeter.schemas.enums import TORCH
from edgemeter.schemas.results import LAST_ASKED, Accuracy, DeviceFacts, LastAsked, Result


def load_results(
    paths: Sequence[Path], labels: Sequence[str] = (), only: FilterOptions = FilterOptions()
) -> list[Result]:
    """The results in these files and folders, labelled, filtered, and ordered by `arrange`."""
    if not paths:
        raise UsageError("No results were given. Name a folder that `edgemeter bench` wrote.")
    places = {
        file.resolve(): (at, file) for at, path in enumerate(paths) for file in _result_files(path)
    }
    groups = [
        _loaded([file for at, file in places.values() if at == index])
        for index in range(len(paths))
    ]
    are_files = [path.is_file() for path in paths]
    if all(are_files) and all("=" in label for label in labels):  # times and scores, named apart
        groups = [[record for group in groups for record in group]]
    shown = [
        every(records) if only.all or is_file else newest(records)
        for records, is_file in zip(groups, are_files, strict=False)
    ]
    results = labelled(shown, labels)
    kept = _filtered(results, only)
    if kept:
        superseded = sum(result.superseded for result in results)
        kept[0].superseded += superseded - sum(result.superseded for result in kept)
    return arrange(kept)


def stored_in(folder: Path, skip_damaged: bool = False) -> list[Result]:
    """Every record in a results folder."""
    return _loaded(results_in(folder), skip_damaged)


def _loaded(files: Sequence[Path], skip_damaged: bool = False) -> list[Result]:
    skipped = [EdgemeterError] if skip_damaged else []
    asked = {}
    with suppress(*skipped):
        if files and (path := files[0].with_name(LAST_ASKED)).is_file():
            asked = LastAsked.load(path).times
    records = []
    for file in files:
        with suppress(*skipped):
            record = _load(file)
            record.id = record.id or file.stem
            record.asked_at = asked.get(record.id, "")
            records.append(record)
    return records


def labelled(groups: Sequence[Sequence[Result]], labels: Sequence[str]) -> list[Result]:
    """Copies of all the results. OLD=NEW renames, and any other label names the next group."""
    renames = dict(label.split("=", 1) for label in labels if "=" in label)
    tags = [label for label in labels if "=" not in label]
    if len(tags) not in (0, len(groups)):
        raise UsageError(
            f"--label names {len(tags)} folders of results, but there are {len(groups)}. Give one "
            "for each, or write it as OLD=NEW."
        )
    results = []
    unused = set(renames)
    typed = {anonymous(name): name for name in renames}  # a board may be named by its address
    for group, tag in itertools.zip_longest(groups, tags):
        for result in map(_own_copy, group):
            for named in (result.model, result.device):
                unused.discard(old := typed.get(named.name, named.name))
                named.name = renames.get(old, named.name)
            result.device.name += f" ({tag})" if tag else ""
            results.append(result)
    if unused:
        raise UsageError(
            f"--label {min(unused)}=...: no model or device has that name. Check its letters."
        )
    return results


def _filtered(results: list[Result], only: FilterOptions) -> list[Result]:
    filters: dict[str, tuple[Sequence[str] | None, Callable[[Result], str]]] = {
        "--model": (only.models, lambda result: result.model.name),
        "--runtime": (only.runtimes, lambda result: result.runtime_label),
        "--precision": (only.precisions, lambda result: result.precision),
    }
    for flag, (globs, name_of) in filters.items():
        names = distinct(map(name_of, results))
        kept = set()
        for glob in globs or ():
            pattern = glob.lower()
            matches = [name for name in names if name == glob or fnmatchcase(name.lower(), pattern)]
            if not matches:
                raise UsageError(f"{flag} {glob} matches no result. There are: {', '.join(names)}.")
            kept.update(matches)
        results = [result for result in results if not globs or name_of(result) in kept]
    return results


def _own_copy(result: Result) -> Result:
    keys = ("model", "device", "accuracy")
    return result.model_copy(update={key: copy(getattr(result, key)) for key in keys})


def _result_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    # The folder of `edgemeter run` keeps its results one level down.
    for folder in (path, path / "results"):
        if files := results_in(folder):
            return files
    problem = "it holds no result files" if path.exists() else "there is no such file or folder"
    raise EdgemeterError(
        f"Cannot report on {path}: {problem}. Give a folder that `edgemeter bench` wrote."
    )


def results_in(folder: Path) -> list[Path]:
    """The result files in a folder. Any other JSON there, such as a report, is passed over."""

    def is_result(path: Path) -> bool:
        if re.fullmatch(r".+\.[0-9a-f]{10}\.json", path.name):  # even if it is damaged
            return True
        text = path.read_bytes()
        return b'"timings"' in text and (b'"rounds_ms"' in text or b'"counts"' in text)

    paths = sorted(folder.glob("[!.]*.json"))
    return [path for path in paths if path.is_file() and is_result(path)]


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
    results = list(map(_own_copy, results))
    for result in results:  # the rounds before a fault are kept for the rerun, but are no time
        faulty = result.failures
        result.timings = [
            timing for timing in result.timings if not (timing.unfinished and timing.part in faulty)
        ]
    models = [result.model for result in results]
    _name_apart(models, [model.identity for model in models])

    _name_sizes(results)
    _name_power_modes(results)
    _name_data_sets([result.accuracy for result in results if result.accuracy])
    repeats: dict[Hashable, Iterator[int]] = defaultdict(itertools.count)

    def device_identity(result: Result) -> Hashable:
        machine = (result.device.name, result.device.cpu, result.device.system)
        return machine, next(repeats[machine, result.model.name, variant_of(result)])

    _name_apart([result.device for result in results], list(map(device_identity, results)))
    return sorted(results, key=_row_order)


def variant_of(result: Result) -> str:
    """A result's runtime and precision, as "onnxruntime fp32", and its threads if several."""
    threads = f", {result.threads} threads" if result.threads > 1 else ""
    return f"{result.runtime_label} {result.precision}{threads}"


def _name_sizes(results: Sequence[Result]) -> None:
    """Put the input's size into the name of each model that was measured at several."""
    for of_model in per_model(result for result in results if result.input_shapes).values():
        if len({result.input_label for result in of_model}) > 1:
            for result in of_model:
                size = result.input_label.removeprefix("1x3x")
                model = result.model
                model.name += f" {size}"
                model.size = model.family and f"{model.size or ''} {size}".strip()


def _name_power_modes(results: Sequence[Result]) -> None:
    """Put the power mode into the name of each device that was measured in several."""
    modes = defaultdict(set)
    for result in results:
        modes[result.device.name].add(result.device.power_mode)
    for device in [result.device for result in results if len(modes[result.device.name]) > 1]:
        device.name += f" ({device.power_mode})" if device.power_mode else ""


def _name_data_sets(scores: Sequence[Accuracy]) -> None:
    """Number the data sets that share a name and a size but not their frames."""
    contents: dict[Hashable, dict[str, int]] = defaultdict(dict)
    for accuracy in scores:
        known = contents[accuracy.data, accuracy.frames]
        if accuracy.content and (number := known.setdefault(accuracy.content, len(known))):
            accuracy.data = f"{accuracy.data} ({number + 1})"


def _name_apart(owners: Sequence[ModelInfo | DeviceFacts], identities: Sequence[Hashable]) -> None:
    """Number the models, or the devices, that share a name but not an identity."""
    taken = {owner.name for owner in owners}
    given: dict[str, dict[Hashable, str]] = defaultdict(dict)
    for owner, identity in zip(owners, identities, strict=True):
        name = owner.name
        if identity not in given[name]:
            numbered = (f"{name} ({number})" for number in itertools.count(2))
            free = next(label for label in numbered if label not in taken) if given[name] else name
            given[name][identity] = free
            taken.add(free)
        owner.name = given[name][identity]


def _row_order(result: Result) -> tuple[bool, str, int, str, str, str, str]:
    # Within a size, METER sorts before Meta-METER and Pyra-METER, as in their paper.
    model = result.model
    return (
        result.runtime == TORCH,
        f"{result.runtime_label} {result.precision}",
        result.threads,
        model.size or "",
        model.family or "",
        model.name,
        result.device.name if result.device.name != LOCAL else "",
    )
