import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from edgemeter.tasks.classification.training import ClassObjective
from edgemeter.tasks.dataset import Frame
from edgemeter.tasks.recipe import Augmentations
from edgemeter.training.augmenting import cutmix, random_view

seeds = st.integers(0, 2**32).map(np.random.default_rng)


@settings(max_examples=30)
@given(seeds)
def test_a_photo_and_its_coarser_map_stay_aligned(random):
    truth = np.add.outer(np.arange(24) * 2, np.arange(32) * 5).astype(np.float32)
    photo = np.kron(truth, np.ones((2, 2))).astype(np.uint8)[..., None].repeat(3, 2)
    wanted = Augmentations(crop=1, min_area=0.3, max_stretch=1.3)
    view, part = random_view(Frame(photo, truth), (48, 64), wanted, random)
    corners = np.ix_([0, -1], [0, -1])
    np.testing.assert_allclose(view[..., 0][corners] * 255, part[corners], atol=3)


@settings(max_examples=30)
@given(seeds)
def test_cutmix_tells_the_share_that_it_pasted(random):
    mixed, share = cutmix(np.zeros((9, 13, 3)), np.ones((9, 13, 3)), random)
    assert mixed.mean() == share


@settings(max_examples=120)
@given(seeds)
def test_deits_views_are_photos_in_range(random):
    photo = random.integers(0, 256, (30, 20, 3), np.uint8)
    view, _ = random_view(
        Frame(photo, None), (16, 24), ClassObjective.RECIPES["asb-vit"].augmentations, random
    )
    assert (view.shape, view.dtype) == ((16, 24, 3), np.float32)
    assert 0 <= view.min() <= view.max() <= 1
