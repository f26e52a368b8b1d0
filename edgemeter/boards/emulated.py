"""The boards that `--device emulated:NAME` stands for: their cores, caches and software."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from edgemeter.boards import rates
from edgemeter.errors import UsageError

PREFIX = "emulated:"
_NCNN = "ncnn==1.0.20250503"  # which the rates are fitted to


@dataclass(frozen=True)
class Core:
    """A processor, as far as it decides which kernels run and what they find in the caches."""

    name: str  # qemu's
    second_level_kib: int  # one core's share, to which ncnn fits its tiles
    last_level_kib: int  # all that one busy core can fill

    @property
    def label(self) -> str:
        """Its name as reports show it, such as "Cortex-A53"."""
        return self.name.upper().replace("CORTEX", "Cortex")


@dataclass(frozen=True)
class System:
    """A Python for aarch64 and its libraries. Every version is fixed, so that counts repeat."""

    python: str
    glibc: str
    numpy: str
    pillow: str


@dataclass(frozen=True)
class EmulatedBoard:
    """One kind of board, and what its emulation runs."""

    name: str
    model: str  # as its device tree has it
    known_by: str  # a pattern that a real one's model matches, in lower case
    core: Core
    ghz: float
    rates: rates.Rates
    system: System
    runtimes: Mapping[str, str]  # by name, pip's requirement for each that it always has
    shipped: tuple[str, ...]  # of those, the ones that a real board has without --bring
    to_bring: Mapping[str, str]  # for --bring, where the board's own Python takes no later one
    accelerator: str = ""  # which is not emulated

    @property
    def differences(self) -> list[str]:
        """Sentences on what a real board has beyond its emulation, and on what it lacks."""
        lacking = ",".join(name for name in self.runtimes if name not in self.shipped)
        return [
            f"On a real {self.name}, bring what it comes without: --bring {lacking}.",
            *(
                [f"A {self.name}'s {self.accelerator} gets no estimate."]
                if self.accelerator
                else []
            ),
        ]


# A Coral has Python 3.7, and a TX1 3.6. The oldest to be had for aarch64 runs their wheels' twins.
OLD = System(python="3.9.23", glibc="2.28", numpy="1.23.5", pillow="9.5.0")
NEW = System(python="3.11.15", glibc="2.34", numpy="1.26.4", pillow="9.5.0")
_CURRENT = {"onnxruntime": "onnxruntime==1.32.0", "ncnn": _NCNN}

_CORAL = EmulatedBoard(
    "coral",
    "Freescale i.MX8MQ Phanbell",
    "phanbell",
    Core("cortex-a53", 256, 1024),
    1.5,
    rates.CORAL,
    OLD,
    {"tflite": "tflite-runtime==2.7.0", "ncnn": _NCNN},  # its own 2.5 is on no index
    shipped=("tflite",),
    to_bring={"tflite": "tflite-runtime==2.11.0", "onnxruntime": "onnxruntime==1.14.1"},
    accelerator="Edge TPU",
)
_TX1 = EmulatedBoard(
    "jetson-tx1",
    "NVIDIA Jetson TX1 Developer Kit",
    "tx1",
    Core("cortex-a57", 512, 2048),
    1.73,
    rates.JETSON_TX1,
    OLD,
    {"onnxruntime": "onnxruntime==1.10.0", "ncnn": _NCNN},
    shipped=(),
    to_bring={"tflite": "tflite-runtime==2.7.0"},
    accelerator="GPU",
)
_PI_3 = EmulatedBoard(
    "raspberry-pi-3",
    "Raspberry Pi 3 Model B Plus",
    "raspberry pi (compute module )?3",
    Core("cortex-a53", 128, 512),
    1.4,
    rates.RASPBERRY_PI_3,
    NEW,
    _CURRENT | {"tflite": "ai-edge-litert==2.4.1"},
    shipped=(),
    to_bring={},
)
EMULATED_BOARDS = {
    board.name: board
    for board in (
        _CORAL,
        _TX1,
        replace(
            _TX1,
            name="jetson-nano",
            model="NVIDIA Jetson Nano Developer Kit",
            known_by="jetson.nano",
            ghz=1.43,
            rates=rates.JETSON_NANO,
        ),
        replace(
            _PI_3,
            name="jetson-orin-nano",
            model="NVIDIA Jetson Orin Nano Developer Kit",
            known_by="orin nano",
            core=Core("cortex-a78ae", 256, 2048),
            ghz=1.5,
            rates=rates.JETSON_ORIN_NANO,
            runtimes=_CURRENT,
            accelerator="GPU",
        ),
        _PI_3,
        replace(
            _PI_3,
            name="raspberry-pi-4",
            model="Raspberry Pi 4 Model B",
            known_by="raspberry pi (compute module )?4",
            core=Core("cortex-a72", 256, 1024),
            ghz=1.8,
            rates=rates.RASPBERRY_PI_4,
        ),
        replace(
            _PI_3,
            name="raspberry-pi-5",
            model="Raspberry Pi 5 Model B",
            known_by="raspberry pi (compute module )?5",
            core=Core("cortex-a76", 512, 2048),
            ghz=2.4,
            rates=rates.RASPBERRY_PI_5,
        ),
    )
}


def emulated_board(address: str) -> EmulatedBoard | None:
    """The board that an address such as "emulated:coral" names; None for any other address."""
    if not address.lower().startswith(PREFIX):
        return None
    name = address[len(PREFIX) :].strip().lower().replace("_", "-").replace(" ", "-")
    if name not in EMULATED_BOARDS:
        choices = ", ".join(PREFIX + own for own in EMULATED_BOARDS)
        raise UsageError(f"There is no {address}. Choose from {choices}.")
    return EMULATED_BOARDS[name]
