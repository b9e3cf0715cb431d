"""Properties of the data engine's samples."""

from dataclasses import fields, replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from stableintrinsic.models.checkpoint import read_compact
from stableintrinsic.models.features import prepare
from stableintrinsic.models.interface import Geometry, Views
from stableintrinsic.training.batches import Data, Sources
from stableintrinsic.training.dice import Dice
from stableintrinsic.training.fitting import fitted_views
from stableintrinsic.training.painting import Spots
from stableintrinsic.training.recipe import RECIPES
from stableintrinsic.training.samples import Truth
from stableintrinsic.training.scenes import Mix
from stableintrinsic.training.supply import Pool, Variations
from stableintrinsic.training.validation import CLEAN


@pytest.fixture(scope="module")
def data():
    return Data(replace(RECIPES["smoke"], shapes=3), Sources(), torch.device("cpu"))


def sample(data, seed, **shares):
    """One object's samples, and the colours and truth of its masked pixels."""
    found = data.samples([data.pool.at(0)[seed % 3]], replace(CLEAN, **shares), np.random.default_rng(seed))
    on = found.scene.mask.flatten(1)
    return found, found.scene.colour[on], Truth.unpack(found.truth[on])


def test_samples_of_any_mix_are_seeded_and_in_range(data):
    model, mix = read_compact(), Mix(**{field.name: 0.4 for field in fields(Mix)})
    for seed in range(12):
        batch, again = (
            data.batch(data.pool.at(0), mix, model, np.random.default_rng(seed)) for _ in range(2)
        )
        assert torch.equal(batch.inputs.images, again.inputs.images)
        assert all(
            part.isfinite().all() for part in [*vars(batch.inputs).values(), *vars(batch.truth).values()]
        )
        for values in (batch.colour, batch.truth.albedo, batch.truth.roughness, batch.truth.metallic):
            assert values.min() >= 0 and values.max() <= 1.0001


@pytest.mark.parametrize("fault", ["flash", "relit", "painted_light", "uneven", "jpeg", "background"])
def test_the_truth_explains_the_colours_whatever_the_fault(data, fault):
    errors = []
    for seed in range(8):
        _, colour, truth = sample(data, seed, **{fault: 1, "baked": fault == "painted_light"})
        diffuse = truth.albedo * truth.irradiance
        matte = (truth.metallic[:, 0] == 0) & (diffuse.amin(1) > 0.05) & (diffuse.amax(1) < 0.9)
        errors.append((colour / diffuse)[matte].mean(1).log().abs())
    assert torch.cat(errors).median() < 0.25


def test_a_flash_lights_what_faces_the_camera(data):
    def follows_the_eye(seed, flash):
        truth = sample(data, seed, flash=flash)[2]
        return np.corrcoef(truth.normal[:, 2], truth.irradiance.mean(1))[0, 1]

    assert np.mean([follows_the_eye(seed, 1) - follows_the_eye(seed, 0) for seed in range(8)]) > 0.3


def test_dirt_gathers_in_hollows_and_on_top(data):
    count, dice = 200, Dice(np.random.default_rng(0), 200, torch.device("cpu"))
    normal = torch.tensor([[1.0, 0, 0], [1, 0, 0], [0, 0, 1]]).expand(count, -1, -1)
    visible = (torch.arange(64) < torch.tensor([[32], [12], [32]])).expand(count, -1, -1)
    spots, white = SimpleNamespace(position=normal * 0, normal=normal), torch.ones(count, 3, 5)
    soiled = data.painter.soiled(white, spots, visible, np.arange(count) > 0, dice)
    wall, hollow, top = (1 - soiled[..., 0]).mean(0)
    assert min(hollow, top) > wall + 0.05 and soiled[0].equal(white[0])


def test_plain_coats_are_as_rough_as_artists_make_them(data):
    """The quartiles are by area, of the flawless paint and the metal on 257 artist-made objects."""
    count, dice = 9000, Dice(np.random.default_rng(0), 9000, torch.device("cpu"))
    up, none = torch.tensor([0.0, 0, 1]).expand(count, 1, 3), torch.zeros(count, 1, 6)
    spots = Spots(up, up, none, none[..., :2], none[..., :1].int() - 1, none[..., :1])
    material = data.painter.paint(spots, np.zeros(count, bool), dice)[0][:, 0]
    for metallic, artists in (0, [0.25, 0.37, 0.56]), (1, [0.23, 0.31, 0.44]):
        roughness = material[material[:, 4] == metallic, 3]
        assert np.quantile(roughness, [0.25, 0.5, 0.75]) == pytest.approx(artists, abs=0.05)


def test_one_view_and_backgrounds_arrive_as_single_photos_do(data):
    assert len(sample(data, 0, one_view=1)[0].scene.mask[0]) == 1
    among_others = sample(data, 0, one_view=0.999)[0].scene.mask[0]  # a mixed batch repeats the view
    assert torch.equal(*among_others) and not torch.equal(*sample(data, 0)[0].scene.mask[0])
    found = sample(data, 0, background=1)[0]
    assert not found.meshed[0] and found.scene.mask[0, :, 16].all() | found.scene.mask[0, :, :, 16].all()


def test_other_views_agree_on_an_unlit_object_and_not_on_a_relit_one(data):
    many = Data(replace(data.recipe, views=8, staged_views=8, view_px=64, shapes=1), Sources(), data.device)

    def against_others(**shares):
        mix = replace(CLEAN, refitted=0, tumbled=0.5, **shares)
        images = many.batch(many.pool.at(0) * 3, mix, None, np.random.default_rng(0)).inputs.images
        seen = images[..., -1] > 0
        assert seen.sum() > 0.2 * images[..., 0].sum()
        return images[seen][:, -4].abs().median()

    assert against_others(unlit=1) < 0.2 * against_others(relit=1)


def test_a_batch_is_given_what_one_object_is_in_use(data):
    samples = data.samples(data.pool.at(0), CLEAN, rng := np.random.default_rng(0))
    batch = fitted_views(samples, None, replace(CLEAN, refitted=0), Dice(rng, 3, data.device))
    on = batch.mask[1].flatten()
    geometry = Geometry(**{key: values[1] for key, values in vars(batch.geometry).items()})
    alone = Views(batch.mask[1], batch.colour[1, on], geometry.changed(lambda values: values[on]))
    together, single = prepare(batch, on.nonzero().T.expand(3, -1)), prepare(alone, torch.arange(on.sum()))
    for key, values in vars(single).items():
        assert torch.allclose(getattr(together, key)[1], values[0], atol=1e-4)


def test_the_pool_of_a_resumed_run_is_that_of_an_unbroken_one(data):
    variations = Variations(replace(data.recipe, restaged=0.5, pool=4, view_px=16, staged_views=1), None, [])
    whole, resumed = Pool(variations, data.device, 0), Pool(variations, data.device, 6)
    first = whole.at(0)
    assert len(whole.at(6)) == 4 and not any(shots is first[0] for shots in whole.at(6))
    assert all(torch.equal(a.rows, b.rows) for a, b in zip(whole.at(6), resumed.at(6), strict=True))
