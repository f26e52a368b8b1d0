import math

import pytest
import torch

from edgemeter.tasks.depth.loss import depth_loss, depth_loss_terms, sobel, ssim


def flat(value, side=12):
    return torch.full((1, 1, side, side), float(value), dtype=torch.float64)


def test_a_perfect_prediction_costs_nothing():
    truth = flat(100) + torch.arange(12) * 7
    assert depth_loss(truth, truth).item() == pytest.approx(0, abs=1e-9)


def test_sobel_of_a_ramp():
    slopes = sobel(flat(0) + 3 * torch.arange(12))[0, :, 1:-1, 1:-1]
    assert slopes[0].unique().tolist() == [3 * 2 * (1 + 2 + 1)]
    assert slopes[1].unique().tolist() == [0]


def test_each_term_on_two_flat_maps():
    terms = depth_loss_terms(flat(2), flat(1))
    # Only the zero border has slopes. Along x: 4 a cm on 20 pixels and 3 on the 4 corners.
    edge, corner = 33 / math.sqrt(17 * 65), 37 / math.sqrt(19 * 73)
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(
        {
            "depth": 1,
            "gradients": (4 * 20 + 3 * 4) / 144,
            "normals": 100 * (40 * (1 - edge) + 4 * (1 - corner)) / 144,
            "structure": 100 * (1 - (2 * 2 * 1 + 100) / (4 + 1 + 100)),
        }
    )


def test_ssim_of_one_raised_pixel():
    raised = flat(300, 11)
    raised[..., 5, 5] += 200
    centre = 1 / sum(math.exp(-(at**2) / 4.5) for at in range(-5, 6)) ** 2
    mean, variance = 300 + 200 * centre, 200**2 * centre * (1 - centre)
    expected = (2 * mean * 300 + 100) / (mean**2 + 300**2 + 100) * 900 / (variance + 900)
    assert ssim(raised, flat(300, 11)).item() == pytest.approx(expected)


def test_a_hole_teaches_nothing():
    truth, predicted = flat(200), flat(150).requires_grad_()
    truth[..., 4:6, 4:6] = 0
    depth_loss(predicted, truth).backward()
    assert torch.equal(predicted.grad == 0, truth == 0)
