import pytest

from edgemeter.schemas.results import Accuracy
from tests.cli.calls import call
from tests.devices.bundles import make_bundle
from tests.reports.made_up import result, save


def measured(ms, spread=0.001, rmse=None, frames=10):
    each = result()
    each.timings[0].rounds_ms = [[ms * (1 + spread * step)] for step in range(-6, 6)]
    each.timings[0].processes, each.timings[0].run = [], ""
    each.accuracy = rmse and Accuracy(data="rooms", frames=frames, metrics={"rmse_cm": rmse})
    return each


def compare(capsys, folder, old, new, *flags):
    return call(capsys, "compare", save(folder / "old", old), save(folder / "new", new), *flags)


@pytest.mark.parametrize(
    ("new", "status", "text"),
    [
        (measured(11, rmse=50), 1, "time ×1.100"),
        (measured(10.3, rmse=50), 0, "slower"),
        (measured(11, 0.1, rmse=50), 0, "no difference"),
        (measured(5, rmse=50.4), 0, "faster"),
        (measured(10, rmse=51), 1, "rmse_cm from 50 to 51"),
        (measured(10, rmse=float("nan")), 1, "to nan"),
        (measured(10), 1, "no accuracy in NEW"),
    ],
)
def test_only_a_real_regression_fails(new, status, text, capsys, tmp_path):
    outcome = compare(capsys, tmp_path, measured(10, rmse=50), new, "--max-slowdown", "5%")
    assert (outcome.status, text in outcome.out) == (status, True), outcome


def test_unlike_devices_and_frames_are_refused(capsys, tmp_path):
    other = measured(10)
    other.device.cpu = "Cortex-A53"
    assert "--allow-unlike" in compare(capsys, tmp_path, measured(10), other).err
    assert compare(capsys, tmp_path, measured(10), other, "--allow-unlike").status == 0
    fewer = measured(10, rmse=50, frames=3)
    assert "same frames" in compare(capsys, tmp_path, measured(10, rmse=50), fewer).err


def test_two_bundles_of_one_name_are_timed_side_by_side(capsys, tmp_path):
    for side in ("old", "new"):
        make_bundle(tmp_path / side)
    outcome = call(capsys, "compare", tmp_path / "old", tmp_path / "new", "--max-slowdown", "99%")
    assert outcome.status == 0, outcome
    assert "onnxruntime fp32: time ×" in outcome.out
