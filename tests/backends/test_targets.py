import pytest

from edgemeter.backends.registry import BACKENDS
from edgemeter.backends.targets import TARGETS, loads, target_for
from tests.reports.made_up import device_with


@pytest.mark.parametrize(
    ("versions", "targets"),
    [
        ({"onnxruntime": "1.9.0"}, ["onnxruntime-1.10"]),
        ({"onnxruntime": "1.16.3"}, ["onnxruntime-1.14"]),
        ({"onnxruntime": "1.17.0rc1"}, ["host"]),
        ({"onnxruntime": "1.10.0", "tensorrt": "8.2.1.8"}, ["jetson-tx1", "jetson-tx1"]),
        ({"onnxruntime": "1.20.0", "tensorrt": "10.3.0"}, ["host", "jetson-tx1"]),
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
        ("onnxruntime", "1.14", set(TARGETS) - {"host"}),
        ("tflite", "2.5", set(TARGETS) - {"host"}),
        ("tflite", "2.17", set(TARGETS)),
        ("tensorrt", "8.2", {"jetson-tx1"}),
    ],
)
def test_a_runtime_gets_only_files_within_its_limits(runtime, version, loaded):
    facts = device_with({runtime: version}).facts
    assert {each for each in TARGETS if loads(facts, BACKENDS[runtime], each)} == loaded
