"""A few drawn pixels must stand for all. The truth is the same sum over every pixel."""

import pytest
import torch

from stableintrinsic.models.pooling import LightRefit, MaterialPooling, drawn


def picky(layer):
    """Makes it trust about one pixel in thirty, as the bundled network does."""
    layer.weight.data = torch.nn.functional.normalize(torch.randn_like(layer.weight)) * 1.9


@pytest.mark.parametrize("seed", range(5))
def test_the_drawn_rows_have_the_weighted_mean_and_its_gradient(seed):
    torch.manual_seed(seed)
    level, log_weight = torch.rand(2, 5000), (torch.randn(2, 3, 5000) * 2).requires_grad_()
    values = (level * 5).sin()[:, None].expand_as(log_weight)
    rows, left = drawn(log_weight, level, 384)
    ours, exact = (left.softmax(2) * values.gather(2, rows)).sum(2), (log_weight.softmax(2) * values).sum(2)
    assert (ours - exact).abs().max() < 0.03
    slopes = [(torch.autograd.grad(mean.sum(), log_weight)[0] * values).sum(2) for mean in (ours, exact)]
    assert torch.allclose(*slopes, rtol=0.1)


@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_pooling_finds_the_trusted_mean_of_each_paint(seed):
    torch.manual_seed(seed)
    pool, features = MaterialPooling(8, 2), torch.randn(1, 20_000, 8)
    picky(pool.confidence)
    pool.embed.weight.zero_()
    pool.log_scale[:] = torch.tensor([1e-3, 8, 8, 1e-3, 1e-3, 1e-3]).log() / 4  # by hue alone
    red = torch.rand(20_000) < 0.2
    log_albedo = red[:, None] * torch.tensor([1.0, 0, -1]) + torch.randn(1, 20_000, 1) * 0.5 - 2
    found = pool(features, log_albedo, torch.zeros_like(log_albedo), 192)[0, ..., :3] + log_albedo[0, :, None]
    for paint in (red, ~red):
        exact = pool.confidence(features[0, paint]).softmax(0).T @ log_albedo[0, paint]
        assert (found[paint] - exact).abs().max() < 0.04


@torch.no_grad()
def test_the_light_refit_of_many_pixels_is_their_weighted_regression():
    torch.manual_seed(0)
    refit, features, basis = LightRefit(8), torch.randn(1, 60_000, 8), torch.randn(1, 60_000, 10)
    picky(refit.trust)
    guess, root = (
        basis[..., :3] + torch.randn(1, 60_000, 3),
        refit.trust(features).softmax(1).sqrt(),
    )
    exact = basis @ torch.linalg.lstsq(basis * root, guess * root).solution
    assert (refit(features, basis, guess) - exact).std() < 0.055
