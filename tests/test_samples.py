"""Properties of the data engine's samples."""

from dataclasses import fields, replace

import numpy as np
import pytest
import torch

from stableintrinsic.models.checkpoint import load_model
from stableintrinsic.training.batches import Data, Sources
from stableintrinsic.training.recipe import RECIPES
from stableintrinsic.training.scenes import Mix
from stableintrinsic.training.validation import CLEAN


@pytest.fixture(scope="module")
def data():
    return Data(replace(RECIPES["smoke"], shapes=3), Sources(), torch.device("cpu"))


def sample(data, seed, **shares):
    return data.sample(data.staged[seed % 3], replace(CLEAN, **shares), np.random.default_rng(seed))


def test_samples_of_any_mix_are_seeded_and_in_range(data):
    model, mix = load_model("compact"), Mix(**{field.name: 0.4 for field in fields(Mix)})
    for seed in range(12):
        batch, again = (data.batch(data.staged, mix, model, np.random.default_rng(seed)) for _ in range(2))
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
        views, truth = sample(data, seed, **{fault: 1, "baked": fault == "painted_light"})
        diffuse = truth.albedo * truth.irradiance
        matte = (truth.metallic[:, 0] == 0) & (diffuse.amin(1) > 0.05) & (diffuse.amax(1) < 0.9)
        errors.append((views.colour / diffuse)[matte].mean(1).log().abs())
    assert torch.cat(errors).median() < 0.25


def test_a_flash_lights_what_faces_the_camera(data):
    def follows_the_eye(seed, flash):
        truth = sample(data, seed, flash=flash)[1]
        return np.corrcoef(truth.normal[:, 2], truth.irradiance.mean(1))[0, 1]

    assert np.mean([follows_the_eye(seed, 1) - follows_the_eye(seed, 0) for seed in range(8)]) > 0.3


def test_one_view_and_backgrounds_arrive_as_single_photos_do(data):
    views = sample(data, 0, one_view=1)[0]
    assert torch.equal(views.mask[0], views.mask[1]) and not torch.equal(*sample(data, 0)[0].mask)
    views = sample(data, 0, background=1)[0]
    assert views.geometry is None and views.mask[:, 16].all() | views.mask[:, :, 16].all()
