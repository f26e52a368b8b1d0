"""Promise 1: a program written against release 1 keeps working."""

import csv
import io
import json
import re
from pathlib import Path

import pytest

import edgemeter
from edgemeter.cli.commands import app
from tests.release1 import interface

FILES = Path(__file__).with_name("files")
RELEASED = json.loads((FILES / "interface.json").read_text())


@pytest.mark.parametrize("name", RELEASED["functions"])
def test_a_function_keeps_its_keywords_positions_and_defaults(name):
    released, now = RELEASED["functions"][name], interface.functions()[name]
    assert {key: now.get(key) for key in released} == released
    assert all(now[key]["default"] != "required" for key in now.keys() - released.keys())


def test_run_still_takes_every_option_of_export_model():
    options = {
        k: x for k, x in RELEASED["functions"]["export_model"].items() if x["position"] is None
    }
    del options["target"]  # which run chooses for each device
    assert options.items() <= interface.functions()["run"].items()


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_keeps_its_arguments_and_flags(name):
    released, now = RELEASED["commands"][name], interface.commands(app)[name]
    assert {key: now.get(key) for key in released} == released
    assert not any(now[key][0] for key in now.keys() - released.keys()), "a new one is required"


def test_the_manual_names_every_keyword():
    page = (Path(__file__).parents[2] / "docs/python-api.md").read_text()
    keywords = {key for each in interface.functions().values() for key in each} - {"self"}
    assert {key for key in keywords if not re.search(rf"\b{key}\b", page)} == set()


def test_the_csv_keeps_its_columns_in_order_and_its_values(tmp_path):
    released = list(csv.reader((FILES / "report.csv").open(newline="")))
    now = csv.reader(io.StringIO(edgemeter.report(FILES / "results", tmp_path / "report.csv")))
    assert [row[: len(released[0])] for row in now] == released


def test_the_json_report_keeps_its_fields(tmp_path):
    released = json.loads((FILES / "report.json").read_text())
    now = json.loads(edgemeter.report(FILES / "results", tmp_path / "report.json"))
    for key in ("format_version", "answer", "measurements", "devices"):
        assert interface.holds(now[key], released[key]), key
