import pytest
import torch
from onnx.helper import make_node
from torch import nn

import edgemeter
from edgemeter.models.loading import LoadedModel
from edgemeter.options.export import ExportOptions
from edgemeter.options.fields import build
from edgemeter.schemas.bundle import ModelInfo
from edgemeter.workflows.reuse import export_inputs
from tests import quick
from tests.devices.bundles import IMAGE, write_onnx


def test_any_change_to_a_model_or_its_options_shows(tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.LeakyReLU(0.1))
    model = LoadedModel(ModelInfo(name="net"), module)
    options = {"calibration": str(tmp_path), "example_inputs": torch.zeros(IMAGE)}
    seen = [export_inputs(model, build(ExportOptions, options))]
    assert seen == [export_inputs(model, build(ExportOptions, options))]
    for change in (
        lambda: module[0].weight.data.add_(1),
        lambda: module[1].running_mean.add_(1),
        lambda: setattr(module[2], "negative_slope", 0.2),
        lambda: options["example_inputs"].add_(1),
        lambda: options.update(blocks=["0"]),
        (tmp_path / "photo.jpg").touch,
    ):
        change()
        seen.append(export_inputs(model, build(ExportOptions, options)))
    assert len(set(seen) - {None}) == len(seen)


@pytest.mark.slow
def test_run_reports_a_failure_and_then_does_only_what_is_missing(tmp_path, monkeypatch):
    model, out = tmp_path / "net.onnx", tmp_path / "out"
    manifest = out / "bundles/net.host/manifest.json"

    def run(**options):
        markdown = quick.run(model, out, formats=["onnx"], **options)
        return markdown, manifest.stat().st_mtime_ns

    write_onnx(model, [make_node("Relu", ["x"], ["y"])], {"x": IMAGE}, {"y": IMAGE})
    with monkeypatch.context() as patch, pytest.raises(edgemeter.EdgemeterError, match="failed"):
        patch.setenv("EDGEMETER_CACHE", str(tmp_path / "cache"))
        patch.setenv("EDGEMETER_CACHE_MB", "0")
        run()
    assert "past the cache's limit" in (out / "report.md").read_text()
    exported = manifest.stat().st_mtime_ns
    second = run()
    assert ("Failed" in second[0], second[1]) == (False, exported)
    assert run() == second
    refreshed = run(fresh=True)[1]
    assert refreshed != exported
    write_onnx(model, [make_node("Tanh", ["x"], ["y"])], {"x": IMAGE}, {"y": IMAGE})
    assert run()[1] != refreshed
