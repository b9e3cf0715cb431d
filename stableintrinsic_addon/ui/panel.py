"""The sidebar panel."""

import textwrap
from dataclasses import fields

import bpy

from ..options import Options
from .estimate import EstimateMaterials, status


class EstimatePanel(bpy.types.Panel):
    bl_idname = "STABLEINTRINSIC_PT_estimate"
    bl_label = bl_category = "StableIntrinsic"
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.layout, context.scene.stableintrinsic
        layout.use_property_split, layout.use_property_decorate = True, False
        column = layout.column()
        column.enabled = status.progress is None
        for field in fields(Options):
            if field.name != "photos" or settings.source in ("auto", "photos"):
                column.prop(settings, field.name)

        row = layout.row()
        row.scale_y = 1.5

        button = row.operator(EstimateMaterials.bl_idname, icon="MATERIAL")
        for field in fields(Options):
            setattr(button, field.name, getattr(settings, field.name))
        if status.progress:
            layout.progress(text=status.progress[0], factor=status.progress[1])
            layout.label(text="Press Esc to cancel")
            return
        lines = layout.column(align=True)
        lines.alert = status.failed
        for line in textwrap.wrap(
            status.message, max(10, int(context.region.width / context.preferences.system.ui_scale / 7.5))
        ):
            lines.label(text=line)
