"""Estimating, picking white and exporting. Each imports its own code, so that enabling is quick."""

from dataclasses import fields
from pathlib import Path

import bpy
from bpy.props import BoolProperty, FloatVectorProperty
from bpy.types import Context, Event, Object, Operator
from bpy_extras.view3d_utils import region_2d_to_origin_3d, region_2d_to_vector_3d
from mathutils import Vector

from ..errors import ArtistError
from ..jobs import Job
from ..options import Options, file_stem
from .running import JobOperator
from .settings import export_properties, option_properties


class EstimateMaterials(JobOperator, Operator):
    """Give the selected meshes new albedo, roughness and metallic textures, with the lighting removed"""

    bl_idname = "stableintrinsic.estimate"
    bl_label = "Estimate Materials"
    bl_options = {"UNDO"}  # noqa: RUF012  (not REGISTER: the redo panel would run it again at each tweak)
    __annotations__ = option_properties("SKIP_SAVE")

    def job(self, context: Context) -> Job[list[str]]:
        from ..estimation import estimate, summary

        given = [field.name for field in fields(Options) if self.properties.is_property_set(field.name)]
        options = Options(**{name: getattr(self, name) for name in given})
        report = yield from estimate(list(bpy.context.view_layer.objects.selected), options)
        return [summary(report), *report["warnings"]]


class Export(JobOperator, Operator):
    """Write the selected objects' maps, with their corrections. Only our own earlier exports are replaced"""

    bl_idname = "stableintrinsic.export"
    bl_label = "Export"
    __annotations__ = export_properties("SKIP_SAVE") | {
        "overwrite": BoolProperty(name="Overwrite", description="Replace any file", options={"SKIP_SAVE"})
    }

    def job(self, context: Context) -> Job[list[str]]:
        from ..corrections.estimates import estimates_on
        from ..export.ledger import origin
        from ..export.models import export_model, glb_losses
        from ..export.textures import export_textures

        objects = list(bpy.context.view_layer.objects.selected)
        if not (estimated := [item for item in objects if estimates_on([item])]):
            raise ArtistError("Nothing that is selected has been estimated. Click Estimate Materials first.")
        if bpy.context.mode != "OBJECT":
            raise ArtistError("Export works in Object Mode. Switch to it first.")
        if not self.export_folder or (self.export_folder.startswith("//") and not bpy.data.filepath):
            raise ArtistError("There is no folder to export to. Choose one, or save the .blend file.")
        folder = Path(bpy.path.abspath(self.export_folder)).expanduser().absolute()
        rules = (
            self.overwrite,
            origin(bpy.data.filepath, (m.stableintrinsic.run for m in estimates_on(objects))),
        )
        if self.export_format != "glb":
            files = yield from export_textures(objects, folder, self.export_format, self.orm, *rules)
            return [f"Wrote {len(files)} textures to {folder}"]
        path = folder / f"{file_stem(estimated[0].name)}.glb"
        yield from export_model(path, objects, *rules)
        return [f"Wrote {path}", *glb_losses(objects)]


class PickWhite(Operator):
    """Click a patch that should be white or grey, to take the light's tint out of the albedo"""

    bl_idname = "stableintrinsic.pick_white"
    bl_label = "Pick White"
    bl_options = {"UNDO"}  # noqa: RUF012
    __annotations__ = {
        "location": FloatVectorProperty(
            name="Location", description="Near the active object's surface", subtype="XYZ"
        )
    }

    @classmethod
    def poll(cls, context: Context) -> bool:
        return bool(context.mode == "OBJECT" and context.object and context.object.type == "MESH")

    def execute(self, context: Context) -> set[str]:
        return self._pick(context.object, self.location)

    def invoke(self, context: Context, event: Event) -> set[str]:
        context.window.cursor_modal_set("EYEDROPPER")
        context.workspace.status_text_set("Click a patch that should be white or grey. Esc cancels")
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Context, event: Event) -> set[str]:
        if event.value != "PRESS" or event.type not in ("LEFTMOUSE", "RIGHTMOUSE", "ESC"):
            return {"PASS_THROUGH" if "MOUSE" in event.type or "TRACKPAD" in event.type else "RUNNING_MODAL"}
        self.cancel(context)
        if event.type != "LEFTMOUSE":
            return {"CANCELLED"}
        region = next(region for region in context.area.regions if region.type == "WINDOW")
        view = region, region.data, (event.mouse_x - region.x, event.mouse_y - region.y)
        ray = region_2d_to_origin_3d(*view), region_2d_to_vector_3d(*view)
        hit, point, _, _, item, _ = context.scene.ray_cast(context.evaluated_depsgraph_get(), *ray)
        if not hit or item.type != "MESH":
            self.report({"WARNING"}, "There is no mesh under the mouse")
            return {"CANCELLED"}
        return self._pick(item.original, point)

    def cancel(self, context: Context) -> None:
        context.window.cursor_modal_restore()
        context.workspace.status_text_set(None)

    def _pick(self, item: Object, point: Vector) -> set[str]:
        from ..corrections.patches import albedo_near

        try:
            material, colour = albedo_near(item, point)
        except ArtistError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        material.stableintrinsic.white = colour / colour.max()
        return {"FINISHED"}
