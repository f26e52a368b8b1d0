"""What a device is, what can run on it, and the remedy for what cannot."""

from edgemeter.backends.parts import ON_32_BIT_ARM, Diagnosis
from edgemeter.backends.registry import BACKENDS, FILE_BACKENDS
from edgemeter.boards.base import Board
from edgemeter.boards.registry import BOARDS
from edgemeter.devices.agent import start_agent
from edgemeter.devices.bringing import advice_on_bringing
from edgemeter.devices.emulation.installing import home
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.devices.shell import MARK, next_marked_line, shell_process
from edgemeter.errors import DeviceFault, EdgemeterError
from edgemeter.runtimes.base import version_number
from edgemeter.schemas.results import BoardState

ANSWER_SECONDS = 60
LITTLE_MB = 300  # of free memory or disk
_DOCTORS = [backend.doctor for backend in BACKENDS.values() if backend.doctor]
_BACKENDS_LINES = "\n".join(doctor.shell_lines for doctor in _DOCTORS)

# It works even without a usable Python, which is $1. Its one-liners parse in Python 2 as well.
SCRIPT = f"""
PATH=$PATH:/usr/bin:/bin
root=$EDGEMETER_SYSFS_ROOT python=$1 cache=${{EDGEMETER_CACHE:-$HOME/.cache/edgemeter}}
case $python in '~/'*) python=$HOME/${{python#??}} ;; esac
say() {{ printf '{MARK}%s=%s\\n' "$1" "$(printf %s "$2" | head -n 1)"; }}
version() {{
    OPENBLAS_CORETYPE=$arm "$python" -c "import sys; del sys.path[0]; import $1; print($1.$2)"
}}
exec 2> /dev/null < /dev/null
[ "$(uname -m)" = aarch64 ] && arm=ARMV8
say model "$(tr -d '\\000' < "$root/sys/firmware/devicetree/base/model")"
say l4t "$(sed -n 's/^# R\\([0-9]*\\).*REVISION: \\([0-9.]*\\).*/\\1.\\2/p' \\
    "$root/etc/nv_tegra_release")"
say os "$(sed -n 's/^PRETTY_NAME=//p' "$root/etc/os-release" | tr -d '"')"
say kernel "$(uname -sr)"
say names "$(id -un) $(uname -n)"
say machine "$(uname -m)"
say glibc "$(getconf GNU_LIBC_VERSION)"
say python "$(version platform 'python_version()' | tail -n 1)"
say numpy "$(version numpy __version__ | tail -n 1)"
{_BACKENDS_LINES}
for monitor in "$root"/sys/bus/i2c/drivers/ina3221*/[0-9]*/; do
    [ ! -e "$monitor" ] || cat "$monitor"iio*/in_power0_input > /dev/null ||
        cat "$monitor"hwmon/hwmon*/curr1_input > /dev/null || say forbidden_rails "$monitor"
done
say memory_kb "$(sed -n 's/^MemAvailable: *\\([0-9]*\\).*/\\1/p' "$root/proc/meminfo")"
while [ ! -e "$cache" ]; do cache=$(dirname "$cache") || break; done
say disk_kb "$(df -Pk "$cache" | {{ read -r _; read -r _ _ _ free _; echo "$free"; }})"
echo {MARK}end
"""


def diagnose(spec: DeviceSpec) -> Diagnosis:
    """Examine a device: with a plain shell first, and with the agent if its Python allows."""
    if spec.emulated:
        return _diagnose_emulation(spec)
    shell = _shell_facts(spec)
    diagnosis = Diagnosis(shell, _shell_lines(shell, spec.interpreter))
    if obstacle := _python_remedy(shell, spec.interpreter):
        diagnosis.remedies.append(obstacle)
    else:
        try:
            _ask_the_agent(spec, diagnosis)
        except EdgemeterError as error:
            diagnosis.remedies.append(str(error))
    for doctor in reversed(_DOCTORS):  # an accelerator's troubles first
        doctor.diagnose(diagnosis)
    for key, what in (("memory_kb", "memory"), ("disk_kb", "disk")):
        if shell.get(key, "").isdecimal() and int(shell[key]) < LITTLE_MB << 10:
            diagnosis.remedies.append(f"Little {what} is free. Free at least {LITTLE_MB} MB.")
    return diagnosis


def _diagnose_emulation(spec: DeviceSpec) -> Diagnosis:
    board = spec.emulated
    assert board
    with start_agent(spec) as agent:
        facts = agent.probe([BACKENDS[name] for name in board.runtimes])
    lines = {
        "Board": f"{facts.board}, emulated",
        "System": f"{facts.system}, {facts.machine}, glibc {facts.glibc}",
        "Python": facts.python,
        "CPU": f"{facts.cpu}, with times estimated for {board.ghz:g} GHz",
        "Set up in": str(home()),
    }
    remedies = [*advice_on_bringing(facts), *board.differences]
    return Diagnosis({"python": facts.python}, lines, facts.runtimes, facts.missing, remedies)


def _shell_facts(spec: DeviceSpec) -> dict[str, str]:
    """Run SCRIPT on a device, and return its answers by key, without the empty ones."""
    facts = {}
    with shell_process(spec, SCRIPT, spec.interpreter) as process:
        while (line := next_marked_line(process, ANSWER_SECONDS)) != "end":
            if line is None:
                raise EdgemeterError(
                    f"{spec.name} did not finish a shell script ({process.exit_reason()}). "
                    "Check that the account has a shell, and that its login script ends."
                )
            key, _, value = line.partition("=")
            if value:
                facts[key] = "".join(filter(str.isprintable, value))
    return facts


def _shell_lines(shell: dict[str, str], python: str) -> dict[str, str]:
    def megabytes(key: str) -> str:
        return f"{int(shell[key]) >> 10:,} MB" if shell.get(key, "").isdecimal() else "unknown"

    accelerators = filter(None, (doctor.accelerator(shell) for doctor in _DOCTORS))
    boards = filter(None, (board.identify(shell) for board in BOARDS.values()))
    system = [shell[key] for key in ("os", "kernel", "machine", "glibc") if key in shell]
    return {
        "Board": next(boards, shell.get("model", "no named board")),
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
    if version_number(shell["python"]) < (3, 6):
        cures = (board.system_upgrade for board in BOARDS.values() if board.identify(shell))
        cure = next(cures, Board.system_upgrade)
        return (
            f"Python {shell['python']} is too old: the agent needs 3.6. {cure}, or name a newer "
            "Python with --python."
        )
    if version_number(shell.get("numpy", "")) < (1, 13):
        return (
            f"{python} has no numpy 1.13 or later. Install it (`sudo apt install python3-numpy`), "
            "or name a Python that has it with --python."
        )
    return None


def _ask_the_agent(spec: DeviceSpec, diagnosis: Diagnosis) -> None:
    untried = list(FILE_BACKENDS.values())
    while untried:  # with a new agent, if a broken runtime takes one down
        with start_agent(spec) as agent:
            if "CPU" not in diagnosis.facts:
                state = agent.state()
                system = agent.probe()
                diagnosis.facts |= {"CPU": system.cpu, **_state_lines(state)}
                diagnosis.remedies += _state_remedies(state)
                if state.watts is None and diagnosis.shell.get("forbidden_rails"):
                    diagnosis.facts["Power"] = "not readable"
                    rails = diagnosis.shell["forbidden_rails"]
                    diagnosis.remedies.append(
                        "This user may not read the power rails. For power and energy, run "
                        f"`sudo chmod -R a+rX {rails}` after each boot."
                    )
                if system.is_32_bit_arm:
                    diagnosis.is_32_bit_arm = True
                    diagnosis.remedies.append(ON_32_BIT_ARM)
            while untried and not agent.lost:
                backend = untried.pop(0)
                try:
                    facts = agent.probe([backend])
                    diagnosis.runtimes |= facts.runtimes
                    diagnosis.missing |= facts.missing
                    diagnosis.remedies += advice_on_bringing(facts)
                except DeviceFault as fault:
                    diagnosis.missing[backend.name] = str(fault)


def _state_lines(state: BoardState) -> dict[str, str]:
    def shown(value: float | None, unit: str) -> str:
        return "unknown" if value is None else f"{value:.4g} {unit}"

    highest = f" of {shown(state.cpu_max_mhz, 'MHz')}" if state.cpu_max_mhz else ""
    marks = "".join(f", {key}" for key in ("hot", "throttled") if getattr(state, key))
    return {
        "Governor": state.governor or "unknown",
        "CPU clock": shown(state.cpu_mhz, "MHz") + highest,
        "GPU clock": shown(state.gpu_mhz, "MHz"),
        "Temperature": shown(state.temperature_c, "C") + marks,
        "Power": shown(state.watts, "W"),
    }


def _state_remedies(state: BoardState) -> list[str]:
    remedies = []
    if state.under_voltage:
        remedies.append("The supply's voltage is low, which slows the board. Use a stronger one.")
    if state.hot or (state.throttled and not state.under_voltage):
        remedies.append("The board is hot, which slows it. Let it cool, and check its fan.")
    if state.governor not in (None, "performance"):
        remedies.append(
            f"The governor {state.governor} changes the clock. For steadier times, add "
            "--lock-clocks (needs sudo)."
        )
    return remedies
