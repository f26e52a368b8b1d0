"""The README's commands, run on small stand-ins for the files and boards that they name."""

import re
import shlex
from pathlib import Path

import pytest
import torch
import transformers
import typer
from PIL import Image

from edgemeter.cli.commands import app
from edgemeter.models.registry import ARCHITECTURES
from tests import zoo
from tests.cli.calls import call
from tests.tasks.frames import write_pairs
from tests.weights import seeded_builtin

ROOT = Path(__file__).parents[1]
TOO_LONG = ("shrink", "demo", "train", "search")
EMULATED = "emulated:coral"


def commands_by_block():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    lines = (block.replace("\\\n", " ").splitlines() for block in blocks)
    matches = [
        [shlex.split(x, True)[1:] for x in block if x.startswith("edgemeter ")] for block in lines
    ]
    return [commands for commands in matches if commands]


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save(seeded_builtin(ARCHITECTURES["meta-meter-xxs"]).state_dict(), "best.pt")
    write_pairs(tmp_path / "nyu/test", 2)
    zoo.build("ResNet").save_pretrained("microsoft/resnet-50")  # a folder outranks the hub
    transformers.ConvNextImageProcessor(size={"shortest_edge": 32}).save_pretrained(
        "microsoft/resnet-50"
    )
    Path("synsets.txt").write_text("".join(f"n{index:08}\n" for index in range(10)))
    Path("imagenet/val/n00000003").mkdir(parents=True)
    Image.new("RGB", (300, 260), "teal").save("imagenet/val/n00000003/a.jpg")


@pytest.mark.slow
@pytest.mark.parametrize("commands", commands_by_block(), ids=lambda block: " ".join(block[0][:2]))
def test_commands(commands, users_folder, capsys, sshd, tx1_python):
    board = [sshd.alias, "--ssh-config", sshd.config, "--python", tx1_python]
    for name, *words in commands:
        output = words[words.index("-o") + 1]
        # Other tests run those paths; here, their options must parse.
        if name in TOO_LONG or EMULATED in words:
            parsed = typer.main.get_command(app).commands[name].make_context(name, words)
            assert str(parsed.params["output"]) == output
            continue
        words = [part for word in words for part in (board if word == "nvidia@tx1" else [word])]
        outcome = call(capsys, name, *words)
        assert outcome.status == 0, outcome.err
        assert Path(output).exists()
