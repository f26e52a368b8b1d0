"""Finds edgetpu_compiler, and runs it on one file."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edgemeter.errors import UsageError
from edgemeter.export.edgetpu.compiler_output import CompilerFailure, cause_in, read_mapping
from edgemeter.files import draft_folder, writing
from edgemeter.schemas.edgetpu import EdgeTpuMapping

PROGRAM = "edgetpu_compiler"
TIMEOUT_SECONDS = 180  # the compiler's own default


def find_compiler(command: str | None) -> list[str] | None:
    """The compiler's command line: `command` in words, or else the program on PATH, or None."""
    if command is None:
        return [PROGRAM] if shutil.which(PROGRAM) else None
    try:
        words = [command] if shutil.which(command) else shlex.split(command)
    except ValueError as error:
        raise UsageError(f"--edgetpu-compiler {command}: {error}. Check its quotes.") from error
    if not words or not (program := shutil.which(os.path.expanduser(words[0]))):
        raise UsageError(
            f"--edgetpu-compiler {command!r} does not start with a program that can be run. "
            f"Name {PROGRAM}, or a command that passes its arguments on to it."
        )
    return [program, *words[1:]]


@dataclass(frozen=True)
class Compiler:
    """Runs edgetpu_compiler, or a command that wraps it, with a timeout."""

    command: Sequence[str]
    folder: Path  # scratch files go here, where a container can be given access
    timeout_seconds: int = TIMEOUT_SECONDS
    grace_seconds: int = 30  # more, for a container to start and the compiler to give up by itself

    def compile(self, content: bytes, *, split: bool = False) -> tuple[bytes, EdgeTpuMapping]:
        """Compile a TFLite file. Returns the compiled file and its mapping, which may be empty.

        `split` allows several Edge TPU subgraphs. Raises CompilerFailure.
        """
        with writing(self.folder), draft_folder(self.folder.resolve()) as scratch:
            source, written = Path(scratch, "model.tflite"), Path(scratch, "model_edgetpu.tflite")
            source.write_bytes(content)
            flags = ["-s", "-t", str(self.timeout_seconds), *(["-a"] if split else [])]
            printed = self._run([*flags, "-o", str(scratch), str(source)])
            if not written.is_file():
                raise CompilerFailure(
                    f"it wrote no file into {self.folder}, which a wrapper must share with it "
                    f"under the same path ({cause_in(printed)})"
                )
            compiled = written.read_bytes()
        return compiled, read_mapping(printed, content, compiled)

    def _run(self, arguments: list[str]) -> str:
        try:
            process = subprocess.Popen(
                [*self.command, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                start_new_session=True,  # it works in a child, which must end with it
            )
        except OSError as error:
            raise CompilerFailure(f"it did not start ({error.strerror})") from error
        with process:
            try:
                printed, _ = process.communicate(timeout=self.timeout_seconds + self.grace_seconds)
            except subprocess.TimeoutExpired as error:
                raise CompilerFailure(
                    f"it was stopped at its timeout of {self.timeout_seconds} s"
                ) from error
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise CompilerFailure(f"{cause_in(printed)} (exit status {process.returncode})")
        return printed
