"""Which cores a count of threads is pinned to."""

import pytest

from edgemeter.device_agents.cores import like_cores
from tests.standins.sysfs import lay_out

A53, A72 = "0xd03", "0xd08"


@pytest.mark.parametrize(
    ("parts", "mhz", "siblings", "order"),
    [
        ([A53] * 4, [1500] * 4, "0123", [3, 2, 1, 0]),
        ([A53] * 4 + [A72] * 2, [1800] * 6, "012345", [5, 4]),
        ([A72] * 4, [1200, 1200, 2256, 2352], "0123", [3, 2]),
        ([""] * 4, [3000] * 4, "aabb", [3, 1, 2, 0]),
    ],
    ids=["alike", "big and little", "slow cluster", "hyperthreads"],
)
def test_only_cores_of_one_kind_are_used(tmp_path, parts, mhz, siblings, order):
    cpuinfo = "\n\n".join(f"processor\t: {n}\nCPU part\t: {x}" for n, x in enumerate(parts))
    files = {"proc/cpuinfo": cpuinfo}
    for core in range(len(parts)):
        folder = f"sys/devices/system/cpu/cpu{core}"
        files[f"{folder}/cpufreq/cpuinfo_max_freq"] = mhz[core] * 1000
        files[f"{folder}/topology/thread_siblings_list"] = siblings[core]
    assert like_cores(set(range(len(parts))), lay_out(tmp_path, files)) == order
