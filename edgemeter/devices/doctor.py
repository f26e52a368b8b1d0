"""What a device is, what can run on it, and the remedy for what cannot."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from edgemeter.devices.agent import DeviceFault, start_agent
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.devices.shell_probe import python_of, shell_facts
from edgemeter.errors import EdgemeterError
from edgemeter.runtimes.registry import FILE_RUNTIMES

LITTLE_MB = 300  # of free memory or disk
MANYLINUX_GLIBCS = (27, 28)  # onnxruntime's newer wheels need one of these 2.x


@dataclass
class Diagnosis:
    facts: dict[str, str]
    runtimes: dict[str, str] = field(default_factory=dict)  # those that work, with versions
    missing: dict[str, str] = field(default_factory=dict)  # the others, with reasons
    remedies: list[str] = field(default_factory=list)


def diagnose(spec: DeviceSpec) -> Diagnosis:
    shell = shell_facts(spec)
    found = Diagnosis(_shell_lines(shell, python_of(spec)))
    if obstacle := _python_remedy(shell, python_of(spec)):
        found.remedies.append(obstacle)
    else:
        try:
            _ask_the_agent(spec, found)
        except EdgemeterError as error:
            found.remedies.append(str(error))
    found.remedies += _accelerator_remedies(shell, found)
    if "onnxruntime" in found.missing:
        found.remedies.append(
            "For onnxruntime on the CPU, run this on your computer, and add --runtime-wheels "
            f"wheels to `run` or `bench`:\n  {download_command(shell)}"
        )
    for key, what in (("memory_kb", "memory"), ("disk_kb", "disk")):
        if shell.get(key, "").isdecimal() and int(shell[key]) < LITTLE_MB << 10:
            found.remedies.append(f"Little {what} is free. Free at least {LITTLE_MB} MB.")
    return found


def download_command(shell: dict[str, str]) -> str:
    """pip picks the newest onnxruntime for the board's Python, and what it depends on."""
    glibc = _release(shell.get("glibc", ""))
    tags = ["2014", *(f"_2_{minor}" for minor in MANYLINUX_GLIBCS if glibc >= (2, minor))]
    words = ["pip", "download", "onnxruntime", "-d", "wheels", "--only-binary=:all:"]
    words += ["--python-version", "{}.{}".format(*_release(shell["python"]))]
    for tag in tags:
        words += ["--platform", f"manylinux{tag}_{shell.get('machine')}"]
    return shlex.join(words)


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _board(shell: dict[str, str]) -> str:
    model = shell.get("model", "")
    if "phanbell" in model.lower():
        return f"Coral Dev Board ({model})"
    if "l4t" in shell:
        return f"{model or 'Jetson'}, L4T {shell['l4t']}"
    return model or "no named board"


def _shell_lines(shell: dict[str, str], python: str) -> dict[str, str]:
    def megabytes(key: str) -> str:
        return f"{int(shell[key]) >> 10:,} MB" if shell.get(key, "").isdecimal() else "unknown"

    accelerators = ["Edge TPU"] * ("apex" in shell) + ["Jetson GPU"] * ("l4t" in shell)
    system = [shell[key] for key in ("os", "kernel", "machine", "glibc") if key in shell]
    return {
        "Board": _board(shell),
        "System": ", ".join(system),
        "Python": f"{shell.get('python', 'not found')} ({python})",
        "numpy": shell.get("numpy", "not found"),
        "Accelerator": ", ".join(accelerators) or "none on the board",
        "Free memory": megabytes("memory_kb"),
        "Free disk": megabytes("disk_kb"),
    }


def _python_remedy(shell: dict[str, str], python: str) -> str | None:
    if "python" not in shell:
        return f"{python} did not run. Install python3, or give --python the full path of one."
    if _release(shell["python"]) < (3, 6):
        coral = "Coral" in _board(shell)
        cure = "Flash Mendel 5" if coral else "Update the system image"
        return (
            f"Python {shell['python']} is too old: the agent needs 3.6. {cure}, or name a newer "
            "Python with --python."
        )
    if _release(shell.get("numpy", "")) < (1, 13):
        return (
            f"{python} has no numpy 1.13 or later. Install it (`sudo apt install python3-numpy`), "
            "or name a Python that has it with --python."
        )
    return None


def _ask_the_agent(spec: DeviceSpec, found: Diagnosis) -> None:
    untried = list(FILE_RUNTIMES)
    while untried:  # with a new agent, if a broken runtime takes one down
        with start_agent(spec.address, spec.python, spec.ssh_config) as agent:
            if "CPU" not in found.facts:
                system = agent.ask("probe", "describe itself", runtimes=[]).fields["system"]
                state = agent.ask("state", "read its state").fields
                found.facts |= {"CPU": system["cpu"], **_state_lines(state)}
                found.remedies += _state_remedies(state)
            while untried and not agent.lost:
                name = untried.pop(0)
                try:
                    reply = agent.ask("probe", f"load {name}", runtimes=[name]).fields
                except DeviceFault as fault:
                    reply = {"versions": {}, "missing": {name: str(fault)}}
                found.runtimes |= reply["versions"]
                found.missing |= reply["missing"]


def _state_lines(state: dict[str, Any]) -> dict[str, str]:
    def shown(key: str, unit: str) -> str:
        return "unknown" if state[key] is None else f"{state[key]:.4g} {unit}"

    highest = f" of {shown('cpu_max_mhz', 'MHz')}" if state["cpu_max_mhz"] else ""
    marks = "".join(f", {key}" for key in ("hot", "throttled") if state[key])
    return {
        "Governor": state["governor"] or "unknown",
        "CPU clock": shown("cpu_mhz", "MHz") + highest,
        "GPU clock": shown("gpu_mhz", "MHz"),
        "Temperature": shown("temperature_c", "C") + marks,
        "Power": shown("watts", "W"),
    }


def _state_remedies(state: dict[str, Any]) -> list[str]:
    remedies = []
    if state["hot"] or state["throttled"]:
        remedies.append("The board is hot, which slows it. Let it cool, and check its fan.")
    if state["governor"] not in (None, "performance"):
        remedies.append(
            f"The governor {state['governor']} changes the clock. For steadier times, add "
            "--lock-clocks (needs sudo)."
        )
    return remedies


def _accelerator_remedies(shell: dict[str, str], found: Diagnosis) -> list[str]:
    remedies = []
    if "tensorrt" in shell and _release(shell["tensorrt"]) < (8, 0):
        found.runtimes.pop("tensorrt", None)
        found.missing["tensorrt"] = f"version {shell['tensorrt']} is too old"
        remedies.append(
            f"TensorRT {shell['tensorrt']} is too old: 8.0 is needed. Flash JetPack 4.6 or later."
        )
    elif "l4t" in shell and "tensorrt" not in shell:
        remedies.append(
            "This Python has no TensorRT. Use the system's python3 from JetPack 4.6 or later, "
            "with `sudo apt install python3-libnvinfer`."
        )
    if shell.get("apex") == "forbidden":
        remedies.append(
            "This user may not open the Edge TPU. Run `sudo usermod -aG apex $USER` on the board."
        )
    elif "apex" in shell and "edgetpu" in found.missing:
        remedies.append(
            "The Edge TPU is there, but its runtime does not load. Use the system's python3, for "
            "which Mendel 5 has python3-tflite-runtime and libedgetpu1-std; do not upgrade either."
        )
    return remedies
