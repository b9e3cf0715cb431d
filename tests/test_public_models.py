"""IDArb, SuperMat and Marigold, as tiny random models. Their real weights are never fetched here."""

import pickle

import bpy
import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from PIL import Image

import hub
from scenes import ball, image_of, new_image, photograph, textured, two_tone
from stableintrinsic import UserError, estimate
from stableintrinsic.catalogue import COMPLETE, download_folder
from stableintrinsic.colour import to_linear
from stableintrinsic.diffusion import lean, winograd
from stableintrinsic.diffusion.latent import LatentEstimator
from stableintrinsic.diffusion.multi_view import MultiViewUNet, poses_of
from stableintrinsic.models.interface import decide_metal
from stableintrinsic.models.loading import load_estimator

NAMES = ["idarb", "supermat", "marigold", "marigold-lighting"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("hub")
    for name in NAMES:
        getattr(hub, name.replace("-", "_"))(root / name)
    return root


@pytest.mark.parametrize(
    ("make", "steps"), [(hub.marigold, 1), (hub.marigold, 4), (hub.marigold_lighting, 2)]
)
def test_marigold_gives_what_diffusers_own_pipeline_does(tmp_path, make, steps):
    reference, image = make(tmp_path), torch.rand(1, 3, 64, 64)
    theirs = reference(image, steps, generator=torch.Generator().manual_seed(3), output_type="pt").prediction
    ours = load_estimator(str(tmp_path))(image, steps=steps, generator=torch.Generator().manual_seed(3))
    assert theirs.std() > 0.02 and (ours[0] - theirs).abs().max() < 1e-4


def test_supermats_branches_are_each_a_stock_unet_in_one_step(tmp_path):
    stock, image = hub.stable_diffusion(tmp_path / "stock"), torch.rand(1, 3, 64, 64)
    hub.supermat(tmp_path / "ours")
    with torch.no_grad():
        latent = stock.vae.encode(image * 2 - 1).latent_dist.mode() * 0.18215
        velocity = stock.unet(latent, 999, stock.encode_prompt("", "cpu", 1, False)[0]).sample
        theirs = stock.vae.decode(-0.99767 * velocity / 0.18215).sample.clamp(-1, 1) / 2 + 0.5
    assert (load_estimator(str(tmp_path / "ours"))(image)[0] - theirs).abs().max() < 1e-4


@pytest.mark.parametrize(
    ("name", "albedo", "roughness", "metallic"),
    [
        ("idarb", 0.214, 0.6, 0.2),
        ("supermat", 0.214, 0.6, 0.9),
        ("marigold", 0.214, 0.2**2.2, 0.6**2.2),
        ("marigold-lighting", 0.5, 0.5, 0),
    ],
)
def test_each_models_channels_and_gamma_are_its_own(folders, name, albedo, roughness, metallic):
    model = load_estimator(str(folders / name))
    maps = torch.tensor([[0.5] * 3] + [[0.2, 0.6, 0.9]] * (1 + (name in ("idarb", "marigold-lighting"))))
    found = model.interpret(maps[None])
    values = [found.albedo[0, 0], found.roughness, decide_metal(found.metal_logit)]
    assert list(map(float, values)) == pytest.approx([albedo, roughness, metallic], abs=1e-3)


def test_a_new_multi_view_unet_starts_as_the_stock_one():
    stock, noise, text = UNet2DConditionModel(**hub.UNET), torch.randn(2, 4, 8, 8), torch.randn(2, 3, 8)
    both, layout = torch.cat([noise, torch.randn_like(noise)], 1), {"views": 2, "components": 1}
    ours = MultiViewUNet.from_stock(stock)(both, 999, text, cross_attention_kwargs=layout).sample
    assert torch.allclose(ours, stock(noise, 999, text).sample, atol=1e-5)


@torch.no_grad()
def test_views_and_components_see_each_other_but_objects_do_not_and_only_relative_poses_count():
    torch.manual_seed(0)
    unet, text = MultiViewUNet(**hub.UNET), torch.randn(8, 3, 8)
    for name, weight in unet.named_parameters():
        if "attn_mv" in name:
            weight.normal_(0, 0.5)

    def run(rows, poses=None):
        return unet(
            rows, 999, text, cross_attention_kwargs={"views": 2, "components": 2, "poses": poses}
        ).sample

    rows, poses = torch.randn(8, 4, 8, 8), torch.rand(2, 2, 4) * 3
    changed = (run(rows) - run(torch.cat([-rows[:1], rows[1:]]))).flatten(1).abs().amax(1)
    assert changed[:4].min() > 1e-4 and changed[4:].max() < 1e-6
    assert torch.allclose(run(rows, poses), run(rows, poses + torch.rand(4)), atol=1e-4)
    assert not torch.allclose(run(rows, poses), run(rows), atol=1e-4)
    assert poses_of(torch.tensor([0, 9.0, 0])).tolist() == pytest.approx([np.pi / 2, np.pi / 2, np.pi, 0])


def test_a_model_that_garbles_print_gets_it_back_from_the_image(folders, tmp_path, monkeypatch):
    def blurry(self, images, *_):
        albedo = torch.nn.functional.avg_pool2d(to_linear(images), 5, 1, 2) ** (1 / 2.2)
        return albedo[:, None].expand(-1, 2, -1, -1, -1)

    monkeypatch.setattr(LatentEstimator, "__call__", blurry)
    stripes = np.tile(np.uint8([60, 60, 200, 200]), (64, 16))
    Image.fromarray(stripes).save(tmp_path / "print.png")
    estimate(tmp_path / "print.png", tmp_path, model=str(folders / "marigold"))
    found = np.asarray(Image.open(tmp_path / "views/print_albedo.png"))[16:48, 16:48, 0]
    assert found.std() > 0.9 * stripes.std()


@pytest.mark.parametrize("name", NAMES)
def test_each_runs_through_to_a_blender_material(folders, empty_scene, tmp_path, name):
    item = ball(textured(new_image(two_tone([0.8, 0.2, 0.2], [0.2, 0.2, 0.8]))))
    photograph(tmp_path, (0, 0, 0), 1.2, views=1)
    before = item.active_material
    assert bpy.ops.stableintrinsic.estimate(
        model=str(folders / name), photos=str(tmp_path), texture_size=32, steps=2
    ) == {"FINISHED"}
    assert item.active_material != before and np.std(image_of(item.active_material).pixels[:]) > 0


def test_a_name_stands_for_its_download_once_that_is_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("STABLEINTRINSIC_HOME", str(tmp_path))
    hub.marigold(download_folder("marigold"))
    with pytest.raises(UserError, match=r"2\.6 GB.*OpenRAIL.*download marigold"):
        load_estimator("marigold")
    (download_folder("marigold") / COMPLETE).touch()
    assert load_estimator("marigold").traits.published_steps == 4


def test_a_pickle_that_would_run_code_and_a_missing_weight_are_refused(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    hub.supermat(tmp_path)
    weights = torch.load(tmp_path / "supermat.pth")
    torch.save(
        {key: value for key, value in weights.items() if key != "conv_in.bias"}, tmp_path / "supermat.pth"
    )
    with pytest.raises(UserError, match=r"conv_in\.bias"):
        load_estimator(str(tmp_path))
    (tmp_path / "supermat.pth").write_bytes(pickle.dumps(Trap(), protocol=2))
    with pytest.raises(UserError, match="Cannot load the model"):
        load_estimator(str(tmp_path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("seed", range(8))
def test_winograds_convolution_is_the_plain_one_at_any_size(seed, monkeypatch):
    monkeypatch.setattr(winograd, "_TILES_IN_CACHE", 12)
    torch.manual_seed(seed)
    count, before, after, height, width = (int(torch.randint(1, most, ())) for most in (4, 9, 9, 40, 40))
    features, weight = torch.randn(count, before, height, width), torch.randn(after, before, 3, 3)
    bias = torch.randn(after) if seed % 2 else None
    plain = torch.nn.functional.conv2d(features, weight, bias, padding=1)
    assert torch.allclose(winograd.convolved(features, weight, bias), plain, atol=2e-4)


@pytest.mark.parametrize("size", [(16, 16), (36, 44)])
@torch.no_grad()
def test_a_lean_vae_gives_what_diffusers_own_does(size, monkeypatch):
    monkeypatch.setattr(lean, "_LEAST_WINOGRAD_PIXELS", 200)
    monkeypatch.setattr(lean, "_LEAST_WINOGRAD_CHANNELS", 16)
    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 3, "up_block_types": ["UpDecoderBlock2D"] * 3}
    vae = AutoencoderKL(block_out_channels=(16, 24, 24), norm_num_groups=4, **blocks).eval()
    images, kinds = torch.randn(2, 3, *size), {type(layer) for layer in vae.modules()}
    stock = vae(images).sample
    lean.make_lean(vae, "cpu")
    assert len({type(layer) for layer in vae.modules()} - kinds) == 3
    assert torch.allclose(vae(images).sample, stock, atol=3e-4)
