"""One model, alone in the open file, ready to be photographed and scanned by Cycles."""

import math
from collections.abc import Callable
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Material, Object
from mathutils import Matrix

from ..capture.baking import bake_to
from ..capture.colours import feeding, has_nodes, principled_of, surface_socket
from ..capture.format import schema
from ..capture.meshes import take_snapshot
from ..capture.scratch import Scratch, working_folder
from ..capture.studio import FOV_RAD, bounding_sphere, orbit_pose, render_view, set_up_cycles, sky_world
from ..capture.unwrapping import unwrap
from ..errors import ArtistError
from ..files import open_model
from ..jobs import finish
from ..material import add_uv_map, show_inputs, with_nodes
from ..options import DatasetOptions
from ..pixels import read_pixels
from ..preflight import check_images

TRUTH_SAMPLES = 8


class Stage:
    """Both kinds of shot give three linear RGBA layers: lit, albedo, and roughness with metallic."""

    def __init__(self, file: Path, options: DatasetOptions) -> None:
        self.options, self.item = options, _alone_in_unit_sphere(open_model(file))
        self.scene, mesh = bpy.context.scene, self.item.data
        lit = [
            material or with_nodes(bpy.data.materials.new("Grey"))
            for material in list(mesh.materials) or [None]
        ]
        if not mesh.materials:
            mesh.materials.append(None)
        self.layers = [
            lit,
            [_glowing(material, "Base Color") for material in lit],
            [_glowing(material, "Roughness", "Metallic") for material in lit],
        ]
        self.uv_map = add_uv_map(mesh, "Scan", finish(unwrap({self.item: list(range(len(lit)))}))[self.item])
        seen = take_snapshot(self.item)
        self.mesh = schema.Mesh(
            seen.vertices.astype(np.float32), seen.faces, seen.normals, seen.uv_maps[self.uv_map]
        )

        bpy.ops.mesh.primitive_circle_add(
            radius=2.5, fill_type="NGON", location=(0, 0, seen.vertices[:, 2].min() - 0.01)
        )
        self.floor = bpy.context.object
        self.floor.data.materials.append(bpy.data.materials.new("Floor"))
        self.floor.visible_camera = False
        self.scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
        self.scene.camera.data.angle = FOV_RAD
        self.scene.collection.objects.link(self.scene.camera)

    def light(self, sky: Path, rng: np.random.Generator) -> None:
        image = bpy.data.images.load(str(sky), check_existing=True)
        if not image.size[0]:
            raise ArtistError(f"The sky {sky} is damaged. Replace it or remove it.")
        self.scene.world = sky_world(image, rng.uniform(0, math.tau))
        shader = principled_of(with_nodes(self.floor.data.materials[0]))
        shader.inputs["Base Color"].default_value = (
            *rng.uniform(0.05, 0.8) * np.exp(rng.normal(0, 0.06, 3)),
            1,
        )

    def poses(self, rng: np.random.Generator) -> list[Matrix]:
        views, start = self.options.views, rng.uniform(0, math.tau)
        turns = start + (np.arange(views) + rng.uniform(-0.3, 0.3, views)) * math.tau / views
        return [orbit_pose((0, 0, 0), 1, turn, math.asin(rng.uniform(-0.1, 0.85))) for turn in turns]

    def photograph(self, poses: list[Matrix], floor: bool) -> np.ndarray:
        """[3,V,H,W,4]"""
        with working_folder() as folder:
            return self._shoot(
                floor, lambda: np.stack([render_view(self.scene, pose, folder) for pose in poses])
            )

    def scan(self, floor: bool) -> np.ndarray:
        """[3,H,W,4], baked to the mesh's UVs."""

        def bake() -> np.ndarray:
            with Scratch() as scratch:
                size = self.options.scan_size
                image = scratch.own(bpy.data.images.new("Scan", size, size, float_buffer=True))
                bake_to(image, self.item, self.uv_map, "COMBINED", scratch)
                return read_pixels(image)

        return self._shoot(floor, bake)

    def _shoot(self, floor: bool, shoot: Callable[[], np.ndarray]) -> np.ndarray:
        images = []
        self.floor.hide_render = not floor
        for index, materials in enumerate(self.layers):
            for slot, material in enumerate(materials):
                self.item.data.materials[slot] = material
            set_up_cycles(
                self.scene,
                self.options.size,
                TRUTH_SAMPLES if index else self.options.samples,
                denoise=not index,
            )
            self.scene.render.use_persistent_data = True
            with Scratch() as scratch:
                if index:
                    scratch.set(self.scene, world=None)
                images.append(shoot())
        return np.stack(images)


def _alone_in_unit_sphere(meshes: list[Object]) -> Object:
    """Join the meshes as they are drawn, and remove every other object."""
    depsgraph, scene = bpy.context.evaluated_depsgraph_get(), bpy.context.scene
    copies = []
    for item in meshes:
        drawn = item.evaluated_get(depsgraph)
        mesh = bpy.data.meshes.new_from_object(drawn, preserve_all_data_layers=True, depsgraph=depsgraph)
        mesh.transform(drawn.matrix_world)
        if drawn.matrix_world.is_negative:
            mesh.flip_normals()
        copies.append(bpy.data.objects.new(item.name, mesh))
    bpy.data.batch_remove(set(bpy.data.objects) - set(copies))
    for copy in copies:
        scene.collection.objects.link(copy)
        copy.select_set(True)
    item = bpy.context.view_layer.objects.active = copies[0]
    if len(copies) > 1:
        bpy.ops.object.join()
    centre, radius = bounding_sphere(take_snapshot(item).vertices)
    item.data.transform(Matrix.Scale(1 / radius, 4) @ Matrix.Translation(-centre))
    return item


def _glowing(material: Material, *inputs: str) -> Material:
    """A copy that shows inputs of its Principled BSDF."""
    check_images(material)
    glow = material.copy()
    surface = surface_socket(glow) if has_nodes(glow) else None
    source = surface and feeding(surface)
    if not source or source.node.type != "BSDF_PRINCIPLED":
        raise ArtistError(
            f"'{material.name}' is not one Principled BSDF, so its true maps are unknown. Make it one."
        )
    show_inputs(glow, *(source.node.inputs[name] for name in inputs))
    return glow
