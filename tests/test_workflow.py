import re
from pathlib import Path

import pytest

import edgemeter
from edgemeter.export.bundle import ModelInfo
from edgemeter.workflow import distinct_names
from tests.reports.made_up import read_tables


@pytest.mark.parametrize(
    ("sources", "names"),
    [
        (["/a/best.pt", "/b/best.pt", "/b/last.pt"], ["a/best", "b/best", "last"]),
        (["/a/best.pt", "/a/best.pth"], ["a/best", "a/best-2"]),
        (["net", "net", "net-2", "net"], ["net", "net-3", "net-2", "net-4"]),
    ],
)
def test_models_get_distinct_names(sources, names):
    assert distinct_names([ModelInfo(name=Path(s).stem, source=s) for s in sources]) == names


def test_the_public_names_exist_and_no_others_appear():
    assert all(callable(getattr(edgemeter, name)) for name in edgemeter.__all__)
    assert not hasattr(edgemeter, "measure")


def test_the_manuals_python_examples_run(capsys, monkeypatch, tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "python-api.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    rows = read_tables(capsys.readouterr().out)["Table 2: time in each block"]
    assert [(row["Model"], row["Method"]) for row in rows] == [
        ("Sequential", "block file"),
        ("Sequential", "forward hooks"),
    ]
    assert "Sequential,local,onnxruntime,fp32,total," in (tmp_path / "report.csv").read_text()
