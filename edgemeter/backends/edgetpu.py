"""The backend for Google's Edge TPU, which runs int8 TFLite files after its compiler."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from edgemeter.backends.base import Backend, Diagnosis, Release, Runnable
from edgemeter.backends.tflite import LIMITS_2_5
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.options.export import CompileOptions, ExportOptions
from edgemeter.progress import SILENT, Progress
from edgemeter.schemas.bundle import EMPTY_FILE, UNKNOWN_TARGET, Bundle, ModelFile, Sample
from edgemeter.schemas.enums import Format, Precision
from edgemeter.schemas.results import DeviceFacts

NAME = "edgetpu"
LIMITS = replace(LIMITS_2_5, edge_tpu=True)
EDGE_TPU = Release(NAME, (2, 5), LIMITS)


class EdgeTpu(Backend):
    name, title = NAME, "The Edge TPU"
    runner = "edgetpu:EdgeTpuRunner"
    format = Format.EDGETPU
    releases = (EDGE_TPU,)
    precisions = (Precision.INT8,)
    uploads_weights = True
    shell_probe = """
if [ -w "$root/dev/apex_0" ]; then say apex open
elif [ -e "$root/dev/apex_0" ]; then say apex forbidden; fi
"""

    def is_fed(self, options: ExportOptions) -> bool:
        formats, precisions = options.formats or [Format.TFLITE], options.precisions or ()
        return self.format in formats or (Format.TFLITE in formats and Precision.INT8 in precisions)

    def require(self, options: ExportOptions) -> None:
        from edgemeter.export.edgetpu.compiler import PROGRAM

        if not self.is_fed(options):
            raise UsageError(
                "The Edge TPU runs only int8 TFLite files. Add --precision int8 --calibration DATA."
            )
        if not self.tools(options):
            raise EdgemeterError(
                f"The edgetpu runtime needs compiled files, but {PROGRAM} is not on PATH. "
                "Install it, or name it with --edgetpu-compiler."
            )

    def tools(self, options: ExportOptions) -> list[str]:
        from edgemeter.export.edgetpu.compiler import find_compiler

        return find_compiler(options.compile.edgetpu_compiler) or []

    def options_on(self, facts: DeviceFacts, options: ExportOptions) -> ExportOptions:
        known = (facts.versions[NAME].library, options.compile.edgetpu_runtime)
        oldest = min(filter(None, known), default=None)
        return replace(options, compile=replace(options.compile, edgetpu_runtime=oldest))

    def refusal(self, runnable: Runnable, facts: DeviceFacts) -> str | None:
        mapping, own = runnable.file and runnable.file.edge_tpu, facts.versions[NAME].library
        if mapping and mapping.runtime and own and mapping.runtime > own:
            return (
                f"{runnable.label} needs libedgetpu's runtime {mapping.runtime}, and {facts.name} "
                f"has {own}. Run `edgemeter compile --edgetpu-runtime {own}` on the bundle, or "
                "flash Mendel 5.3."
            )
        return super().refusal(runnable, facts)

    def finish_bundle(self, bundle: Bundle, options: ExportOptions, progress: Progress) -> None:
        from edgemeter.export.edgetpu.compiling import int8_sources

        required = self.format in (options.formats or ())
        if required or int8_sources(bundle):
            compile_bundle(bundle, options.compile, required=required, progress=progress)

    def check_notes(self, file: Any) -> list[str]:
        if not (mapping := file.edge_tpu_estimate(LIMITS)):
            return []
        details = [f"- {line}" for line in mapping.details()]
        return [f"On the Edge TPU, once compiled. {mapping.summary()}", *details]

    def why_no_file(self, bundles: Sequence[Bundle], facts: DeviceFacts) -> str | None:
        manifest = bundles[0].manifest
        if manifest.target == UNKNOWN_TARGET:
            return (
                f"{manifest.files[0].path} does not run in {NAME} on {facts.name}, as it has no "
                "Edge TPU operator."
            )
        return (
            f"{bundles[0].folder} has no file for the Edge TPU on {facts.name}. That takes an "
            "export with --target coral --precision int8, of which `edgemeter compile` maps "
            "something."
        )

    def runnables(
        self, bundle: Bundle, files: Sequence[ModelFile], modules: Mapping[str, Any], scratch: Path
    ) -> dict[str, Runnable]:
        for file in files:
            _require_compiled(bundle.folder / file.path)
        return super().runnables(bundle, files, modules, scratch)

    def empty(self, bundles: Sequence[Bundle], scratch: Path) -> Runnable | None:
        """The compiled model that does nothing, from the first bundle that has one.

        Only the compiler can make one.
        """
        from edgemeter.export.edgetpu.empty_call import EMPTY_SHAPE

        paths = filter(Path.is_file, (each.folder / EMPTY_FILE for each in bundles))
        label, zeros = f"an empty model in {NAME}", Sample([np.zeros(EMPTY_SHAPE, np.float32)], [])
        return next((Runnable(label, _require_compiled(x), zeros) for x in paths), None)

    def accelerator(self, shell: Mapping[str, str]) -> str | None:
        return "Edge TPU" if "apex" in shell else None

    def diagnose(self, found: Diagnosis) -> None:
        if found.shell.get("apex") == "forbidden":
            found.remedies.append(
                "This user may not open the Edge TPU. "
                "Run `sudo usermod -aG apex $USER` on the board."
            )
        elif "apex" in found.shell and self.name in found.missing:
            found.remedies.append(
                "The Edge TPU is there, but its runtime does not load. Use the system's python3, "
                "for which Mendel 5.3 has python3-tflite-runtime and libedgetpu1-std; do not "
                "upgrade either."
            )


def compile_bundle(
    bundle: Bundle,
    options: CompileOptions,
    *,
    required: bool = True,
    progress: Progress = SILENT,
    **patience: int,
) -> None:
    """Compile a bundle's int8 files for the Edge TPU, or store estimates of what would map.

    `patience` holds keywords for `Compiler`, such as `timeout_seconds`.
    """
    from edgemeter.export.edgetpu.compiler import Compiler, find_compiler
    from edgemeter.export.edgetpu.compiling import finish_for_edgetpu, int8_sources

    if not int8_sources(bundle):
        raise cannot_compile(bundle, "has no int8 TFLite file")
    command = find_compiler(options.edgetpu_compiler)
    compiler = None
    if command:
        compiler = Compiler(command, bundle.folder, runtime=options.edgetpu_runtime, **patience)
    finish_for_edgetpu(bundle, LIMITS, compiler, required=required, progress=progress)


def cannot_compile(bundle: Bundle, found: str) -> EdgemeterError:
    """The error for a bundle that cannot be compiled. `found` completes "it ..."."""
    return EdgemeterError(
        f"Cannot compile {bundle.folder} for the Edge TPU: it {found}. "
        "Export the model with --target coral --precision int8 --calibration DATA."
    )


def _require_compiled(path: Path) -> Path:
    from edgemeter.export.external import open_external

    if not open_external(path).compiled:
        raise EdgemeterError(
            f"{path} has no Edge TPU operator, so it would run on the CPU. "
            "Compile the bundle again with `edgemeter compile`."
        )
    return path
