import math

import pytest

from edgemeter.reports.analysis.choices import badness, total_ms
from edgemeter.reports.analysis.loading import arrange
from edgemeter.reports.render.answer import answer_lines
from edgemeter.reports.render.document import compose
from edgemeter.reports.render.markdown import opening, to_markdown
from edgemeter.schemas.bundle import QuantizationLoss
from edgemeter.statistics import pareto_front
from tests.reports.made_up import read_tables, result
from tests.reports.study import study


def test_the_answer_is_the_fastest_file_within_two_percent_of_the_best():
    files = [("best", 40, 50), ("near", 20, 50.9), ("far", 10, 51.1), ("broken", 15, math.nan)]
    results = [result(name, ms, rmse_cm=rmse) for name, ms, rmse in files]
    results += [result("best", 1, rmse_cm=50, runtime="torch"), result(rmse_cm=70, device="tx1")]
    local, tx1 = answer_lines(results)
    assert local.startswith("On local: near in onnxruntime fp32, 20.0 ms (18.0–22.0), RMSE 50.90")
    assert "2.00× (1.74–2.31) as fast as the next, best" in local
    assert "less accurate: far" in local
    assert tx1.startswith("On tx1: no file keeps the accuracy.")


def test_a_higher_top1_is_better_and_a_tie_is_named():
    results = [result(name, ms, rmse_cm=1) for name, ms in [("a", 5), ("b", 10), ("c", 10.1)]]
    for each, top1 in zip(results, (0.6, 0.79, 0.8), strict=True):
        each.accuracy.metrics = {"top1": top1}
    (line,) = answer_lines(results)
    assert line.startswith("On local: b ")
    assert "No difference in time from c " in line


@pytest.mark.parametrize(("loss", "chosen"), [(0.01, "int8"), (0.2, "float")])
def test_without_scores_a_file_must_follow_its_model(loss, chosen):
    quantized, wrong = result("int8", 5), result("wrong", 1)
    quantized.quantization = QuantizationLoss(
        loss=loss, measure="", limit=0.05, frames=8, costly_modules={}
    )
    wrong.timings[0].parity = 0.5
    assert answer_lines([quantized, wrong, result("float")])[0].startswith(f"On local: {chosen} ")


def test_the_pareto_front_has_what_nothing_beats():
    points = [(30, 40), (10, 60), (20, 61), (25, 50), (25, 55)]
    front = pareto_front(
        [result(f"{ms}/{rmse}", ms, rmse_cm=rmse) for ms, rmse in points],
        lambda x: (total_ms(x), badness(x)),
    )
    assert [each.model.name for each in front] == ["10/60", "25/50", "30/40"]


def test_a_large_report_opens_with_one_row_a_model_and_keeps_the_rest():
    results = arrange(study())
    markdown = to_markdown(results)
    totals, blocks = read_tables(opening(compose(results))).values()
    assert len(totals) == len(blocks) == 9
    assert [totals[0][each] for each in ("Model", "RMSE [cm]", "coral File", "tx1 File")] == [
        *("meter-s", "47.00", "tflite int8", "tensorrt fp16")
    ]
    assert float(blocks[0]["coral T1"].split()[0]) == pytest.approx(21, rel=0.04)
    tables = read_tables(markdown)
    assert len(tables["Every runtime: error, accuracy and total time"]) == 54
    size = tables["Size and memory"][0]
    assert list(size.values())[2:] == ["2.13", "558", "2.13", "–", "36.0", "–"]


def test_slow_inferences_and_changes_inside_the_interval():
    noisy = result("b", 10.1)
    noisy.timings[0].rounds_ms = [[10.1] * 19 + [50]] * 6
    tables = read_tables(to_markdown([result("a"), noisy]))
    assert list(tables["Slow inferences"][1].values())[2:] == ["10.1", "–", "6 of 120"]
    assert tables["Change in time against a"][0]["Total"] == "no difference"
