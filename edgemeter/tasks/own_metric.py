"""The user's own metric, file.py:score, which is called as score(outputs, labels)."""

import math
import re
import runpy
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.files import sha256_of
from edgemeter.fingerprints import fingerprint
from edgemeter.tasks.base import Metric
from edgemeter.tasks.scores import Outputs

Labels = Mapping[str, np.ndarray]
_SHUFFLES = 20
_NAME = re.compile(r"[^\W\d][\w .@%/-]{0,39}")


def described(name: str, higher_is_better: bool | None, value: float) -> Metric:
    """One of the user's scores as a Metric, with four digits of a value like this."""
    magnitude = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
    decimals, has_direction = max(0, 3 - magnitude), higher_is_better is not None
    return Metric(name, name, bool(higher_is_better), "", decimals, True, has_direction)


class OwnMetric:
    """The function, imported. It gives one number, or several by name. The first decides."""

    def __init__(self, given: str) -> None:
        if not (match := re.fullmatch(r"(.+\.py):(\w+)", given.strip(), re.IGNORECASE)):
            raise UsageError(
                f"--metric is {given}. Give a file and its function, as file.py:score."
            )
        self._file, self.name = Path(match[1]).expanduser(), match[2]
        if not self._file.is_file():
            raise UsageError(f"There is no file {self._file}. Check the path given to --metric.")
        if (folder := str(self._file.resolve().parent)) not in sys.path:
            sys.path.append(folder)  # it may import its neighbours
        with self._users_code():
            definitions = runpy.run_path(str(self._file))
        self._function: Any = definitions.get(self.name)
        if not callable(self._function):
            raise UsageError(f"{self._file} has no function {self.name}. Check --metric.")
        self.code = fingerprint(sha256_of(self._file), self.name)

    def __call__(self, outputs: Outputs, labels: Labels) -> dict[str, float]:
        """The scores by name. The function gets copies, and a lone array of labels as it is."""
        copies = {key: array.copy() for key, array in labels.items()}
        given = next(iter(copies.values())) if len(copies) == 1 else copies
        with self._users_code():
            answer = self._function([array.copy() for array in outputs], given)
        named = answer if isinstance(answer, Mapping) else {self.name: answer}
        with suppress(TypeError, ValueError, RuntimeError):
            if named and all(map(_NAME.fullmatch, named)):
                return {name: float(np.asarray(value).item()) for name, value in named.items()}
        raise EdgemeterError(
            f"The metric {self.name} returned {answer!r:.80}. Make it return one number, or a dict "
            "of numbers under short names."
        )

    def directions(self, outputs: Outputs, labels: Labels) -> dict[str, bool | None]:
        """For each score, whether higher is better; None if nothing tells.

        The function's `higher_is_better` tells, or that shuffling moves the score only one way.
        """
        scores, stated = self(outputs, labels), getattr(self._function, "higher_is_better", {})
        stated = stated if isinstance(stated, Mapping) else dict.fromkeys(scores, stated)
        shuffled = self.shuffled(outputs, labels) if scores.keys() - stated.keys() else []

        def shown(name: str) -> bool | None:
            changes = np.array([other.get(name, math.nan) for other in shuffled]) - scores[name]
            signs = {*np.sign(changes[~(abs(changes) <= 1e-6 * abs(scores[name]))])}
            return True if signs == {-1} else False if signs == {1} else None

        return {name: bool(stated[name]) if name in stated else shown(name) for name in scores}

    def shuffled(self, outputs: Outputs, labels: Labels) -> list[dict[str, float]]:
        """The scores of outputs that are paired with the labels by chance, several times over."""
        random, scores = np.random.default_rng(0), []
        for _ in range(_SHUFFLES):
            order = random.permutation(len(outputs[0]))
            with suppress(EdgemeterError):  # as by a division, where nothing is right
                scores.append(self([array[order] for array in outputs], labels))
        return scores

    def how_to_state(self, name: str) -> str:
        return (
            f"The samples do not show whether a higher {name} is better. Write "
            f"`{self.name}.higher_is_better = True`, or False, below the function."
        )

    def by_part(
        self, outputs: Outputs, labels: Labels, parts: Sequence[np.ndarray]
    ) -> dict[str, list[Any]]:
        """What each part of the samples says of each score: the jackknife's pseudo-values.

        They come from leaving the part out, as a score such as AUC has no value on a few samples.
        """
        scores = self(outputs, labels)
        without = []
        for part in parts if len(parts) > 1 else ():
            others = {key: np.delete(array, part, 0) for key, array in labels.items()}
            try:
                without.append(self([np.delete(array, part, 0) for array in outputs], others))
            except EdgemeterError:
                without.append({})
        count = len(parts)
        return {
            name: [count * score - (count - 1) * rest.get(name, math.nan) for rest in without]
            for name, score in scores.items()
        }

    @contextmanager
    def _users_code(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {x.lineno}" for x in frames if x.filename == str(self._file)]
            raise EdgemeterError(
                f"The metric failed in {self._file}{''.join(lines[-1:])}: {type(error).__name__}: "
                f"{str(error).rstrip('.')}. It is called as {self.name}(outputs, labels), where "
                "outputs is a list with an array for each output."
            ) from error
