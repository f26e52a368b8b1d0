"""infer.py on folders and streams, and `Model` in a user's program."""

import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from PIL import Image

import edgemeter
from tests.standins.programs import infer_command, standin_program
from tests.tasks.boxes import INPUT, OBJECTS, SquareFinder, photo_of
from tests.workflows.test_infer_script import PLAIN, reds

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("infer sources")]
NAMES = [["red box", "blue box"], ["blue box"], [], ["red box"]]  # in each of OBJECTS


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    options = {"task": "detection", "target": "onnxruntime-1.10", "input_shapes": [INPUT]}
    folder = tmp_path_factory.mktemp("bundle")
    return edgemeter.export_model(SquareFinder(), folder, **options).folder / "infer.py"


@pytest.fixture(scope="module")
def ffmpeg():
    return standin_program("ffmpeg", "ffmpeg")


@pytest.fixture(scope="module")
def video(ffmpeg, tmp_path_factory):
    """The photos of OBJECTS over and over, at uneven times. Its name looks like a URL."""
    path = tmp_path_factory.mktemp("video") / "a:b.mkv"
    frames = np.stack([photo_of(shown) for shown in OBJECTS] * 100)
    command = [ffmpeg, "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "64x32", "-i", "-"]
    command += ["-vf", "setpts=N+floor(N/7)*3", "-vsync", "vfr", "-c:v", "png", f"file:{path}"]
    subprocess.run(command, input=frames.tobytes(), capture_output=True, check=True)
    return path


@pytest.fixture(params=["ffmpeg", "OpenCV"])
def with_video(request, script, ffmpeg, tx1_python, monkeypatch):
    """A command for infer.py where only one of the two is installed."""
    monkeypatch.setenv("PATH", str(ffmpeg.parent) if request.param == "ffmpeg" else "")
    is_old = request.param == "ffmpeg"
    return infer_command(tx1_python, "3.6", script) if is_old else [sys.executable, script]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def confident(line):
    found = json.loads(line)["detections"]
    return sorted((x["name"] for x in found if x["score"] > 0.3), reverse=True)


def test_a_folder_is_finished_past_a_bad_photo_and_can_be_done_twice(script, tmp_path):
    (tmp_path / "deep").mkdir()
    for name, shown in zip(["a.png", "b.BMP", "c é.png", "deep/a.png"], OBJECTS, strict=True):
        Image.fromarray(photo_of(shown)).save(tmp_path / name)
    for name in ("bad.jpg", "notes.txt", "._a.png"):
        (tmp_path / name).write_text("no photo")
    for _ in range(2):
        ended = run(sys.executable, script, ".", "--json", "-o", "seen", cwd=tmp_path)
        assert ended.returncode == 1
        assert ended.stderr.count("Error") == ended.stderr.count("bad.jpg") == 1
        lines = ended.stdout.splitlines()
        assert list(map(confident, lines)) == NAMES
    first = json.loads(lines[0])
    assert (first["source"], first["width"], first["height"]) == ("./a.png", 64, 32)
    assert [8, 8, 16, 16] in [found["box"] for found in first["detections"]]
    assert len(first["detections"]) > 2  # the weak ones, which mAP counts
    written = {str(x.relative_to(tmp_path / "seen")) for x in (tmp_path / "seen").rglob("*.png")}
    assert written == {"a.png", "b.BMP.png", "c é.png", "deep/a.png"}

    ended = run(sys.executable, script, tmp_path / "a.png", "--json", "--conf", "0.5")
    assert len(json.loads(ended.stdout)["detections"]) == 2


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("in -o in", 2, "its own input"),
        ("in/a.png -o in/a.png", 2, "its own input"),
        ("in -o .", 1, "would be replaced"),
        ("in -o in/in", 1, "would be replaced"),
        ("in -o one.png", 2, "Give -o a folder"),
        ("in --conf 30", 2, "from 0 to 1"),
        ("99", 1, "There is no camera /dev/video99"),
        ("in/clip.mp4", 1, "Install OpenCV or ffmpeg"),
    ],
)
def test_what_cannot_be_done_is_said(script, tx1_python, tmp_path, words, status, message):
    (tmp_path / "in/in").mkdir(parents=True)
    Image.new("RGB", (8, 8)).save(tmp_path / "in/a.png")
    shutil.copy(tmp_path / "in/a.png", tmp_path / "in/in/a.png")
    (tmp_path / "in/clip.mp4").touch()
    before = (tmp_path / "in/a.png").stat().st_mtime_ns
    command = infer_command(tx1_python, "3.6", script, *words.split())
    ended = run(*command, cwd=tmp_path, env={"PATH": ""})
    assert (ended.returncode, message in ended.stderr) == (status, True), ended.stderr
    assert (tmp_path / "in/a.png").stat().st_mtime_ns == before


def test_a_video_gives_a_line_for_each_frame_and_a_video(with_video, video, tmp_path):
    ended = run(*with_video, video.name, "--json", "-o", tmp_path / "o.mp4", cwd=video.parent)
    lines = ended.stdout.splitlines()
    assert list(map(confident, lines)) == NAMES * 100, ended.stderr
    assert json.loads(lines[-1])["frame"] == 399
    assert "400 frames, at" in ended.stderr
    assert len(run(*with_video, tmp_path / "o.mp4", "--json").stdout.splitlines()) == 400

    with (tmp_path / "mixed.mjpeg").open("wb") as file:  # ffmpeg starts anew at each change
        for index in range(10):
            Image.new("RGB", (64, 32 + index // 2 * 16)).save(file, "JPEG", subsampling=index % 3)
    assert len(run(*with_video, file.name, "--json").stdout.splitlines()) == 10

    (tmp_path / "empty.mp4").write_text("no video")
    ended = run(*with_video, tmp_path / "empty.mp4")
    assert (ended.returncode, "Check that it is a whole video" in ended.stderr) == (1, True)


def test_ctrl_c_ends_a_network_camera_with_whole_lines_and_a_video_that_plays(
    with_video, video, tmp_path
):
    shutil.copy(video, tmp_path / "live.mkv")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://me:secret@127.0.0.1:{server.server_port}/live.mkv"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    command = [*with_video, address, "--json", "-o", tmp_path / "o.mp4"]
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        first = process.stdout.readline()  # the pipe holds too few lines for it to finish
        os.killpg(process.pid, signal.SIGINT)
        rest, told = process.communicate()
    server.shutdown()
    lines = [json.loads(line) for line in (first + rest).splitlines()]
    assert (process.returncode, b"Traceback" in told, len(lines) < 400) == (0, False, True), told
    assert b"secret" not in first + told
    assert len(run(*with_video, tmp_path / "o.mp4", "--json").stdout.splitlines()) == len(lines)


def test_two_bundles_in_one_program_take_paths_images_and_arrays(script, tmp_path):
    options = {"task": "depth", "output_unit": "m", "target": "ncnn", "input_shapes": [INPUT]}
    other = edgemeter.export_model(reds(1), tmp_path / "b", **options, **PLAIN).folder
    opened = runpy.run_path(str(script))["Model"]
    boxes, depth = opened(conf=0.3), opened(other)
    photo = photo_of(OBJECTS[0])
    Image.fromarray(photo).save(path := tmp_path / "a.png")
    first = depth(photo)
    for given in (path, str(path), Image.open(path).convert("RGBA"), photo[::-1][::-1]):
        assert sorted(boxes.names[index] for index in boxes(given).classes) == sorted(NAMES[0])
        np.testing.assert_array_equal(depth(given), first)
    depth(photo * 0)
    assert first.max() == 1  # a later frame leaves an answer as it was

    inputs = np.zeros(INPUT, np.float32)
    for model in (boxes, depth):
        for wrong in (photo / 255, photo[..., 0], photo.transpose(2, 0, 1), None):
            with pytest.raises(ValueError, match="uint8 RGB"):
                model(wrong)
        for wrongs in ([inputs[0]], [inputs.astype(np.uint8)], [inputs, inputs], []):
            with pytest.raises(ValueError, match=r"takes float32 \(1, 3, 64, 64\)"):
                model.outputs(*wrongs)
    with pytest.raises(FileNotFoundError, match="Copy the bundle"):
        opened(tmp_path)
