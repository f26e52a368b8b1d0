import platform

import ai_edge_litert
import onnxruntime
import pytest

from edgemeter.devices.agent import start_agent
from edgemeter.devices.probe import read_facts, target_for


@pytest.fixture(scope="module")
def facts():
    with start_agent("local") as agent:
        return read_facts(agent)


def test_the_local_machine(facts):
    assert (facts.python, facts.machine) == (platform.python_version(), platform.machine())
    assert facts.runtimes == {
        "onnxruntime": onnxruntime.__version__,
        "tflite": f"{ai_edge_litert.__version__} (ai_edge_litert)",
    }


@pytest.mark.parametrize(
    ("runtime", "version", "target"),
    [
        ("onnxruntime", "1.9.0", "jetson-tx1"),
        ("onnxruntime", "1.16.3", "jetson-tx1"),
        ("onnxruntime", "1.17.0rc1", "host"),
        ("tflite", "2.5.0.post1 (tflite_runtime)", "coral"),
        ("tflite", "2.14.0 (tflite_runtime)", "coral"),
        ("tflite", "2.18.0 (tensorflow)", "host"),
        ("tflite", "2.1.0 (ai_edge_litert)", "host"),
    ],
)
def test_targets(facts, runtime, version, target):
    facts = facts.model_copy(update={"runtimes": facts.runtimes | {runtime: version}})
    assert target_for(facts, runtime) == target
