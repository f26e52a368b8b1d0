import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.models import pretrained
from edgemeter.models.loading import load_model
from edgemeter.models.registry import ARCHITECTURES

NAME = "build_model_best_nyu_xxs"
WEIGHTS = ARCHITECTURES["meter-xxs"].build(seed=3).state_dict()


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """The file on a local server that takes the release's place."""
    (folder := tmp_path / "served").mkdir()
    torch.save(WEIGHTS, folder / NAME)
    blob = subprocess.check_output(["git", "hash-object", "--no-filters", folder / NAME], text=True)
    monkeypatch.setitem(pretrained.BLOB_IDS, "meter-xxs", blob.strip())
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        monkeypatch.setattr(pretrained, "RELEASE", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder / NAME
        server.shutdown()


def test_weights_are_fetched_once_and_again_if_the_cache_is_damaged(served, tmp_path):
    cached = tmp_path / "cache/hub/checkpoints" / NAME
    load_model("meter-xxs", pretrained=True)
    cached.write_bytes(cached.read_bytes()[:100])
    load_model("meter-xxs", pretrained=True)
    served.unlink()
    loaded = load_model("METER-xxs", pretrained=True)
    assert (loaded.info.name, loaded.info.trained) == ("meter-xxs", True)
    torch.testing.assert_close(loaded.module.state_dict(), WEIGHTS, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"other weights", "git blob id is"), (b"<html>Sign in", "web page"), (None, "404")],
)
def test_a_wrong_download_is_not_kept(served, tmp_path, content, message):
    served.write_bytes(content) if content else served.unlink()
    with pytest.raises(EdgemeterError, match=message):
        load_model("meter-xxs", pretrained=True)
    assert not list((tmp_path / "cache/hub/checkpoints").iterdir())


def test_an_architecture_without_released_weights():
    with pytest.raises(UsageError, match="only for meter-xxs, meter-xs, meter-s"):
        load_model("pyra-meter-s", pretrained=True)
