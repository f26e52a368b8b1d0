import pytest
import torch

from edgemeter.errors import EdgemeterError
from edgemeter.models.loading import load_model
from edgemeter.models.registry import ARCHITECTURES


def released_state(name):
    architecture = ARCHITECTURES[name]
    state = architecture.build(seed=1).state_dict()
    return {architecture.released_key(key): tensor for key, tensor in state.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_architecture_is_recognised_from_the_file(name, tmp_path):
    torch.save(released_state(name), tmp_path / "best")
    loaded = load_model(tmp_path / "best")
    assert (loaded.architecture.name, loaded.info.trained) == (name, True)
    expected = ARCHITECTURES[name].build(seed=1).state_dict()
    torch.testing.assert_close(loaded.module.state_dict(), expected, rtol=0, atol=0)


def test_our_own_key_names_load_too(tmp_path):
    network = ARCHITECTURES["pyra-meter-xxs"].build(seed=2)
    torch.save(network.state_dict(), tmp_path / "own.pt")
    loaded = load_model(tmp_path / "own.pt")
    torch.testing.assert_close(loaded.module.state_dict(), network.state_dict())


@pytest.mark.slow
def test_released_checkpoints(real_data):
    names = {load_model(path).architecture.name for path in (real_data / "checkpoints").iterdir()}
    assert names == {"meter-xxs", "meta-meter-xxs"}


def test_a_built_in_name_is_untrained():
    assert not load_model("METER-xxs").info.trained


def test_missing_and_misshapen_tensors_are_named(tmp_path):
    state = released_state("meter-xxs")
    del state["decoder.conv2d_in.weight"]
    state["encoder.conv1.1.bias"] = torch.zeros(3)
    torch.save(state, tmp_path / "bad")
    with pytest.raises(EdgemeterError) as error:
        load_model(tmp_path / "bad")
    assert "decoder.conv2d_in.weight is missing" in str(error.value)
    assert "encoder.conv1.1.bias has shape (3,), not (16,)" in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (torch.nn.Linear(2, 2), "would run code"),
        ([1, 2], "a list with no named tensors"),
        ({"fc.weight": torch.zeros(2)}, "fits no built-in architecture"),
    ],
)
def test_other_pytorch_files_are_refused(content, message, tmp_path):
    torch.save(content, tmp_path / "other")
    with pytest.raises(EdgemeterError, match=message):
        load_model(tmp_path / "other")


@pytest.mark.parametrize("content", [b"", b"hello", b"PK\x03\x04 cut short"])
def test_a_file_that_is_no_checkpoint(content, tmp_path):
    (tmp_path / "notes").write_bytes(content)
    with pytest.raises(EdgemeterError, match="is not a checkpoint"):
        load_model(tmp_path / "notes")
