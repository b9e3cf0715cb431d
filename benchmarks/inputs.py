"""The demo's scan at any size, and photos of it."""

from pathlib import Path

import bpy
import cv2
import numpy as np
import torch
from bpy.types import Object

from examples.sample import make_scan
from stableintrinsic.capture import Capture, Frame, read_capture, write_capture
from stableintrinsic.geometry.asset import Asset, read_mesh
from stableintrinsic.geometry.cameras import framing_camera, sphere_directions
from stableintrinsic.images import to_integers, write_png
from stableintrinsic.texture.source import SourceColours
from stableintrinsic_addon import files
from stableintrinsic_addon.capture.assembly import assemble
from stableintrinsic_addon.capture.format import schema
from stableintrinsic_addon.capture.layout import choose_layouts
from stableintrinsic_addon.capture.meshes import take_snapshot
from stableintrinsic_addon.jobs import finish

SCAN_PX = 2048


class Inputs:
    def __init__(self, folder: Path) -> None:
        self.folder, self.scan, self.capture = folder, folder / "scan.glb", folder / "capture"
        make_scan(self.scan, SCAN_PX, samples=2)
        self.capture.mkdir()
        snapshots = [take_snapshot(item) for item in files.open_model(self.scan)]
        finish(choose_layouts(snapshots, "scan", "texture"))
        schema.write_capture(finish(assemble(snapshots, self.capture, "texture", 0)), self.capture)

    def opened(self, cuts: int = 0, texture_px: int = SCAN_PX, copies: int = 1) -> list[Object]:
        """Each of its 9,628 triangles is cut into (cuts + 1) squared. Each copy has a texture of its own."""
        (first,) = files.open_model(self.scan)
        if cuts:
            bpy.context.view_layer.objects.active = first
            bpy.ops.object.mode_set(mode="EDIT")
            bpy.ops.mesh.select_all(action="SELECT")
            bpy.ops.mesh.subdivide(number_cuts=cuts)
            bpy.ops.object.mode_set(mode="OBJECT")
        objects = [first, *(first.copy() for _ in range(copies - 1))]
        for index, item in enumerate(objects):
            if index:
                item.data, item.location = first.data.copy(), (index % 2 * 2.5, index // 2 * 2.5, 0)
                item.active_material = first.active_material.copy()
                bpy.context.scene.collection.objects.link(item)
            node = next(n for n in item.active_material.node_tree.nodes if n.type == "TEX_IMAGE")
            node.image = bpy.data.images.load(str(self._texture(texture_px)))
            node.image.size[:]  # loads it, as showing it would
        bpy.context.view_layer.update()
        return objects

    def photos(self, count: int, size_px: int = 1024) -> Path:
        """A capture of the scan's own colours, seen from all round."""
        source, folder = read_capture(self.capture), self.folder / f"photos{count}"
        assert source.mesh
        asset = Asset.from_mesh(read_mesh(source.mesh))
        colours, frames = SourceColours(asset, source.materials), []
        for index, eye in enumerate(sphere_directions(count) * 3.2):
            camera = framing_camera(asset.outline, eye, size_px)
            mask, points = asset.surface.look(camera)
            image = torch.zeros(*mask.shape, 3).index_put_((mask,), colours.at(points.hits))
            pixels = np.dstack([to_integers(image, srgb=True), to_integers(mask.float())])
            write_png(file := folder / f"{index}.png", pixels)
            pose = camera.camera_to_world.double()
            pose[:3, 3] = pose[:3, 3] * asset.radius + asset.centre
            lens = dict(zip(("fl_x", "fl_y", "cx", "cy"), (*camera.focal_px, *camera.centre_px), strict=True))
            frames.append(Frame(file, pose.numpy(), lens))
        mesh = folder / source.mesh.name
        mesh.write_bytes(source.mesh.read_bytes())
        write_capture(Capture(frames, mesh, atlases=source.atlases), folder)
        return folder

    def _texture(self, size_px: int) -> Path:
        """Grain keeps a larger one as hard to compress as a real scan's."""
        if not (file := self.folder / f"texture{size_px}.jpg").exists():
            small = cv2.imread(str(read_capture(self.capture).materials[0].texture))
            assert small is not None
            grain = np.random.default_rng(0).integers(8, size=(size_px, size_px, 3), dtype=np.uint8)
            cv2.imwrite(str(file), cv2.add(cv2.resize(small, (size_px, size_px)), grain))
        return file
