"""The sidebar's panels."""

from collections.abc import Iterable
from dataclasses import fields

from bpy.types import Context, Material, Panel, UILayout

from ..errors import ArtistError
from ..options import Options
from ..runtime.location import backend_python
from ..runtime.models import is_missing
from .operators import EstimateMaterials, Export, PickWhite
from .running import status
from .settings import export_properties
from .setup import draw_download, draw_install
from .widgets import draw_status, paragraph


class _Sidebar:
    bl_category = "StableIntrinsic"
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"


class _ForAnEstimate(_Sidebar):
    @classmethod
    def poll(cls, context: Context) -> bool:
        return _estimate_on_active(context) is not None


class EstimatePanel(_Sidebar, Panel):
    bl_idname = "STABLEINTRINSIC_PT_estimate"
    bl_label = "StableIntrinsic"

    def draw(self, context: Context) -> None:
        try:
            backend_python()
        except ArtistError as error:
            paragraph(self.layout, context, str(error).partition(". ")[0] + ".")
            draw_install(self.layout, context)
        else:
            settings, column = context.scene.stableintrinsic, _form(self.layout)
            column.prop(settings, "source")
            if settings.source in ("auto", "photos"):
                column.prop(settings, "photos")
            if settings.source != "texture":
                chosen = settings.is_property_set("refine")
                column.prop(settings, "refine", text="Refine" if chosen else "Refine Many Photos")
            column.prop(settings, "texture_size")
            column.prop(settings, "model")
            if settings.model not in ("", "compact", "supermat"):
                column.prop(settings, "steps")
            own = column.column(heading="Replace Own", align=True)
            own.prop(settings, "replace_roughness", text="Roughness")
            own.prop(settings, "replace_metallic", text="Metallic")
            if is_missing(settings.model):
                draw_download(self.layout, context, settings.model)
            else:
                _button(
                    self.layout, context, EstimateMaterials, "MATERIAL", (f.name for f in fields(Options))
                )
        draw_status(self.layout, context)


class CorrectPanel(_ForAnEstimate, Panel):
    bl_idname = "STABLEINTRINSIC_PT_correct"
    bl_label = "Correct"

    def draw(self, context: Context) -> None:
        from ..corrections.estimates import map_nodes, siblings

        material = _estimate_on_active(context)
        assert material
        if context.space_data.shading.type in ("SOLID", "WIREFRAME"):
            self.layout.prop_enum(context.space_data.shading, "type", "MATERIAL", text="Preview Corrections")
        settings, buttons = (
            material.stableintrinsic,
            self.layout.grid_flow(row_major=True, columns=2, align=True),
        )
        buttons.prop(settings, "show", expand=True)
        column = _form(self.layout)

        def row(enabled: object) -> UILayout:
            made = column.column(align=True)
            made.enabled = bool(enabled)
            return made

        row(settings.lit).prop(settings, "strength", slider=True)
        column.prop(settings, "brightness")
        white = column.row(align=True)
        white.prop(settings, "white")
        white.operator(PickWhite.bl_idname, text="", icon="EYEDROPPER")
        span = row("roughness" in map_nodes(material))
        span.prop(settings, "roughness_min", slider=True)
        span.prop(settings, "roughness_max", text="Max", slider=True)
        row("metallic" in map_nodes(material)).prop(settings, "no_metal")
        if siblings(material):
            column.prop(settings, "together")


class ExportPanel(_ForAnEstimate, Panel):
    bl_idname = "STABLEINTRINSIC_PT_export"
    bl_label = "Export"

    def draw(self, context: Context) -> None:
        settings, column = context.scene.stableintrinsic, _form(self.layout)
        column.prop(settings, "export_folder")
        column.prop(settings, "export_format")
        if settings.export_format != "glb":
            column.prop(settings, "orm")
        _button(self.layout, context, Export, "EXPORT", export_properties())


def _estimate_on_active(context: Context) -> Material | None:
    from ..corrections.estimates import estimates_on

    found = estimates_on([context.object] if context.object else [])
    return (
        context.object.active_material
        if found and context.object.active_material in found
        else next(iter(found), None)
    )


def _form(layout: UILayout) -> UILayout:
    column = layout.column()
    column.use_property_split, column.use_property_decorate = True, False
    column.enabled = status.progress is None
    return column


def _button(
    layout: UILayout,
    context: Context,
    operator: type[Export | EstimateMaterials],
    icon: str,
    names: Iterable[str],
) -> None:
    if status.progress:  # a button that is greyed under the mouse would stay grey until the mouse leaves
        return
    row = layout.row()
    row.scale_y = 1.4
    button = row.operator(operator.bl_idname, icon=icon)
    for name in filter(context.scene.stableintrinsic.is_property_set, names):
        setattr(button, name, getattr(context.scene.stableintrinsic, name))
