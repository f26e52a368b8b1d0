import platform

import onnxruntime
import pytest

from edgemeter.devices.probe import probe_device, target_for


@pytest.fixture(scope="module")
def facts():
    return probe_device("local")


def test_the_local_machine(facts):
    assert (facts.python, facts.machine) == (platform.python_version(), platform.machine())
    assert facts.runtimes == {"onnxruntime": onnxruntime.__version__}


@pytest.mark.parametrize(
    ("runtimes", "target"),
    [
        ({"onnxruntime": "1.9.0"}, "jetson-tx1"),
        ({"onnxruntime": "1.16.3"}, "jetson-tx1"),
        ({"onnxruntime": "1.17.0rc1"}, "host"),
        ({"onnxruntime": "2.0.0", "tflite": "2.5.0"}, "host"),
        ({"tflite": "2.5.0"}, "coral"),
    ],
)
def test_targets(facts, runtimes, target):
    assert target_for(facts.model_copy(update={"runtimes": runtimes})) == target
