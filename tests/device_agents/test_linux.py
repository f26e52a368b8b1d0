import pytest

from edgemeter.device_agents.linux import cpu_name

BIG_LITTLE = "\n\n".join(
    f"processor\t: {core}\nmodel name\t: ARMv8 Processor rev 1 (v8l)\nCPU part\t: {part}"
    for core, part in enumerate(["0xd03", "0xd07", "0xfff"])
)


@pytest.mark.parametrize(
    ("cpuinfo", "core", "name"),
    [
        (BIG_LITTLE, 0, "Cortex-A53"),
        (BIG_LITTLE, 1, "Cortex-A57"),
        (BIG_LITTLE, 2, "ARMv8 Processor rev 1 (v8l)"),
        ("processor\t: 0\nmodel name\t: Some CPU @ 2GHz\n\n", None, "Some CPU @ 2GHz"),
        ("", 0, ""),
    ],
)
def test_names_the_core_that_is_measured(cpuinfo, core, name):
    assert cpu_name(cpuinfo, core) == name
