import pytest

from edgemeter.backends.registry import BACKENDS
from edgemeter.backends.targets import TARGETS, loads, target_for
from edgemeter.devices.board.probe import no_runtime
from edgemeter.errors import EdgemeterError
from tests.reports.made_up import device_with

CURRENT = {"host", "jetson-orin", "raspberry-pi"}


@pytest.mark.parametrize(
    ("versions", "targets"),
    [
        ({"onnxruntime": "1.9.0"}, ["onnxruntime-1.10"]),
        ({"onnxruntime": "1.16.3"}, ["onnxruntime-1.14"]),
        ({"onnxruntime": "1.17.0rc1"}, ["host"]),
        ({"onnxruntime": "1.10.0", "tensorrt": "8.2.1.8"}, ["jetson-tx1", "jetson-tx1"]),
        ({"onnxruntime": "1.20.0", "tensorrt": "10.3.0"}, ["jetson-orin", "jetson-orin"]),
        ({"onnxruntime": "1.12.1", "tensorrt": "8.5.2.2"}, ["onnxruntime-1.10", "jetson-orin"]),
        ({"ncnn": "1.0.20250503"}, ["ncnn"]),
        ({"tflite": "2.5.0.post1 (tflite_runtime)"}, ["coral"]),
        ({"tflite": "2.14.0 (tflite_runtime)"}, ["tflite-2.5"]),
        ({"tflite": "2.14.0", "edgetpu": "2.14.0"}, ["coral", "coral"]),
        ({"tflite": "2.18.0 (tensorflow)"}, ["host"]),
    ],
)
def test_a_device_gets_the_targets_of_its_runtimes(versions, targets):
    facts = device_with(versions).facts
    assert [target_for(facts, BACKENDS[name]).name for name in versions] == targets


@pytest.mark.parametrize(
    ("runtime", "version", "loaded"),
    [
        ("onnxruntime", "1.10", {"jetson-tx1", "ncnn", "onnxruntime-1.10", "tflite-2.5"}),
        ("onnxruntime", "1.14", set(TARGETS) - CURRENT),
        ("tflite", "2.5", set(TARGETS) - CURRENT),
        ("tflite", "2.17", set(TARGETS)),
        ("tensorrt", "8.2", {"jetson-tx1"}),
        ("tensorrt", "8.5", {"jetson-tx1", "jetson-orin"}),
    ],
)
def test_a_runtime_gets_only_files_within_its_limits(runtime, version, loaded):
    facts = device_with({runtime: version}).facts
    assert {each for each in TARGETS if loads(facts, BACKENDS[runtime], each)} == loaded


def test_a_pi_is_known_by_its_name_and_a_coral_stick_gets_the_corals_files():
    versions = {
        "onnxruntime": "1.20.0",
        "tflite": "2.18.0",
        "ncnn": "1.0.20250503",
        "edgetpu": "2.18",
    }
    facts = device_with(versions).facts
    facts.board = "Raspberry Pi 5 Model B Rev 1.0"
    found = [target_for(facts, BACKENDS[name]).name for name in versions]
    assert found == [*["raspberry-pi"] * 3, "coral"]


def test_32_bit_arm_gets_a_clear_answer():
    facts = device_with({}).facts
    facts.machine, facts.python, facts.glibc = "armv7l", "3.11.2", "2.36"
    assert "32-bit Arm" in str(no_runtime(facts))
    with pytest.raises(EdgemeterError, match=r"32-bit Arm.*Flash a 64-bit system"):
        BACKENDS["onnxruntime"].wheels(facts)
    assert BACKENDS["tflite"].wheels(facts) == ["tflite-runtime"]
