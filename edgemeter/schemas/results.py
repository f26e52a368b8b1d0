"""What a benchmark stores: raw samples and facts. Reports are a pure function of these."""

from typing import Any, ClassVar

from pydantic import Field

from edgemeter.schemas.bundle import ModelInfo, QuantizationLoss
from edgemeter.schemas.edgetpu import EdgeTpuMapping
from edgemeter.schemas.enums import Method, Precision
from edgemeter.schemas.migrations import RecordWithTask
from edgemeter.schemas.profile import Profile
from edgemeter.schemas.record import Record, StoredRecord
from edgemeter.schemas.task import TaskSpec

# What can fail, beside a model's parts.
SCORING, EMPTY_CALL, FRAME = "accuracy", "empty call", "frame"
CAMERA_SIZE = 480, 640  # of the frame that is timed
LAST_ASKED = ".last-asked.json"
_BROUGHT = "-brought"
_FORMAT_1_LIMITS = {"fp32": 1e-4, "fp16": 2e-2}  # on the parity; quantized files had none
_FORMAT_1_BOARDS = ("coral", "jetson-tx1", "jetson-orin", "raspberry-pi")


# One scored frame, shrunk: "photo", and the task's own pictures, each as a file in base64.
Preview = dict[str, str]


class RuntimeVersion(Record):
    """A runtime's version as numbers, for the code to decide by."""

    number: tuple[int, ...]  # major and minor
    compute_capability: tuple[int, int] | None = None  # of its GPU
    has_fp16: bool = False  # whether it can compute in float16 on this CPU
    library: int | None = None  # the version of an accelerator's own library


class Emulation(Record):
    """Which board an emulated device stands for."""

    known_by: str  # a pattern that such a board's name for itself matches, in lower case
    ghz: float  # the clock that times are estimated for


class DeviceFacts(Record):
    """What a device is and which runtimes it has, as its agent reports them."""

    name: str  # as the user wrote it: the report's column
    cpu: str
    machine: str  # "x86_64", "aarch64"
    system: str
    python: str
    runtimes: dict[str, str]  # name -> version as reports show it, for those that it has
    pinned_core: int | None  # None where the system cannot pin
    missing: dict[str, str] = Field(default_factory=dict)  # name -> why, for those tried
    versions: dict[str, RuntimeVersion] = Field(default_factory=dict, exclude=True)  # not stored
    glibc: str = ""
    pillow: str = ""  # its version, where the device has it
    board: str = ""  # its own name for itself, from its device tree
    power_mode: str = ""  # a Jetson's, which sets its clocks and cores
    cores: list[int] = Field(default_factory=list)  # all of one kind; N threads get the first N
    steady_heap: bool = False  # whether freed memory stays in the process during timing
    replays_torch: bool = True  # whether PyTorch runs the module's recorded calls, not the module
    advice: list[str] = Field(default_factory=list)  # on runtimes that are worth bringing
    emulation: Emulation | None = None  # None for a real machine

    @property
    def is_arm(self) -> bool:
        return self.machine.startswith(("aarch64", "arm"))

    @property
    def is_32_bit_arm(self) -> bool:
        return self.machine.startswith("armv")


class BoardState(Record):
    """A board's clocks, temperature and power, read just after one turn of timing.

    A field is None where the board does not report it.
    """

    cpu_mhz: float | None = None
    cpu_max_mhz: float | None = None
    governor: str | None = None
    gpu_mhz: float | None = None
    temperature_c: float | None = None
    hot: bool = False
    throttled: bool = False
    under_voltage: bool = False
    watts: float | None = None
    queued: float | None = None  # the share of the turn in which others had the agent's core


class Conditions(Record):
    """What is recorded beside a timing: load time, memory, the board's state and energy."""

    load_ms: float | None = None
    peak_mb: float | None = None  # added to a process of its own by loading and one inference
    cooling_seconds: float = 0
    states: list[BoardState] = Field(default_factory=list)  # one a round
    watts: float | None = None  # the mean over inferences back to back
    millijoules: float | None = None  # for one of those


class PartRun(Record):
    """The whole model or one block as it ran on a device, with the error of its outputs there."""

    part: str  # "total", "T1", "T2", ...
    module: str = ""
    method: Method
    file: str  # in the bundle; "" for eager torch
    parity: float | None = None  # against PyTorch, from outputs computed on the device
    parity_limit: float | None = None  # past which the file counts as wrong there


class Work(Record):
    """What an emulator counted in one inference."""

    instructions: int
    multiply_adds: int  # those of the instructions that multiply and add vectors
    misses: int  # lines of 64 bytes that were in none of the simulated caches
    write_misses: int  # those of the misses that were writes
    stalls: int  # instructions' worth of waiting, where lines were missed faster than memory gives


class Count(PartRun):
    """A part's work on an emulated board, and the time that is estimated from it."""

    work: Work
    estimate_ms: float
    low_ms: float  # of the range that a real board's time is likely to lie in
    high_ms: float
    step_instructions: dict[str, int] = Field(default_factory=dict)  # of a frame


class Timing(PartRun):
    """The raw latency samples of the whole model or one block, and how they were taken."""

    rounds_ms: list[list[float]]  # every timed inference, grouped by round
    processes: list[int] = Field(default_factory=list)  # which one ran each round
    run: str = ""  # timings that share it took turns in the same rounds
    first_ms: float | None = None  # where the first inference uploads weights
    edge_tpu: EdgeTpuMapping | None = None
    without_copies_ms: list[list[float]] | None = None  # a GPU's share of each of `rounds_ms`
    steps_ms: dict[str, list[list[float]]] = Field(default_factory=dict)  # likewise, of a frame
    conditions: Conditions | None = None
    unfinished: bool = False  # it was cut short, and a rerun adds the missing rounds


class Accuracy(Record):
    """A model's scores on a data set, from predictions made on the device."""

    data: str  # the data set's name
    frames: int
    metrics: dict[str, float]  # keyed by the CSV report's column names
    fingerprint: str = ""  # of the names and dates of the data's files; only format 1 has it
    content: str = ""  # a hash of the photos and their labels, where it is known
    # Each metric on up to 20 interleaved parts of the frames, for intervals. None: no score there.
    by_part: dict[str, list[float | None]] = Field(default_factory=dict)
    # Where the metrics are the user's own: whether higher is better, by name; None if unknown.
    own_metrics: dict[str, bool | None] = Field(default_factory=dict)
    at_chance: bool = False  # whether it is about what a model that ignores the photo scores
    left_out: int = 0  # files of the data set that are no part of a frame
    previews: list[Preview] = Field(default_factory=list)


class Result(RecordWithTask):
    """One model in one runtime and precision on one device.

    A file of a results folder holds its times or counts, its scores or its profile.
    Reports join those.
    """

    KIND: ClassVar[str] = "result file"

    model: ModelInfo
    task: TaskSpec | None = None
    target: str
    is_for_other_board: bool = False  # whether the target is a board, and the device is not that
    device: DeviceFacts
    runtime: str
    is_second_copy: bool = False  # whether the runtime was brought to a device that has its own
    precision: Precision
    threads: int = 1
    input_shapes: list[tuple[int, ...]] = Field(default_factory=list)  # empty where unknown
    command: str
    measured_at: str  # ISO 8601, UTC
    timings: list[Timing]
    counts: list[Count] = Field(default_factory=list)  # in their place, on an emulated board
    frame: Timing | Count | None = None  # from a camera's pixels to the answer
    estimate_basis: str = ""  # what the estimates and their ranges rest on, in sentences
    size_bytes: int | None = None  # of the whole model's file
    empty_call_ms: float | None = None  # the runtime's cost for a model that does nothing
    accuracy: Accuracy | None = None
    quantization: QuantizationLoss | None = None  # as measured at export
    profile: Profile | None = None
    clocks_locked: bool = False
    failures: dict[str, str] = Field(default_factory=dict)  # what failed -> the cause
    id: str = ""
    # Hashes. Times, scores and profiles of one subject belong together: it is the whole model's
    # file, the device with its power mode, the runtime's version, and the threads.
    subject: str = ""
    fingerprint: str = ""  # of the subject, and all else that this measurement depends on

    # Not stored here.
    asked_at: str = Field(default="", exclude=True)  # when a later command asked for it again
    joins: list[str] = Field(default_factory=list, exclude=True)  # the ids of its records
    superseded: int = Field(default=0, exclude=True)  # records that a report leaves out beside it

    @classmethod
    def migrated(cls, fields: dict[str, Any]) -> dict[str, Any]:
        fields = super().migrated(fields)
        match fields:
            case {
                "timings": list(timings),
                "device": {"name": device},
                "precision": str(precision),
            }:
                usual = _FORMAT_1_LIMITS.get(precision)
                for timing in (timing for timing in timings if isinstance(timing, dict)):
                    timing["parity_limit"] = timing.get("parity_limit") or usual
                fields["device"].setdefault("replays_torch", False)
                if (runtime := str(fields.get("runtime"))).endswith(_BROUGHT):
                    fields |= {"runtime": runtime.removesuffix(_BROUGHT), "is_second_copy": True}
                is_elsewhere = device == "local" and fields["device"].get("machine") == "x86_64"
                fields["is_for_other_board"] = (
                    is_elsewhere and fields.get("target") in _FORMAT_1_BOARDS
                )
        return fields | {"subject": fields.get("fingerprint", "")}

    @property
    def runtime_label(self) -> str:
        """The runtime as reports name it, which tells a brought copy from the device's own."""
        return self.runtime + (_BROUGHT if self.is_second_copy else "")

    @property
    def parts(self) -> list[Timing | Count]:
        """The parts that were timed or counted."""
        return [*self.timings, *self.counts]

    @property
    def recency(self) -> str:
        return max(self.measured_at, self.asked_at)

    @property
    def version(self) -> tuple[str, ...]:
        """What tells this model from others, and from itself with other code or preprocessing."""
        task = self.task.with_preprocessing(checked=True).model_dump_json() if self.task else ""
        return self.model.name, self.model.identity, self.model.graph, self.input_label, task

    @property
    def input_label(self) -> str:
        """The inputs' shapes, as in "1x3x192x256"."""
        return " and ".join("x".join(map(str, shape)) or "a number" for shape in self.input_shapes)


class LastAsked(StoredRecord):
    """When records were last asked for, by their ids, where that was after newer ones were made."""

    KIND: ClassVar[str] = "list of results"
    ADVICE: ClassVar[str] = "Delete it, and run the last command again."

    times: dict[str, str]
