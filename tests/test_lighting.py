import bpy
import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from scenes import ball, render, shader_of
from stableintrinsic.colour import to_srgb
from stableintrinsic.geometry.cameras import Camera, sphere_directions
from stableintrinsic.geometry.surface import Surface
from stableintrinsic.images import resize
from stableintrinsic.lighting.fit import fit_lights, shading_of, shadowed_transfer, sharp_shading
from stableintrinsic.lighting.shader import Material, diffuse_transfer, shade, shade_head_on
from stableintrinsic.lighting.sky import Sky, sky_patches
from stableintrinsic.refinement.lobes import Lobes
from stableintrinsic.refinement.observations import Observations
from stableintrinsic_addon.capture.meshes import take_snapshot
from stableintrinsic_addon.capture.studio import FOV_RAD, lamp_sky, orbit_pose, sky_world
from stableintrinsic_addon.material import with_nodes
from stableintrinsic_addon.pixels import read_pixels

DIRECTIONS = sphere_directions(128)
ALBEDO = (0.6, 0.35, 0.2)


def painted_ball(roughness, metallic):
    """Add a ball to the scene, and give it as our shader takes it."""
    material = with_nodes(bpy.data.materials.new("Ball"))
    for name, value in {"Base Color": (*ALBEDO, 1), "Roughness": roughness, "Metallic": metallic}.items():
        shader_of(material).inputs[name].default_value = value
    snapshot = take_snapshot(ball(material))
    surface = Surface(torch.tensor(snapshot.vertices[snapshot.faces]).float(), torch.tensor(snapshot.normals))
    return surface, Material(*torch.tensor([[*ALBEDO, roughness, metallic]]).split([3, 1, 1], 1))


def camera_at(pose):
    return Camera(torch.tensor(pose), 96, 96, (48 / np.tan(FOV_RAD / 2).item(),) * 2, (48, 48))


def agreement_db(linear, rendered):
    error = (to_srgb(linear).clamp(0, 1).numpy() - rendered[:, :3])[rendered[:, 3] == 1]
    return -10 * np.log10(np.mean(error**2))


def shade_in_the_open(sky, normal, to_eye, albedo, roughness, metallic):
    values = torch.tensor([*albedo, roughness, metallic]).expand(len(normal), 5)
    paths = torch.arange(len(DIRECTIONS)).repeat(len(normal), 1)
    material = Material(*values.split([3, 1, 1], 1))
    return shade(material, normal, to_eye, paths, DIRECTIONS, sky.lights(sky_patches(DIRECTIONS)), sky)[0]


@pytest.mark.parametrize("metallic", [0.0, 1.0])
def test_a_white_object_vanishes_in_an_even_sky(metallic):
    normal = sphere_directions(200)
    to_eye = normalize(normal + 0.8 * normal.roll(1, 1), dim=1)
    colour = shade_in_the_open(
        Sky.from_radiance(torch.ones(32, 64, 3)), normal, to_eye, (1, 1, 1), 0.5, metallic
    )
    assert torch.allclose(colour, torch.ones(1), atol=0.03)


def ball_under_a_lamp(folder, roughness, metallic):
    """Its pixels' normals and ways to the eye, the sky, and what Cycles renders there."""
    surface, _ = painted_ball(roughness, metallic)
    image = lamp_sky([((1, -0.8, 0.6), 0.35, (0.5, 0.45, 0.4))], (0.2, 0.25, 0.3))
    bpy.context.scene.world = sky_world(image, 7 * np.pi / 32)
    theirs = render(folder / "ball.png", pose := orbit_pose((0, 0, 0), 1, 0.9, 0.3), samples=128)
    mask, points = surface.look(camera := camera_at(pose))
    sky = Sky.from_radiance(resize(torch.tensor(read_pixels(image)[..., :3].copy()), 64, 32))
    to_eye = normalize(camera.position - points.position, dim=1)
    return points.normal, to_eye, sky.turned(torch.tensor(7)), theirs[mask]


@pytest.mark.parametrize(("roughness", "metallic", "least_db"), [(0.8, 0, 32), (0.3, 0, 30), (0.35, 1, 25)])
def test_the_shader_agrees_with_cycles(empty_scene, tmp_path, roughness, metallic, least_db):
    normal, to_eye, sky, theirs = ball_under_a_lamp(tmp_path, roughness, metallic)
    assert (
        agreement_db(shade_in_the_open(sky, normal, to_eye, ALBEDO, roughness, metallic), theirs) > least_db
    )


@pytest.mark.parametrize(("roughness", "metallic", "least_db"), [(0.4, 0, 45), (0.4, 1, 37), (0.7, 1, 36)])
def test_summed_lobes_agree_with_cycles_more_closely(empty_scene, tmp_path, roughness, metallic, least_db):
    normal, to_eye, sky, theirs = ball_under_a_lamp(tmp_path, roughness, metallic)
    count, directions = len(normal), sphere_directions(512)
    transfer, lights = diffuse_transfer(normal, directions), sky.lights(sky_patches(directions))
    unused, in_the_open = torch.zeros(count), torch.tensor([0.0, 0, 0, 1]).expand(count, 1, 4)
    paths = to_eye[:, None], transfer, torch.zeros(count, 1, 3), in_the_open
    seen = Observations(unused, normal[:, None], *[unused] * 4, *paths)
    lobes = Lobes(seen, torch.tensor([roughness, metallic]).expand(count, 2), directions)
    slope, offset = lobes.reflect((transfer @ lights)[:, None], lights)
    assert agreement_db((torch.tensor(ALBEDO) * slope + offset)[:, 0], theirs) > least_db


@pytest.mark.parametrize(("roughness", "metallic"), [(0.8, 0), (0.35, 0), (0.45, 1)])
def test_the_flash_agrees_with_cycles(empty_scene, tmp_path, roughness, metallic):
    surface, material = painted_ball(roughness, metallic)
    bpy.ops.object.light_add(type="POINT", location=(pose := orbit_pose((0, 0, 0), 1, 0.9, 0.3)).translation)
    bpy.context.object.data.energy, bpy.context.object.data.shadow_soft_size = 100, 0
    theirs = render(tmp_path / "ball.png", pose)

    mask, points = surface.look(camera := camera_at(pose))
    to_eye = camera.position - points.position
    colour = shade_head_on(material, points.normal, normalize(to_eye, dim=1))[0]
    assert agreement_db(colour * 100 / (4 * np.pi**2 * to_eye.square().sum(1, True)), theirs[mask]) > 30


@pytest.mark.parametrize("lean", [(0.37, 0.1), (-0.2, 0.6), (0.5, -0.5)])
def test_extra_directions_put_a_suns_shadow_edge_in_its_place(lean):
    ground = torch.cartesian_prod(*[torch.linspace(-1.5, 1.5, 64)] * 2)  # under a parasol at height 1
    sun, up = normalize(torch.tensor([*lean, 1]), dim=0), torch.tensor([0.0, 0, 1]).expand(len(ground), 3)

    def visible(ways):
        return (ways[:, 2] > 0) & ((ground[:, None] + ways[:, :2] / ways[:, 2:]).norm(dim=2) > 0.6)

    def refit(transfer):
        return fit_lights(transfer, truth, steps=100)

    directions, truth = sphere_directions(64), 0.15 + visible(sun[None]).expand(-1, 3).float()
    transfer = shadowed_transfer(up, visible(directions), directions)
    lights = refit(transfer)
    sharp = sharp_shading(transfer, lights, directions, up, visible, refit)
    coarse, fine = (
        (found / found.mean() - truth / truth.mean()).square().mean()
        for found in (shading_of(transfer, lights), sharp)
    )
    assert fine < 0.5 * coarse


@pytest.mark.parametrize("seed", range(4))
def test_the_light_fit_finds_a_sun_and_its_shadow_through_paint(seed):
    torch.manual_seed(seed)
    normal, sun = sphere_directions(4000)[torch.randperm(4000)], normalize(torch.randn(3), dim=0)
    shaded = torch.rand(4000) < 0.3  # something stands between these points and the sun
    visible = ~(shaded[:, None] & (DIRECTIONS @ sun > 0.85))
    truth = 0.25 + (normal @ sun).clamp(min=0) * ~shaded
    paint = torch.where(
        torch.rand(4000, 1) < 0.2, torch.tensor([0.05, 0.05, 0.1]), torch.tensor([0.7, 0.5, 0.3])
    )
    transfer = shadowed_transfer(normal, visible, DIRECTIONS)
    error = (shading_of(transfer, fit_lights(transfer, paint * truth[:, None])) / truth[:, None]).log()
    assert error.std() < 0.25 * truth.log().std()
