import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from edgemeter.errors import UsageError
from edgemeter.reports.analysis.loading import arrange
from edgemeter.reports.render.markdown import to_markdown
from tests.reports.made_up import read_tables, result

TABLE_1 = "Table 1: error, accuracy and total time"
TIMES_ONLY = "Table 1: total time"


def tables(*results, baseline=None):
    return read_tables(to_markdown(arrange(results), baseline))


def member(family, size, total_ms, **fields):
    return result(f"{family}-{size}".lower(), total_ms, family=family, size=size, **fields)


def test_table_1_has_a_row_a_model_and_a_time_a_device():
    best = {"name": "best", "family": "METER", "size": "XXS", "rmse_cm": 52.391}
    report = tables(result(**best), result(total_ms=200, device="tx1", **best))
    assert report[TABLE_1] == [
        {
            "Model": "best (METER XXS)",
            "Runtime": "onnxruntime fp32",
            "RMSE [cm]": "52.39",
            "δ1": "0.800",
            "T local [ms]": "10.0 (9.0–11.0)",
            "T tx1 [ms]": "200 (180–220)",
        }
    ]


def test_a_device_that_scores_differently_gets_its_own_row():
    rows = tables(result(rmse_cm=50), result(rmse_cm=60, device="tx1"))[TABLE_1]
    assert [(row["RMSE [cm]"], row["T tx1 [ms]"]) for row in rows] == [
        ("50.00", "–"),
        ("60.00", "10.0 (9.0–11.0)"),
    ]


def test_untrained_weights_get_no_accuracy():
    [row] = tables(result(trained=False, rmse_cm=300))[TIMES_ONLY]
    assert row["Model"] == "net (untrained)"
    assert "RMSE [cm]" not in row


def test_table_2_names_its_method_and_the_empty_call():
    results = result(runtime="torch", total_ms=30), result(), result(total_ms=200, device="tx1")
    rows = tables(*results)["Table 2: time in each block"]
    assert [(row["local T2"], row["local Empty"], row["tx1 T2"]) for row in rows] == [
        ("0.500 ±10%", "0.00400", "10.0 ±10%"),
        ("1.50 ±10%", "0.00400", "–"),
    ]
    assert "Forward hooks (torch)" in to_markdown(results)


def test_files_are_compared_with_pytorch():
    [row] = tables(result(), result(runtime="torch", total_ms=25))["Exported files against PyTorch"]
    assert (row["Error, total"], row["Speed-up"]) == ("2.0e-07", "2.50× (2.17–2.88)")


def test_a_familys_change_is_the_mean_of_its_sizes_changes():
    report = tables(
        member("METER", "S", 100, rmse_cm=40),
        member("METER", "XS", 10, rmse_cm=50),
        member("Meta-METER", "S", 90, rmse_cm=42),
        member("Meta-METER", "XS", 5, rmse_cm=50.5),
        member("Meta-METER", "XXS", 1, rmse_cm=70),
    )
    [time] = report["Change in time against METER"]
    [accuracy] = report["Change in accuracy against METER"]
    change = "−30.0% (−39.3 to −19.3)"
    assert (time["Model"], time["Total"], time["T1"]) == ("Meta-METER (S, XS)", change, change)
    assert (accuracy["RMSE"], accuracy["δ1"]) == ("+3.0%", "+0.0%")


def test_scores_on_other_frames_are_labelled_and_not_compared():
    report = tables(result("a", rmse_cm=50), result("b", rmse_cm=40, frames=8))
    assert [row["Data"] for row in report[TABLE_1]] == [
        "nyu/test, 654 frames",
        "nyu/test, 8 frames",
    ]
    assert "Change in time against a" in report
    assert "Change in accuracy against a" not in report


def test_two_checkpoints_of_one_architecture_are_compared_by_name():
    twins = [result(name, ms, family="METER", size="S") for name, ms in [("a", 10), ("b", 12)]]
    rows = tables(*twins, member("Meta-METER", "S", 5))["Change in time against a"]
    assert [row["Total"].split()[0] for row in rows] == ["+20.0%", "−50.0%"]


@pytest.mark.parametrize(
    ("baseline", "title"),
    [("best", "best"), ("BEST", "best"), ("meta-meter-s", "best"), ("meta-meter", "Meta-METER")],
)
def test_the_baseline_is_a_name_an_architecture_or_a_family(baseline, title):
    results = member("METER", "S", 10), result("best", 5, family="Meta-METER", size="S")
    [row] = tables(*results, baseline=baseline)[f"Change in time against {title}"]
    assert row["Total"] == "+100.0% (+73.5 to +130.5)"


def test_an_unknown_baseline_lists_the_choices():
    with pytest.raises(UsageError, match="Choose from: a, b"):
        tables(result("a"), result("b"), baseline="c")


def test_the_conditions_are_stated():
    conditions = to_markdown([result(rmse_cm=50)]).partition("## Conditions")[2]
    for fact in (
        "Example CPU",
        "pinned to core 1",
        "Python 3.6.9, onnxruntime 1.10.0",
        "18 for each time, in 6 rounds",
        "nyu/test, 654 frames",
        "edgemeter run net",
    ):
        assert fact in conditions


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("ab1_*`|\\[]()<>&;#~!$-:\n", min_size=1, max_size=12).filter(str.strip))
@example("![a](b) <b>c</b> &amp; __init__")
@example("```")
def test_names_stay_text(name):
    mine = result(name, device=name, cpu=name, command=name)
    report = tables(mine, result("z", device=name, cpu=name), baseline=name)
    shown = name.replace("\n", " ")
    assert shown.strip() in [row["Model"] for row in report[TIMES_ONLY]]
    assert f"Change in time against {shown}".strip() in report
