import json
import os
import shutil

import pytest

import edgemeter
from edgemeter.models.loading import load_model
from edgemeter.models.trained import read_metadata
from edgemeter.search.scoring import CandidateScorer
from tests.cli.calls import call
from tests.tasks.frames import write_idx
from tests.training.torchrun import in_two_processes

pytestmark = pytest.mark.slow

SHORT = ["--population", "6", "--generations", "4"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_idx(write_idx(tmp_path_factory.mktemp("idx"), "train", 400), "t10k", 30)


@pytest.fixture(scope="module")
def searched(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    options = {"epochs": 2, "batch_size": 16, "population": 6, "generations": 4}
    edgemeter.search_models("vit-small", data, folder, **options)
    return folder


def again(data, searched):
    return [
        "search",
        "vit-small",
        "--data",
        data,
        "--supernet",
        searched / "supernet/best.safetensors",
    ]


def ledger(folder):
    return json.loads((folder / "search.json").read_text())


def test_the_winner_scores_what_the_search_says_and_train_accepts_it(data, searched, tmp_path):
    metadata = read_metadata(searched / "winner.safetensors")
    assert metadata.validation["top1"] == max(ledger(searched)["scores"].values()) > 0.5
    assert {"accuracy.png", "genes.png", "report.md"} <= set(os.listdir(searched))
    # A rate that changes nothing shows the stand-alone model's score on the same frames.
    still = {"epochs": 1, "learning_rate": 1e-12, "recipe": "small-images"}
    kept = edgemeter.train(searched / "winner.safetensors", data, tmp_path / "a", **still)
    assert read_metadata(kept).validation["top1"] == metadata.validation["top1"]
    anew = edgemeter.train(searched / "winner.json", data, tmp_path / "b", epochs=1, batch_size=64)
    assert load_model(anew).architecture.config == load_model(kept).architecture.config


def test_run_accepts_the_winner(data, searched, tmp_path, capsys):
    words = ["--data", data, "--runtime", "tflite,torch", "-o", tmp_path]
    outcome = call(capsys, "run", searched / "winner.safetensors", *words)
    assert outcome.status == 0, outcome.err
    assert all(text in outcome.out for text in ("ASB-ViT variant", "Top-1", "T4"))


def test_an_interrupted_search_resumes_and_scores_nothing_twice(
    data, searched, tmp_path, capsys, monkeypatch
):
    scored, top1 = [], CandidateScorer._top1

    def counted(scorer, genome):
        scored.append(genome)
        if len(scored) == 16:
            raise KeyboardInterrupt
        return top1(scorer, genome)

    monkeypatch.setattr(CandidateScorer, "_top1", counted)
    words = [*again(data, searched), *SHORT, "-o", tmp_path]
    assert [call(capsys, *words).status for _ in range(2)] == [130, 0]
    assert len(scored) - 1 == len(set(scored)) == 30
    assert ledger(tmp_path) == ledger(searched)
    assert (tmp_path / "winner.json").read_text() == (searched / "winner.json").read_text()


def test_scores_on_other_frames_are_not_reused(data, searched, tmp_path, capsys):
    shutil.copy(searched / "search.json", tmp_path)
    call(capsys, *again(data, searched), *SHORT, "--score-frames", 1, "-o", tmp_path)
    assert set(ledger(tmp_path)["scores"].values()) <= {0, 1}


@pytest.mark.exhaustive
def test_two_processes_find_what_one_finds(data, searched, tmp_path):
    in_two_processes(*again(data, searched), *SHORT, "-o", tmp_path)
    assert ledger(tmp_path) == ledger(searched)
    assert (tmp_path / "report.md").read_text() == (searched / "report.md").read_text()


def test_the_pyramid_is_searched_too(data, tmp_path, capsys):
    words = ["--epochs", 1, "--population", 2, "--generations", 1, "--max-parameters", "70k"]
    assert call(capsys, "search", "lvt-small", "--data", data, *words, "-o", tmp_path).status == 0
    winner = load_model(tmp_path / "winner.safetensors")
    assert sum(parameter.numel() for parameter in winner.module.parameters()) <= 70_000


def test_a_search_on_a_board(data, searched, tmp_path, capsys, sshd, tx1_python):
    board = ["--device", sshd.alias, "--ssh-config", sshd.config, "--python", tx1_python]
    words = [*again(data, searched), *SHORT, *board, "--samples", 6, "-o", tmp_path]
    outcome = call(capsys, *words, "--max-latency", 1000, finalists=1, front_points=1)
    assert outcome.status == 0, outcome.err
    ((setting, times),) = ledger(tmp_path)["times"].items()
    assert "onnxruntime 1.10" in setting
    assert "On 2 candidates that it was not fitted to" in outcome.out
    row = next(line for line in outcome.out.splitlines() if line.startswith("| winner"))
    assert any(f"| {timing['median_ms']:.3g} (" in row for timing in times.values())
    assert (tmp_path / "front.png").is_file()

    impossible = call(capsys, *words, "--max-latency", 1e-6)
    assert (impossible.status, "No candidate met 1e-06 ms" in impossible.err) == (1, True)
    assert ledger(tmp_path)["times"][setting] == times


@pytest.mark.exhaustive
def test_a_search_on_an_emulated_board(data, searched, tmp_path, capsys, emulation):
    board = ["--device", "emulated:coral", "--runtime", "ncnn", "--max-latency", 1000]
    words = [*again(data, searched), *SHORT, *board, "--samples", 6, "-o", tmp_path]
    outcome = call(capsys, *words, finalists=1, front_points=1)
    assert outcome.status == 0, outcome.err
    assert "Times are estimated" in outcome.out
    assert "measured" not in outcome.out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["swin"], "Choose from vit, lvt"),
        (["vit-small", "--method", "bayes"], "Choose from adaptive"),
        (["vit-small", "--max-parameters", "1,000"], "0 to 1,000 parameters: the smallest has"),
        (["vit", "--max-parameters", "2,5M"], "2,500,000"),
        (["vit-small", "--max-parameters", "many"], "not a count"),
        (["vit-small", "--max-latency", "0"], "Give milliseconds"),
        (["vit-small", "--runtime", "torch"], "cannot be timed in torch"),
        (["vit-small", "--supernet", "lvt"], "not a supernet"),
    ],
)
def test_slips_are_refused_before_anything_is_written(data, tmp_path, capsys, words, said):
    outcome = call(capsys, "search", *words, "--data", data, "-o", tmp_path / "out")
    assert (outcome.status, said in outcome.err) == (2, True), outcome.err
    assert not (tmp_path / "out").exists()
