"""Parts that the sidebar and the preferences share."""

import textwrap

from bpy.types import Context, UILayout

from .running import Cancel, status


def paragraph(layout: UILayout, context: Context, text: str, alert: bool = False) -> None:
    lines = layout.column(align=True)
    lines.alert = alert
    for line in textwrap.wrap(
        text, max(10, int(context.region.width / context.preferences.system.ui_scale / 7.2))
    ):
        lines.label(text=line, translate=False)


def draw_status(layout: UILayout, context: Context) -> None:
    if status.progress:
        row = layout.row(align=True)
        row.progress(text=status.progress[0], factor=status.progress[1])
        row.operator(Cancel.bl_idname, text="", icon="X")
        return
    for text in (status.message, *status.warnings[:3]):
        paragraph(layout, context, text, status.failed)
    if more := status.warnings[3:]:
        layout.label(text=f"{len(more)} more in the Info editor")
