"""The folder of a run of `shrink`: its state, its models and its report."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx_ir as ir

from edgemeter.compression.onnx_files import from_onnx
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.files import require_writable
from edgemeter.models.trained import BEST_ONNX
from edgemeter.own_files import OwnFiles
from edgemeter.progress import Progress
from edgemeter.schemas.shrinking import ShrinkState

STATE, REPORT, PLOT, MODELS = "shrink.json", "report.md", "frontier.png", "frontier"


def model_file(number: int) -> str:
    return f"{MODELS}/model-{number}.onnx"


class ShrinkFolder:
    """Writes a run's files, and never one over the user's."""

    def __init__(self, path: Path, source: str | None) -> None:
        """Raise if a run could not write there, or would replace the model at `source`."""
        self.path = path
        self._files = OwnFiles(path)
        require_writable(path)
        models = [f"{MODELS}/{file.name}" for file in sorted(path.glob(f"{MODELS}/model-*.onnx"))]
        if source and Path(source).resolve() in [
            (path / x).resolve() for x in (BEST_ONNX, *models)
        ]:
            raise UsageError(
                f"The run would replace {source}. To shrink that, name another place with -o. "
                "To go on with the earlier run, repeat its command with more --minutes."
            )
        self._files.require_free([STATE, BEST_ONNX, *models])
        self._files.require_not_foreign([REPORT, PLOT])
        if (path / REPORT).exists() and not (path / STATE).exists():
            raise UsageError(f"{path} holds another command's report. Name another place with -o.")

    def earlier_state(self, settings: dict[str, Any]) -> ShrinkState | None:
        """The state of the run that is there, if any. Raises if that had other settings."""
        if not (self.path / STATE).exists():
            return None
        state = ShrinkState.load(self.path / STATE)
        if changed := [key for key, value in state.settings.items() if value != settings.get(key)]:
            raise UsageError(
                f"{self.path} holds a run that differs in: {', '.join(changed)}. Repeat its "
                "command to resume it, choose another folder, or start again with --fresh."
            )
        return state

    def save(self, state: ShrinkState) -> None:
        self._files.write(STATE, state.as_text())

    def save_model(self, number: int, content: bytes) -> None:
        self._files.write(model_file(number), content)

    def has_model(self, number: int) -> bool:
        return (self.path / model_file(number)).is_file()

    def model(self, number: int) -> ir.Graph:
        return from_onnx(self.content_of(number))

    def content_of(self, number: int) -> bytes:
        if not self.has_model(number):
            raise EdgemeterError(
                f"{self.path / model_file(number)} is missing. Put it back, or start again with "
                "--fresh."
            )
        return (self.path / model_file(number)).read_bytes()

    def keep_only(self, numbers: Iterable[int]) -> None:
        kept = set(map(model_file, numbers))
        models = (name for name in self._files.listed() if name.startswith(f"{MODELS}/"))
        self._files.remove([name for name in models if name not in kept])

    def clear(self) -> None:
        """Remove an earlier run's models. A copy of its best one is kept under earlier/."""
        if self._files.unchanged([BEST_ONNX]):
            self._files.keep_copies([BEST_ONNX])
        self.set_best(None)
        self.keep_only([])

    def set_best(self, content: bytes | None) -> None:
        if content is None:
            self._files.remove([BEST_ONNX])
        else:
            self._files.write(BEST_ONNX, content)

    def write_beside(self, name: str, content: str | bytes, progress: Progress) -> Path:
        """Write a report's file, under another name if the user has edited the last one."""
        return self._files.write(self._files.place_for(name, progress), content)
