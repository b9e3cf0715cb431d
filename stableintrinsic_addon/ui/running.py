"""Operators that run a job: modal from the interface, blocking from scripts."""

import time
from dataclasses import dataclass, field
from typing import Any

import bpy
from bpy.types import Context, Event

from ..errors import ArtistError
from ..jobs import Job, Progress, finish

BUSY_SECONDS = 0.01
"""Quick steps of a job are taken together for this long, before the window has its turn."""


@dataclass
class Status:
    """What the panels show."""

    progress: Progress | None = None
    cancelling: bool = False
    message: str = ""
    warnings: list[str] = field(default_factory=list)
    failed: bool = False


status = Status()


class JobOperator:
    """Its job gives a message and any warnings."""

    in_scene = True  # so that Esc and undo cancel it

    def job(self, context: Context) -> Job[list[str]]:
        raise NotImplementedError

    @classmethod
    def poll(cls: Any, context: Context) -> bool:
        cls.poll_message_set("StableIntrinsic is busy. Wait for it, or cancel it")
        return status.progress is None

    def execute(self, context: Context) -> set[str]:
        try:
            return self._end(finish(self.job(context)))
        except ArtistError as error:
            return self._end([str(error)], failed=True)

    def invoke(self, context: Context, event: Event) -> set[str]:
        manager = context.window_manager
        window = context.window if self.in_scene else manager.windows[0]  # the preferences' may be closed
        self._job, self._timer = self.job(context), manager.event_timer_add(0.05, window=window)
        status.progress, status.cancelling = (self.bl_label, 0), False  # type: ignore[attr-defined]
        for handlers in _UNDO_HANDLERS if self.in_scene else ():
            handlers.append(_ask_to_cancel)
        with context.temp_override(window=window):
            manager.modal_handler_add(self)
        redraw(context)
        return {"RUNNING_MODAL"}

    def modal(self, context: Context, event: Event) -> set[str]:
        if status.cancelling or (event.type == "ESC" and event.value == "PRESS" and self.in_scene):
            self.cancel(context)
            status.message, status.warnings, status.failed = "Cancelled", [], False
            return {"CANCELLED"}
        if event.type != "TIMER":
            return {"PASS_THROUGH"}
        result, shown, until = None, status.progress, time.monotonic() + BUSY_SECONDS
        try:
            while time.monotonic() < until:
                status.progress = next(self._job)
            result = {"PASS_THROUGH"}
        except StopIteration as end:
            return self._end(end.value)
        except ArtistError as error:
            return self._end([str(error)], failed=True)
        except ReferenceError:
            return self._end(["Something it was working on was deleted. Run it again."], failed=True)
        finally:
            if result is None:
                self.cancel(context)
        if status.progress != shown:
            redraw(context)
        return result

    def cancel(self, context: Context) -> None:
        status.progress = None
        context.window_manager.event_timer_remove(self._timer)
        for handlers in _UNDO_HANDLERS:
            if _ask_to_cancel in handlers:
                handlers.remove(_ask_to_cancel)
        self._job.close()
        redraw(context)

    def _end(self: Any, lines: list[str], failed: bool = False) -> set[str]:
        status.message, *status.warnings = lines
        status.failed = failed
        for warning in status.warnings:
            self.report({"WARNING"}, warning)
        self.report({"ERROR" if failed else "INFO"}, status.message)
        return {"CANCELLED" if failed else "FINISHED"}


class Cancel(bpy.types.Operator):
    """Stop, and leave everything as it was"""

    bl_idname = "stableintrinsic.cancel"
    bl_label = "Cancel"
    bl_options = {"INTERNAL"}  # noqa: RUF012

    def execute(self, context: Context) -> set[str]:
        _ask_to_cancel()
        return {"FINISHED"}


def redraw(context: Context) -> None:
    for window in context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if (area.type, region.type) in (("VIEW_3D", "UI"), ("PREFERENCES", "WINDOW")):
                    region.tag_redraw()


_UNDO_HANDLERS = bpy.app.handlers.undo_pre, bpy.app.handlers.redo_pre  # undo frees what a job refers to


def _ask_to_cancel(*_: object) -> None:
    status.cancelling = True
