import bpy
import cv2
import numpy as np
import pytest
import torch
import trimesh

from scenes import add_camera, ball, render
from stableintrinsic.capture import Frame, Mesh
from stableintrinsic.geometry.asset import Asset
from stableintrinsic.geometry.cameras import Camera, framing_camera, sphere_directions
from stableintrinsic.geometry.raster import UvLayout
from stableintrinsic.geometry.surface import Surface
from stableintrinsic_addon.capture.meshes import take_snapshot
from stableintrinsic_addon.capture.studio import orbit_pose, set_up_cycles


def surface_of(mesh):
    return Surface(
        torch.tensor(mesh.triangles).float(), torch.tensor(mesh.vertex_normals[mesh.faces]).float()
    )


@pytest.mark.parametrize(("width", "height", "shift"), [(160, 120, (0, 0)), (110, 160, (0.08, -0.05))])
def test_rays_meet_the_pixels_that_blender_renders(empty_scene, tmp_path, width, height, shift):
    centres = np.array([[0, 0, 0], [0.1, 0.5, 0.45], [-0.2, -0.4, -0.5]]) + np.array([40, -7, 3])
    for centre in centres:
        ball(radius=0.12, location=centre)
    bpy.ops.object.select_all(action="SELECT")
    bpy.ops.object.join()
    snapshot = take_snapshot(bpy.context.object)
    lens = add_camera(pose := orbit_pose(centres[0], 1, 0.3, 0.2)).data
    lens.shift_x, lens.shift_y = shift
    set_up_cycles(empty_scene, width, 64)
    empty_scene.render.resolution_y = height
    alpha = render(tmp_path / "balls.png")[..., 3]

    longest = max(width, height)
    intrinsics = {"fl_x": lens.lens / lens.sensor_width * longest}
    intrinsics |= {"cx": width / 2 - shift[0] * longest, "cy": height / 2 + shift[1] * longest}
    asset = Asset.from_mesh(Mesh(snapshot.vertices, snapshot.faces.copy(), snapshot.normals))
    camera = asset.camera(Frame(tmp_path, np.array(pose), intrinsics), width, height)
    ours = asset.surface.look(camera)[0].numpy()

    count, blobs = cv2.connectedComponents(cv2.dilate((alpha > 0).astype(np.uint8), np.ones((3, 3))))
    assert count == 4
    grid = np.indices(alpha.shape)
    for blob in range(1, count):
        theirs, mine = (
            (grid * w).sum((1, 2)) / w.sum() for w in (alpha * (blobs == blob), ours * (blobs == blob))
        )
        assert np.linalg.norm(theirs - mine) < 0.25
    assert ours[alpha > 0.9].all() and not ours[alpha < 0.1].any()


@pytest.mark.parametrize("seed", range(4))
def test_distorted_projection_matches_opencv_and_inverts_the_rays(seed):
    rng = np.random.default_rng(seed)
    distortion = tuple(rng.normal(0, [0.05, 0.01, 0.002, 0.002, 0.001]))
    camera = Camera(torch.eye(4), 40, 30, (50, 48), (21, 14), distortion)
    points = camera.ray_directions() * 3
    matrix = np.array([[50.0, 0, 21], [0, 48, 14], [0, 0, 1]])
    theirs = cv2.projectPoints(
        points.numpy() * [1, -1, -1], np.zeros(3), np.zeros(3), matrix, np.array(distortion)
    )[0]
    centres = np.indices((30, 40)).reshape(2, -1).T[:, ::-1] + 0.5
    assert np.allclose(camera.project(points)[0], theirs[:, 0], atol=0.01)
    assert np.allclose(theirs[:, 0], centres, atol=0.02)


def test_a_ball_hides_the_share_of_sky_that_the_closed_form_gives():
    floor = trimesh.creation.box((1, 1, 0.01))
    surface = surface_of(floor + trimesh.creation.icosphere(3, 0.3).apply_translation((0, 0, 0.605)))
    hits = surface.caster.cast(torch.tensor([[0.0, 0, 0.1]]), torch.tensor([0.0, 0, -1]))
    directions = sphere_directions(4000)
    visible = surface.visibility(surface.points(hits), directions)[0]
    assert float((visible * directions[:, 2]).sum() * 4 / 4000) == pytest.approx(
        1 - (0.3 / 0.6) ** 2, abs=0.01
    )


def test_flipped_faces_get_outward_normals():
    mesh = trimesh.creation.icosphere(2)
    mesh.faces[::2] = mesh.faces[::2, ::-1]
    surface = Surface(
        torch.tensor(mesh.triangles).float(), torch.tensor(mesh.face_normals).float()[:, None].repeat(1, 3, 1)
    )
    assert ((surface.outward_normals * surface.triangles).sum(2) > 0.9).all()


@pytest.mark.parametrize("seed", range(4))
def test_framing_holds_every_point_and_wastes_little(seed):
    points = torch.rand(50, 3, generator=torch.Generator().manual_seed(seed)) - 0.3
    pixels = framing_camera(points, sphere_directions(4)[seed] * 3, 64, seed).project(points)[0]
    assert pixels.min() >= 0 and pixels.max() <= 64 and (pixels.amax(0) - pixels.amin(0)).max() > 60


@pytest.mark.parametrize("seed", range(4))
def test_texels_lie_where_their_uvs_say_and_cover_the_triangle(seed):
    uv = torch.rand(1, 3, 2, generator=torch.Generator().manual_seed(seed))
    texels = UvLayout(uv + torch.tensor([3, -2]), torch.arange(1)).rasterise(300, 200)
    expected = texels.unit_xy(slice(None)) * torch.tensor([1, -1]) + torch.tensor([0, 1])
    assert torch.allclose(texels.hits.interpolate(uv), expected, atol=1e-4)
    assert len(texels.index) == pytest.approx(abs(np.linalg.det(uv[0, 1:] - uv[0, 0])) / 2 * 60000, rel=0.03)


def test_a_sliver_between_texel_centres_gets_texels_and_padding_fills_the_rest():
    uv = torch.tensor([[[0.1, 0.501], [0.9, 0.501], [0.9, 0.505]], [[0, 0], [0.3, 0], [0, 0.3]]])
    texels = UvLayout(uv, torch.arange(2)).rasterise(20, 20)
    faces = texels.padded(texels.hits.face.numpy())
    assert (texels.hits.face == 0).sum() >= 15
    assert (faces[:10, 3:] == 0).all() and faces[19, 7] == 1
