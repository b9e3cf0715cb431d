"""The Estimate Materials operator: modal from the interface, blocking from scripts."""

from dataclasses import dataclass, fields
from typing import Any

import bpy
from bpy.types import Context, Event

from ..errors import ArtistError
from ..options import Options
from .settings import option_properties


@dataclass
class Status:
    """What the panel shows."""

    progress: tuple[str, float] | None = None
    message: str = ""
    failed: bool = False


status = Status()


class EstimateMaterials(bpy.types.Operator):
    """Give the selected meshes new albedo, roughness and metallic textures, with the lighting removed"""

    bl_idname = "stableintrinsic.estimate"
    bl_label = "Estimate Materials"
    bl_options = {"UNDO"}  # noqa: RUF012  (not REGISTER: the redo panel would run it again at each tweak)
    __annotations__ = option_properties("SKIP_SAVE")

    @classmethod
    def poll(cls, context: Context) -> bool:
        cls.poll_message_set("An estimate is running. Wait for it, or press Esc")
        return status.progress is None

    def execute(self, context: Context) -> set[str]:
        from ..job import finish

        try:
            return self._succeed(finish(self._new_job(context)))
        except ArtistError as error:
            return self._fail(error)

    def invoke(self, context: Context, event: Event) -> set[str]:
        self._job = self._new_job(context)
        self._timer = context.window_manager.event_timer_add(0.1, window=context.window)
        result = self._advance(context)
        if result == {"PASS_THROUGH"}:
            context.window_manager.modal_handler_add(self)
            return {"RUNNING_MODAL"}
        return result

    def modal(self, context: Context, event: Event) -> set[str]:
        if event.type == "ESC":
            self.cancel(context)
            status.message, status.failed = "Cancelled", False
            return {"CANCELLED"}
        return self._advance(context) if event.type == "TIMER" else {"PASS_THROUGH"}

    def cancel(self, context: Context) -> None:
        self._job.close()
        context.window_manager.event_timer_remove(self._timer)
        status.progress = None
        _redraw(context)

    def _new_job(self, context: Context) -> Any:
        from ..job import estimate  # here, so that enabling the add-on stays quick

        options = Options(**{field.name: getattr(self, field.name) for field in fields(Options)})
        return estimate(list(context.view_layer.objects.selected), options)

    def _advance(self, context: Context) -> set[str]:
        status.progress = None
        try:
            status.progress = next(self._job)
        except StopIteration as end:
            return self._succeed(end.value)
        except ArtistError as error:
            return self._fail(error)
        finally:
            if status.progress is None:
                self.cancel(context)
        _redraw(context)
        return {"PASS_THROUGH"}

    def _succeed(self, report: dict[str, Any]) -> set[str]:
        from ..job import summary

        status.message, status.failed = summary(report), False
        self.report({"INFO"}, status.message)
        for warning in report["warnings"]:
            self.report({"WARNING"}, warning)
        return {"FINISHED"}

    def _fail(self, error: ArtistError) -> set[str]:
        status.message, status.failed = str(error), True
        self.report({"ERROR"}, status.message)
        return {"CANCELLED"}


def _redraw(context: Context) -> None:
    for window in context.window_manager.windows:
        for area in window.screen.areas:
            if area.type == "VIEW_3D":
                area.tag_redraw()
