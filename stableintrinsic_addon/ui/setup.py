"""The preferences, and the operators that look after the backend's environment."""

import bpy
from bpy.props import BoolProperty, StringProperty
from bpy.types import Context, Event, Operator, UILayout

from ..errors import ArtistError
from ..jobs import Job
from ..runtime import doctor, install, models
from ..runtime.location import EXTENSION_ID, environment_folder
from ..runtime.torch_builds import choose_build, this_machine
from ..shared import catalogue
from .running import JobOperator, status
from .widgets import draw_status, paragraph

_CPU_ONLY = {"name": "CPU Only", "description": "Install the small torch build, though there is a GPU"}


class InstallBackend(JobOperator, Operator):
    """Download torch and the backend's other libraries into a folder of their own"""

    bl_idname = "stableintrinsic.install"
    bl_label = "Install Backend"
    in_scene = False
    __annotations__ = {"cpu_only": BoolProperty(**_CPU_ONLY, options={"SKIP_SAVE"})}

    def job(self, context: Context) -> Job[list[str]]:
        return [(yield from install.install(choose_build(this_machine(), self.cpu_only)))]


class CheckBackend(JobOperator, Operator):
    """Try the backend, and explain what is broken"""

    bl_idname = "stableintrinsic.doctor"
    bl_label = "Check"
    in_scene = False

    def job(self, context: Context) -> Job[list[str]]:
        lines = yield from doctor.diagnose()
        return [f"{lines[-1]} {lines[-2]}"]


class RemoveBackend(JobOperator, Operator):
    """Delete the backend's environment. Your estimates and files stay"""

    bl_idname = "stableintrinsic.remove"
    bl_label = "Remove"

    def invoke(self, context: Context, event: Event) -> set[str]:
        return set(context.window_manager.invoke_confirm(self, event))

    def job(self, context: Context) -> Job[list[str]]:
        yield "Removing the backend", 0
        install.remove()
        return ["The backend is removed"]


class DownloadModel(JobOperator, Operator):
    """Download a public model into the backend's folder"""

    bl_idname = "stableintrinsic.download"
    bl_label = "Download"
    in_scene = False
    __annotations__ = {"model": StringProperty(name="Model", options={"SKIP_SAVE"})}

    def job(self, context: Context) -> Job[list[str]]:
        return [(yield from models.download(self.model))]


class Preferences(bpy.types.AddonPreferences):
    bl_idname = EXTENSION_ID
    __annotations__ = {
        "python": StringProperty(
            name="Backend Python",
            description="Instead of installing: a Python that has torch and the backend's other dependencies",
            subtype="FILE_PATH",
        ),
        "home": StringProperty(
            name="Install In",
            description="For the backend and downloaded models. Leave empty for your user's data folder",
            subtype="DIR_PATH",
        ),
        "cpu_only": BoolProperty(**_CPU_ONLY),
    }

    def draw(self, context: Context) -> None:
        layout = self.layout
        layout.prop(self, "home")
        layout.prop(self, "cpu_only")
        layout.label(
            text=str(environment_folder()), icon="CHECKMARK" if install.is_installed() else "FILE_FOLDER"
        )
        draw_install(layout, context)
        row = layout.row()
        row.operator(CheckBackend.bl_idname)
        if install.is_installed():
            row.operator(RemoveBackend.bl_idname)
        draw_status(layout, context)
        layout.prop(self, "python")


def draw_install(layout: UILayout, context: Context) -> None:
    """The size comes first, and then the button."""
    addon = context.preferences.addons.get(EXTENSION_ID)
    cpu_only = bool(addon and addon.preferences.cpu_only)
    try:
        paragraph(layout, context, f"{choose_build(this_machine(), cpu_only)}.")
    except ArtistError as error:
        paragraph(layout, context, str(error))
        return
    row = _online_row(layout, context)
    title = "Repair" if install.is_installed() else InstallBackend.bl_label
    row.operator(InstallBackend.bl_idname, text=title, icon="IMPORT").cpu_only = cpu_only


def draw_download(layout: UILayout, context: Context, model: str) -> None:
    """The size and licence come first, and then the button."""
    paragraph(layout, context, str(catalogue.DOWNLOADS[model]))
    if not status.progress:
        _online_row(layout, context).operator(DownloadModel.bl_idname, icon="IMPORT").model = model


def _online_row(layout: UILayout, context: Context) -> UILayout:
    if not bpy.app.online_access:
        paragraph(layout, context, "Blender is offline. To download, first turn on:")
        layout.prop(context.preferences.system, "use_online_access", text="Allow Online Access")
    row = layout.row()
    row.enabled = bpy.app.online_access
    return row
