"""Resizing against PyTorch's, the colour order, and the white frame."""

import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from edgemeter.errors import EdgemeterError
from edgemeter.models.white_frame import with_own_frame
from edgemeter.tasks.drawn_photos import drawn_photo
from edgemeter.tasks.images import preprocess
from edgemeter.tasks.preprocessing import Preprocessor
from edgemeter.tasks.resizing import resize
from edgemeter.tasks.segmentation.decode import best_classes
from edgemeter.tasks.white_frame import NYU_FRAME, measure_frame, without_frame
from edgemeter.training.data import as_input
from tests.tasks.specs import spec_for

SIDES = st.tuples(st.integers(1, 40), st.integers(1, 40))
IN_TORCH = {
    "linear": ("bilinear", False),
    "cubic": ("bicubic", False),
    "linear-corners": ("bilinear", True),
}
PLAIN = spec_for("depth", unit="m", mean=(0, 0, 0), std=(1, 1, 1), pixel_range=255)
FRAMED = PLAIN.with_preprocessing(white_frame=NYU_FRAME)
SHAPE = (1, 3, 192, 256)


@given(SIDES, SIDES, st.sampled_from(list(IN_TORCH)))
def test_resizing_without_smoothing_is_pytorchs(stored, wanted, interpolation):
    plane = np.random.default_rng(0).random(stored, np.float32)
    mode, corners = IN_TORCH[interpolation]
    expected = nn.functional.interpolate(
        torch.tensor(plane)[None, None], wanted, None, mode, corners
    )
    np.testing.assert_allclose(resize(plane, *wanted, interpolation), expected[0, 0], atol=1e-4)


@given(SIDES, SIDES, st.booleans())
def test_a_bilinear_stretch_is_pillows(stored, wanted, channels_last):
    photo = drawn_photo(stored)
    planes = Preprocessor(PLAIN.preprocessing, wanted, np.float32, channels_last)(photo)[0]
    np.testing.assert_allclose(
        planes, [resize(x, *wanted) for x in photo.transpose(2, 0, 1)], atol=1e-3
    )


@given(
    st.lists(SIDES, min_size=1, max_size=2),
    st.fixed_dictionaries(
        {
            "letterbox": st.sampled_from([None, "centre", "corner"]),
            "interpolation": st.sampled_from(["bilinear", "linear", "cubic"]),
            "white_frame": st.sampled_from([None, NYU_FRAME]),
            "colour_order": st.sampled_from(["rgb", "bgr"]),
        }
    ),
    st.sampled_from([np.float32, np.uint8]),
)
def test_a_frame_keeps_nothing_of_the_one_before(sizes, steps, dtype):
    spec = spec_for("none", padding=(10, 20, 30), **steps)
    reused = Preprocessor(spec.preprocessing, (12, 16), dtype, channels_last=True)
    for seed, size in enumerate([*sizes, sizes[-1], (12, 16)]):
        photo = drawn_photo(size, seed)
        alone = preprocess(photo, spec, (1, 3, 12, 16), dtype)
        np.testing.assert_allclose(reused(photo), alone, atol=1e-4 if dtype == np.float32 else 1)


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_frame_of_twice_the_size_is_resized_as_any_other(channels_last):
    steps = PLAIN.preprocessing.replace(
        interpolation="linear", letterbox="corner", colour_order="bgr"
    )
    photo = drawn_photo((24, 32))
    planes = Preprocessor(steps, (16, 16), np.float32, channels_last)(photo)[0, ::-1, :12]
    np.testing.assert_allclose(
        planes, [resize(x, 12, 16, "linear") for x in photo.transpose(2, 0, 1)]
    )


def test_a_cameras_frames_take_no_new_memory():
    spec = spec_for("none", letterbox="corner", interpolation="linear")
    photo, preprocessor = drawn_photo((480, 640)), Preprocessor(spec.preprocessing, (416, 416), "f")
    preprocessor(photo)
    tracemalloc.start()
    preprocessor(photo)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < photo.size / 4


@given(SIDES, st.tuples(st.integers(1, 9), st.integers(1, 9)))
def test_classes_that_cannot_win_change_no_pixel(size, stored):
    logits = np.random.default_rng(0).normal(size=(5, *stored)).cumsum(1).cumsum(2).astype("f")
    resized = nn.functional.interpolate(torch.tensor(logits)[None], size, mode="bilinear")[
        0
    ].numpy()
    chosen = np.take_along_axis(resized, best_classes(logits, *size)[None], 0)
    np.testing.assert_allclose(chosen[0], resized.max(0), atol=1e-4)


def test_the_mean_is_rgb_in_any_colour_order():
    spec = spec_for("none", mean=(0.1, 0.3, 0.6), std=(0.2, 0.4, 0.8), colour_order="bgr")
    photo = np.full((4, 4, 3), (204, 102, 51), np.uint8)
    assert preprocess(photo, spec, (1, 3, 1, 1)).ravel() == pytest.approx([-0.5, 0.25, 3.5])


def test_training_feeds_what_a_bundle_is_fed():
    spec = FRAMED.with_preprocessing(mean=(10, 20, 30), std=(2, 3, 4), colour_order="bgr")
    photo = drawn_photo(SHAPE[2:])
    inputs = as_input(torch.tensor(photo).permute(2, 0, 1)[None] / 255, spec, nn.Conv2d(3, 1, 1))
    np.testing.assert_allclose(inputs, preprocess(photo, spec, SHAPE), atol=1e-3)


@pytest.mark.parametrize("crop", [None, 0.5])
def test_the_frame_is_painted_after_any_crop(crop):
    planes = preprocess(
        np.zeros((90, 160, 3), np.uint8), FRAMED.with_preprocessing(crop=crop), SHAPE
    )
    assert planes[0, 0, 96, :4] / 254 == pytest.approx([1, 1, 0.64, 0], abs=0.01)
    assert planes[0, 0, :4, 128] / 254 == pytest.approx([1, 1, 0.4, 0], abs=0.01)


def test_a_frame_is_measured_taken_off_and_never_painted_twice():
    photo = np.pad(drawn_photo((470, 626)) // 2, [(6, 4), (6, 8), (0, 0)], constant_values=255)
    assert measure_frame(photo) == pytest.approx((6 / 640, 6 / 480, 8 / 640, 4 / 480))
    assert without_frame(photo).max() < 128
    assert (preprocess(photo, FRAMED, SHAPE) == preprocess(photo, PLAIN, SHAPE)).all()
    on_white = np.pad(photo, [(60, 60), (60, 60), (0, 0)], constant_values=255)
    assert measure_frame(on_white) is None


@pytest.mark.parametrize(
    ("metres", "ratio", "frame"),
    [(2, 1.6, NYU_FRAME), (2, 1, None), (15, 1.6, None), (2, 1.25, "?")],
)
def test_the_weights_tell_whether_they_need_the_frame(metres, ratio, frame):
    def network(photos):
        return torch.where(photos[:, :1, :1, :1] > 250, metres, metres * ratio).float()

    if frame == "?":
        with pytest.raises(EdgemeterError, match="--white-frame nyu or none"):
            with_own_frame("it", network, PLAIN, SHAPE)
    else:
        assert with_own_frame("it", network, PLAIN, SHAPE).preprocessing.white_frame == frame
