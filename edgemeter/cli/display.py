"""Lines about files, and progress on stderr: a live bar on a terminal, plain lines in a log."""

import getpass
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic

import rich.progress
from rich.console import Console

from edgemeter.progress import Progress
from edgemeter.prompts import Prompter, prompting
from edgemeter.schemas.bundle import ModelFile
from edgemeter.schemas.enums import Format, Precision

LINES_PER_STEP = 4
# What a step counts, by the start of its label.
UNITS = {
    "Timing": "turns",
    "Scoring": "frames",
    "Rendering": "rooms",
    "Writing": "parts",
    "Fine-tuning|Training": "steps",
    "Distilling": "seconds",
    "Setting up": "steps",
    "Counting|Sending|Loading|Compiling|Measuring|Power|Profiling": "files",
}


def counted(label: str, done: int, total: int, seconds: float = 0, since: int = 0) -> str:
    """A step's count, as "8/50 frames, 12 s left". It took `seconds` to get here from `since`."""
    unit = next((f" {name}" for starts, name in UNITS.items() if re.match(starts, label)), "")
    left = seconds / (done - since) * (total - done) if done > since else 0
    time_left = f"{left / 60:.0f} min" if left >= 90 else f"{left:.0f} s"
    return f"{done}/{total}{unit}" + (f", {time_left} left" if left >= 1 else "")


def is_first_process() -> bool:
    """Whether this is the only process, or rank 0 under torchrun: the one that prints."""
    return os.environ.get("RANK", "0") == "0"


def file_line(folder: Path, file: ModelFile, from_onnx: bool = False) -> str:
    """One line about an exported file: its path, its size, and its error, loss or mapping."""
    facts = [f"{file.size_bytes / 1000:,.0f} kB"]
    if file.format == Format.EDGETPU and (mapping := file.edge_tpu):
        facts.append(f"{mapping.mapped} of {mapping.operators} operators on the Edge TPU")
    elif guard := file.quantization:
        verdict = "within" if guard.loss <= guard.limit else "PAST"
        facts.append(f"loss {guard.loss:.1%}, {verdict} the limit of {guard.limit:.1%}")
    elif file.precision == Precision.FP32:
        source = "the source file" if from_onnx else "PyTorch"
        facts.append(f"error against {source} {file.parity:.1e} of the output's range")
    if file.caveats:
        facts.append("with a warning")
    return f"{folder / file.path}: {', '.join(facts)}"


class LineProgress(Progress):
    """Progress as plain lines, a few for each step, for a log."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._shown: tuple[str, int] | None = None
        self._starts: dict[str, tuple[float, int]] = {}  # by label: its first time and count

    def step(self, label: str, done: int = 0, total: int = 0) -> None:
        stage = (label, done * LINES_PER_STEP // total if total else 0)
        if stage != self._shown:
            self._shown = stage
            self._console.out(f"{label} ({self._counted(label, done, total)})" if total else label)

    def _counted(self, label: str, done: int, total: int) -> str:
        if done == 0 or label not in self._starts:
            self._starts[label] = monotonic(), done
        start, since = self._starts[label]
        return counted(label, done, total, monotonic() - start, since)

    def note(self, message: str) -> None:
        self._console.out(message)

    def warn(self, message: str) -> None:
        self._console.out(f"Warning: {message}", style="yellow")


class BarProgress(LineProgress):
    """Progress as a live bar, for a terminal."""

    def __init__(self, bar: rich.progress.Progress) -> None:
        super().__init__(bar.console)
        self._bar = bar
        self._label = ""

    def step(self, label: str, done: int = 0, total: int = 0) -> None:
        if label != self._label or not self._bar.task_ids:
            self._label = label
            for task in self._bar.task_ids:
                self._bar.remove_task(task)
            self._bar.add_task(label, total=total or None, count="")
        count = self._counted(label, done, total) if total else ""
        self._bar.update(self._bar.task_ids[0], completed=done, total=total or None, count=count)


class TerminalPrompter(Prompter):
    """Asks the user for secrets and about host keys on the terminal.

    It asks only where stdin is a terminal, so that a script never waits for an answer.
    """

    def __init__(self, host_key: str | None, bar: rich.progress.Progress | None = None) -> None:
        self._host_key = host_key
        self._bar = bar

    def secret(self, question: str) -> str | None:
        if sys.stdin.isatty():
            with self._bar_hidden(), suppress(EOFError):
                return getpass.getpass(f"{question}: ")
        return None

    def trusts(self, device: str, fingerprint: str) -> bool:
        if self._host_key is not None:
            return self._host_key.strip().removeprefix("SHA256:") == fingerprint.split(":")[1]
        if not sys.stdin.isatty():
            return False
        with self._bar_hidden():
            sys.stderr.write(f"{device} is new. Its host key is {fingerprint}. Trust it? [y/N] ")
            sys.stderr.flush()
            return sys.stdin.readline().strip().lower() in ("y", "yes")

    @contextmanager
    def _bar_hidden(self) -> Iterator[None]:
        if self._bar:
            self._bar.stop()
        yield
        if self._bar:
            self._bar.start()


@contextmanager
def shown_progress(host_key: str | None = None) -> Iterator[Progress]:
    """Yield a Progress that shows on stderr, and put the block's questions to the user.

    `host_key` is a fingerprint that the user has accepted beforehand.
    """
    console = Console(stderr=True, highlight=False)
    if not console.is_interactive or not is_first_process():
        with prompting(TerminalPrompter(host_key)):
            yield LineProgress(console)
        return
    with (
        rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.fields[count]}"),
            rich.progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=2,  # drawing competes with a local measurement for the CPU
        ) as bar,
        prompting(TerminalPrompter(host_key, bar)),
    ):
        yield BarProgress(bar)
