"""The backend as a child process, kept warm between runs."""

import atexit
import time
from typing import Any

from ..errors import ArtistError
from ..jobs import Job
from ..shared import BACKEND_SOURCE
from .location import backend_python
from .process import Child

IDLE_SECONDS = 180.0
_STARTING = "Starting the backend", 0.0


def start_backend(python: str, module: str, *arguments: object) -> Child:
    """Run a module of the backend's source, which that Python need not have installed."""
    try:
        return Child([python, "-B", "-P", "-m", module, *arguments], PYTHONPATH=str(BACKEND_SOURCE))
    except OSError as error:
        raise ArtistError(
            f"Cannot start the backend with {python} ({error}). Install or repair it."
        ) from error


class Backend:
    def __init__(self) -> None:
        self.child: Child | None = None
        self._python, self._idle_since = "", 0.0
        atexit.register(self.stop)

    def start(self) -> Child:
        """Have it running. Call this early: it loads torch while Blender does other work."""
        python = backend_python()
        about_to_leave = time.monotonic() - self._idle_since > 0.9 * IDLE_SECONDS
        if (
            not self.child
            or self.child.process.poll() is not None
            or python != self._python
            or about_to_leave
        ):
            self.stop()
            self._python, self._idle_since = python, time.monotonic()
            self.child = start_backend(python, "stableintrinsic.worker", IDLE_SECONDS)
        return self.child

    def run(self, request: dict[str, Any]) -> Job[dict[str, Any]]:
        """Give the request's report. Cancelling kills the process."""
        child = self.start()
        child.send(request)
        try:
            event = yield from child.follow(_STARTING)
        except BaseException:
            self.stop()
            raise
        self._idle_since = time.monotonic()
        if "exit" in event:
            cause = child.last_words()
            raise ArtistError(
                f"The backend stopped with exit code {event['exit']}{cause and ': '}{cause}. "
                "If memory ran out, lower the texture size and try again. "
                "Otherwise Install, Repair or Check it in the preferences."
            )
        if "error" in event:
            raise ArtistError(event["error"])
        return dict(event["report"])

    def stop(self) -> None:
        if self.child:
            self.child.close()
            self.child = None


backend = Backend()
