"""The README's commands, run on small stand-ins for the files and boards that they name."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
import torch
import transformers
import typer
from PIL import Image

from edgemeter.cli.commands import app
from edgemeter.models.registry import ARCHITECTURES
from edgemeter.tasks.drawn_photos import drawn_photo
from tests import zoo
from tests.cli.calls import call
from tests.models.library_answers import hf_folder
from tests.tasks.frames import write_pairs
from tests.weights import seeded_builtin

ROOT = Path(__file__).parents[1]
TOO_LONG = ("shrink", "demo", "train", "search")
EMULATED = "emulated:coral"
README = (ROOT / "README.md").read_text()
DETECTOR = "facebook/detr-resnet-50"
TINY_YOLOS = transformers.YolosConfig(
    hidden_size=16,
    num_hidden_layers=1,
    num_attention_heads=2,
    intermediate_size=16,
    image_size=[480, 640],
    patch_size=160,
    num_detection_tokens=8,
)


def commands_by_block():
    blocks = re.findall(r"```sh\n(.*?)```", README, re.DOTALL)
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
def test_from_a_name_to_boxes_on_a_video(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    hf_folder(
        Path(DETECTOR),
        transformers.YolosForObjectDetection(TINY_YOLOS),
        transformers.YolosImageProcessor(),
    )
    writer = cv2.VideoWriter("street.mp4", cv2.VideoWriter_fourcc(*"mp4v"), 10, (64, 48))
    for seed in range(3):
        writer.write(drawn_photo((48, 64), seed))
    writer.release()
    block = re.search(rf"(edgemeter export hf:{DETECTOR}.*?)```", README, re.DOTALL)[1]
    (_, *exporting), (_, *inferring) = map(shlex.split, block.splitlines())
    outcome = call(capsys, *exporting)
    assert outcome.status == 0, outcome.err
    subprocess.run([sys.executable, *inferring], check=True, capture_output=True)
    assert cv2.VideoCapture(inferring[-1]).get(cv2.CAP_PROP_FRAME_COUNT) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "commands",
    [block for block in commands_by_block() if DETECTOR not in block[0][1]],
    ids=lambda block: " ".join(block[0][:2]),
)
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
