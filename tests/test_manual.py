"""Promise 1 covers what the manual shows: its names must exist, and its commands must parse.

tests/test_readme.py runs the README's commands, and tests/workflows the Python examples.
"""

import inspect
import pkgutil
import re
import shlex
from pathlib import Path

import pytest
import typer

import edgemeter
from edgemeter.cli.commands import app
from edgemeter.export.infer.command import infer_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
FLAGS = {flag for command in COMMANDS.values() for option in command.params for flag in option.opts}
FLAGS |= {flag for action in infer_parser()._actions for flag in action.option_strings}
FUNCTIONS = filter(inspect.isfunction, (getattr(edgemeter, name) for name in edgemeter.__all__))
KEYWORDS = {keyword for call in FUNCTIONS for keyword in inspect.signature(call).parameters}
by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def commands_on(page):
    """The words of each `edgemeter ...` line in the page's shell examples."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    lines = [line for block in blocks for line in block.replace("\\\n", " ").splitlines()]
    return [shlex.split(line, True)[1:] for line in lines if line.startswith("edgemeter ")]


@by_page
def test_every_flag_exists(page):
    spans = re.findall(r"`((?:edgemeter |--)[^`]*)`", prose(page))
    assert {flag for span in spans for flag in re.findall(r"--[\w-]+", span)} <= FLAGS


@by_page
def test_every_python_name_exists(page):
    for name in re.findall(r"(?<![\w/.`-])`?(edgemeter(?:\.[A-Za-z_]+)+)", page.read_text("utf-8")):
        if name != "edgemeter.task":  # the key of a model file's metadata
            assert pkgutil.resolve_name(name)


@by_page
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", line.lower()).replace(" ", "-") for line in headings]
            assert anchor in anchors, f"{file}#{anchor}"


@pytest.mark.parametrize(
    "words", [words for page in PAGES for words in commands_on(page)], ids=" ".join
)
def test_every_command_parses(words):
    name, *arguments = words
    assert COMMANDS[name].make_context(name, arguments).info_name == name


def test_the_api_page_has_every_keyword_and_no_other():
    page = prose(ROOT / "docs/python-api.md")
    assert {keyword for keyword in KEYWORDS if not re.search(rf"\b{keyword}\b", page)} == set()
    groups = re.findall(r"^\| \[.*?\) \| (.*)", page, re.MULTILINE)
    assert groups
    assert {name for group in groups for name in re.findall(r"`(\w+)`", group)} <= KEYWORDS


def test_the_manual_has_every_flag():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert {flag for flag in FLAGS if flag.startswith("--") and flag not in text} <= {
        "--output",
        "--help",
    }
