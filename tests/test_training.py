import json
from dataclasses import replace

import bpy
import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from scenes import ball, new_image, textured, two_tone
from stableintrinsic.cli import main
from stableintrinsic.errors import UserError
from stableintrinsic.models.checkpoint import read_compact, save_model
from stableintrinsic.models.compact import Compact
from stableintrinsic.training import compact_task, feed
from stableintrinsic.training.assets import _blender_uv
from stableintrinsic.training.batches import Data, Sources
from stableintrinsic.training.growth import grown
from stableintrinsic.training.losses import material_losses
from stableintrinsic.training.pack import read_pack
from stableintrinsic.training.recipe import RECIPES
from stableintrinsic.training.recipe_files import read_recipe
from stableintrinsic.training.staging import PATCHES
from stableintrinsic.training.trainer import train
from stableintrinsic.training.validation import CLEAN

TINY = replace(RECIPES["smoke"], steps=4, shapes=2, validation_samples=2)


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path):
    assert train(TINY, tmp_path / "whole", Sources())
    assert not train(TINY, tmp_path / "halves", Sources(), stop_minutes=0)
    assert train(TINY, tmp_path / "halves", Sources())
    whole, halves = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "halves"))
    assert all(torch.allclose(whole[key], halves[key], atol=1e-5) for key in whole)
    assert whole["first.weight"].abs().max() > 1e-4  # it starts at zero


def test_a_run_from_an_earlier_bundled_network_opens_and_resumes(tmp_path):
    assert not train(TINY, tmp_path, Sources(), stop_minutes=0)
    stored, state = json.loads((tmp_path / "config.json").read_text()), torch.load(tmp_path / "state.pt")
    for newer in ("gloss_rounds", "even_roughness"):
        del stored["config"][newer], state["config"][newer]
    (tmp_path / "config.json").write_text(json.dumps(stored | {"version": 2}))
    torch.save(state, tmp_path / "state.pt")
    assert train(replace(TINY, steps=2, start_from="compact"), tmp_path, Sources())
    assert read_compact(tmp_path).config == TINY.model


def test_batches_are_the_same_from_a_worker_or_after_a_stop_and_each_serves_as_often_as_asked(monkeypatch):
    monkeypatch.setattr(feed, "REUSED_AFTER", 1)

    def colours(first, workers):
        recipe, guide = replace(TINY, reuse=2, workers=workers), Compact(TINY.model)
        guide.load_state_dict(weights)
        made = feed.Feed(recipe, Sources(), torch.device("cpu"), guide, first, range(1))
        return [made.at(step, 0).colour for step in range(first, 10)]

    weights = Compact(TINY.model).state_dict()
    whole = colours(0, 0)
    assert all(torch.allclose(a, b, atol=1e-3) for a, b in zip(whole[5:], colours(5, 1), strict=True))
    assert [sum(other is whole[step] for other in whole) for step in (2, 4, 6)] == [2, 2, 2]


def test_a_grown_network_starts_with_the_answers_of_the_small_one():
    torch.manual_seed(0)
    small = Compact(replace(TINY.model, gloss_rounds=1, parts=8, unlit_parts=8))
    for weight in small.parameters():
        weight.data += torch.randn_like(weight) * 0.05
    config = replace(
        small.config, widths=(24, 36, 48, 48), features=40, deep_levels=(1,), fine_attention_layers=1
    )
    data = Data(replace(TINY, shapes=1), Sources(), torch.device("cpu"))
    inputs = data.batch(data.pool.at(0), CLEAN, small, np.random.default_rng(0)).inputs
    before, after = small(inputs), grown(small, config)(inputs)
    assert before.roughness.std() > 0.002
    assert torch.allclose(before.albedo, after.albedo, atol=1e-4)
    assert torch.allclose(before.roughness, after.roughness, atol=1e-4)
    assert torch.allclose(before.unlit_logit, after.unlit_logit, atol=1e-4)
    with pytest.raises(UserError, match="cannot grow"):
        grown(small, replace(small.config, widths=(18, 12, 24, 24)))


@pytest.mark.parametrize("parts", [0, 64])
def test_the_bundled_network_grows_with_or_without_its_unlit_head(parts):
    small = read_compact()
    wider = (*small.config.widths[:-1], 2 * small.config.widths[-1])
    large = grown(small, replace(small.config, widths=wider, unlit_parts=parts))
    data = Data(replace(TINY, shapes=1), Sources(), torch.device("cpu"))
    inputs = data.batch(data.pool.at(0), CLEAN, small, np.random.default_rng(0)).inputs
    before, after = small(inputs), large.eval()(inputs)
    assert torch.allclose(before.albedo, after.albedo, atol=1e-3)
    assert (
        torch.allclose(before.unlit_logit, after.unlit_logit, atol=0.01) if parts else not after.unlit_logit
    )


def test_the_unlit_head_can_learn_alone(tmp_path):
    recipe = replace(TINY, unlit_only=True, model=replace(TINY.model, unlit_parts=8))
    assert train(recipe, tmp_path, Sources())
    torch.manual_seed(recipe.seed)
    read_compact()  # as the trainer does, before it draws its own weights
    before, after = Compact(recipe.model).state_dict(), read_compact(tmp_path).state_dict()
    changed = {name.split(".")[0] for name in before if not before[name].half().equal(after[name].half())}
    assert changed == {"unlit"}
    with pytest.raises(UserError, match="unlit_parts"):
        train(replace(TINY, unlit_only=True), tmp_path / "other", Sources())


def test_training_learns_and_its_folder_works_as_a_model(tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(
        'base = "smoke"\r\nsteps = 90\r\nreport_steps = 30\r\n[mix]\r\nunlit = 1\r\nrefitted = 0\r\n',
        "utf-8-sig",
    )
    run = tmp_path / "run"
    assert main(["train", str(recipe), "-o", str(run)]) == 0
    history = [json.loads(line) for line in (run / "history.jsonl").read_text().splitlines()]
    assert (
        history[-1]["loss_albedo"] < 0.6 * history[0]["loss_albedo"]
    )  # it learns to leave unlit objects alone
    assert "loss_albedo" in (run / "curves.svg").read_text()
    assert main(["estimate", str(run / "preview.png"), "-o", str(tmp_path / "out"), "--model", str(run)]) == 0


def test_a_diverging_run_stops_before_it_saves(tmp_path):
    with pytest.raises(UserError, match="not finite"):
        train(replace(TINY, learning_rate=1e30), tmp_path / "run", Sources())
    assert not (tmp_path / "run").exists()


def test_one_bad_batch_is_dropped_and_the_run_goes_on(tmp_path, monkeypatch):
    factors = iter([1, torch.nan, 1, 1])

    def spoiled(estimate, truth):
        return {"all": sum(material_losses(estimate, truth).values()) * next(factors)}

    monkeypatch.setattr(compact_task, "material_losses", spoiled)
    assert train(TINY, tmp_path, Sources())
    assert all(weight.isfinite().all() for weight in read_compact(tmp_path).parameters())


def test_a_pack_keeps_shape_and_paint_and_feeds_the_gpu_recipe(empty_scene, tmp_path):
    ball(textured(new_image(two_tone([1, 0, 0], [0, 0, 1]))), scale=(3, 3, 6), location=(5, 0, 0))
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "egg.glb"))
    cv2.imwrite(str(tmp_path / "sky.hdr"), np.ones((64, 128, 3), np.float32))
    (tmp_path / "clay").mkdir()
    Image.new("RGB", (8, 8), "tan").save(tmp_path / "clay/albedo.png")
    cv2.imwrite(str(tmp_path / "clay/normal.png"), np.full((8, 8, 3), (65535, 32768, 32768), np.uint16))
    folders = [word for flag in ("--objects", "--skies", "--materials") for word in (flag, str(tmp_path))]
    pack = tmp_path / "pack"
    assert main(["pack", *folders, "-o", str(pack)]) == 0

    (model,) = read_pack(pack).models
    assert torch.allclose(model.vertices.amax(0), torch.tensor([0.5, 0.5, 1]), atol=1e-3)
    data = Data(replace(TINY, shapes=0, hold_out=1000), Sources(pack), torch.device("cpu"))
    seen = {key: values[PATCHES:] for key, values in data.pool.at(0)[0].columns.items()}
    y, albedo = seen["position"][:, 1], data.painter.bank.at(seen["texture"], seen["uv"])[:, :3]
    assert (albedo[y < -0.1, 0] > 0.9).all() and (albedo[y > 0.1, 2] > 0.9).all()  # u < 0.5 on its -Y side
    rehearsal = replace(
        RECIPES["compact-gpu"],
        minutes=0.0,
        steps=1,
        shapes=0,
        staged_views=4,
        objects_per_step=1,
        validation_samples=1,
        view_px=32,
        views=2,
        workers=0,
        half_precision=False,
    )
    assert train(rehearsal, tmp_path / "run", Sources(pack))
    assert json.loads((tmp_path / "run/history.jsonl").read_text())["gain_db"] > 0


@pytest.mark.parametrize("base", RECIPES)
def test_any_recipe_takes_a_fraction_of_a_minute(tmp_path, base):
    (tmp_path / "recipe.toml").write_text(f'base = "{base}"\nminutes = 0.5')
    assert read_recipe(str(tmp_path / "recipe.toml")) == replace(RECIPES[base], minutes=0.5)


def test_quantised_gltf_uvs_are_read_as_fractions():
    assert np.allclose(_blender_uv(np.array([[65535, 16384]], np.uint16)), [[1, 0.75]], atol=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step = 3", "no setting 'step'"),
        ('steps = "many"', "like 10000"),
        ("views = 0", "at least 1"),
        ("[mix]\nflash = 6", "from 0 to 1"),
        ("view_px = 50", "multiple of 16"),
        ("[", "Cannot read"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_recipe(str(tmp_path / "recipe.toml"))


def test_the_large_network_is_stored_whole_and_every_weight_has_a_gradient(tmp_path):
    model = Compact(RECIPES["compact-large"].model)
    data = Data(replace(TINY, shapes=1), Sources(), torch.device("cpu"))
    batch = data.batch(data.pool.at(0), replace(CLEAN, refitted=0), model, np.random.default_rng(0))
    sum(material_losses(model(batch.inputs), batch.truth).values()).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
    save_model(model, tmp_path)
    assert read_compact(tmp_path).config == model.config
    assert (tmp_path / "model.safetensors").stat().st_size < 15 * 2**20
