"""What a measurement is known by: all that it depends on, and nothing private."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from edgemeter.boards.registry import BOARDS
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.fingerprints import fingerprint
from edgemeter.options.bench import BenchOptions
from edgemeter.planning.rows import Row
from edgemeter.privacy import anonymous, scrubbed, scrubbed_command
from edgemeter.schemas.bundle import WHOLE_MODEL, Bundle, ModelFile
from edgemeter.schemas.results import Result
from edgemeter.tasks.dataset import Dataset
from edgemeter.tasks.detection.decode import own_head
from edgemeter.tasks.detection.own_head import head_code, portable_task


class Publisher:
    """Rewords what is stored about some devices, so that it holds none of their addresses."""

    def __init__(self, specs: Sequence[DeviceSpec]) -> None:
        self.names = {}
        self._private = set[str]()
        for spec in specs:
            login_names = spec.transport.login_names()
            is_alias = spec.name not in login_names and not re.search("[@:]", spec.name)
            is_address = spec.name == spec.address and not (is_alias or spec.emulated)
            self.names[spec.name] = anonymous(spec.address) if is_address else spec.name
            self._private |= login_names

    def text(self, message: str) -> str:
        for name, public in self.names.items():
            message = re.sub(
                rf"(?<![\w.-]){re.escape(name)}(?![\w-])", public.replace("\\", r"\\"), message
            )
        return scrubbed(message, self._private - {*self.names.values()})

    def command(self, command: str) -> str:
        return scrubbed_command(command, self.names, self._private - {*self.names.values()})


def blank_result(row: Row, publisher: Publisher, command: str = "") -> Result:
    """A record of a row, with nothing measured yet."""
    manifest = row.bundle.manifest
    device = row.device
    facts = device.facts
    whole = [file for file in row.files if file.part == WHOLE_MODEL]
    task = manifest.scored_task
    board = BOARDS.get(manifest.target)
    public = {
        "name": publisher.names[device.spec.name],
        "missing": {name: publisher.text(why) for name, why in facts.missing.items()},
        "advice": list(map(publisher.text, facts.advice)),
    }
    result = Result(
        model=manifest.model.portable(),
        task=task and portable_task(task),
        target=manifest.target,
        is_for_other_board=bool(board and not board.recognises(facts)),
        device=facts.model_copy(update=public),
        runtime=row.backend.name,
        is_second_copy=device.is_second_copy,
        precision=row.precision,
        threads=row.threads,
        input_shapes=row.bundle.input_shapes,
        command=publisher.command(command),
        measured_at=now(),
        timings=[],
        size_bytes=next((file.size_bytes for file in whole), None),
        quantization=next((file.quantization for file in whole), None),
    )
    sample = None if row.files or manifest.model.graph else vars(row.bundle.sample(WHOLE_MODEL))
    result.subject = fingerprint(
        [*result.version, result.model.trained, _contents(whole), sample],
        [result.device.name, device.spec.address, facts.cpu, facts.system, facts.python],
        [facts.board, facts.power_mode, facts.runtimes[row.backend.name]],
        [result.runtime_label, result.precision, result.threads],
    )
    return result


def time_key(subject: str, row: Row, options: BenchOptions) -> str:
    """What times depend on besides their subject: the blocks, and how they are taken."""
    parts = [(part.name, part.module) for part in row.bundle.manifest.parts]
    if board := row.device.spec.emulated:
        return fingerprint(subject, parts, _contents(row.files), repr(board), version("edgemeter"))
    budget = options.timing.time_budget
    return fingerprint(
        subject, parts, _contents(row.files), options.lock_clocks, budget and float(budget)
    )


def score_key(subject: str, bundle: Bundle, dataset: Dataset) -> str:
    """What scores depend on besides their subject and the frames' content."""
    task = bundle.manifest.task
    assert task
    head: list[object] = [code] if (code := head_code(task)) else []
    if head:  # its answer shows a change in what its file imports
        head += own_head(bundle.sample(WHOLE_MODEL).outputs, task.output)
    return fingerprint(subject, head, len(dataset), dataset[0].vocabulary(), version("edgemeter"))


def _contents(files: Sequence[ModelFile]) -> list[object]:
    return [[file.part, *file.stored.values(), file.float32_nodes] for file in files]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
