"""The backend as a child process, kept warm between runs. It speaks JSON lines over pipes."""

import atexit
import json
import os
import subprocess
import tempfile
from collections.abc import Generator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any

from ..errors import ArtistError
from .location import BACKEND_SOURCE, SET_UP_ADVICE, backend_python

Progress = tuple[str, float]
POLL_SECONDS = 0.02


class Backend:
    _log: IO[bytes]
    _events: "SimpleQueue[bytes]"

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._python = ""
        atexit.register(self.stop)

    def start(self) -> subprocess.Popen[bytes]:
        """Have it running. Call this early: it loads torch while Blender does other work."""
        python = backend_python()
        if self.process and self.process.poll() is None and python == self._python:
            return self.process
        self.stop()
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONHOME"}
        self._python, self._events, self._log = python, SimpleQueue(), tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self.process = subprocess.Popen(
                [python, "-B", "-P", "-m", "stableintrinsic.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=environment | {"PYTHONPATH": str(BACKEND_SOURCE)},
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            self._log.close()
            raise ArtistError(f"Cannot start the backend with {python} ({error}). {SET_UP_ADVICE}") from error
        Thread(target=_relay, args=(self.process.stdout, self._events), daemon=True).start()
        return self.process

    def run(self, request: dict[str, Any]) -> Generator[Progress, None, dict[str, Any]]:
        """Yield progress often until the report comes. Closing the generator kills the work."""
        process, progress = self.start(), ("Starting the backend", 0.0)
        assert process.stdin
        with suppress(OSError):  # if it is dead already, the end of its output says so below
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
        try:
            while "stage" in (event := self._next_event(process, progress)):
                progress = event["stage"], event["share"]
                yield progress
        except BaseException:
            self.stop()
            raise
        if "error" in event:
            raise ArtistError(event["error"])
        return dict(event["report"])

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            assert self.process.stdin
            with suppress(OSError):
                self.process.stdin.close()
            self._log.close()
            self.process = None

    def _next_event(self, process: subprocess.Popen[bytes], progress: Progress) -> dict[str, Any]:
        try:
            line = self._events.get(timeout=POLL_SECONDS)
        except Empty:
            line = b"\n"
        if line.startswith(b"{"):
            return dict(json.loads(line))
        if line:  # nothing yet, or a wrapper script's chatter
            return {"stage": progress[0], "share": progress[1]}
        code = process.wait()
        self._log.seek(0)
        last_words = "".join(self._log.read().decode(errors="replace").strip().splitlines()[-1:])
        memory_advice = "If memory ran out, close other programs or lower the texture size, and try again."
        advice = SET_UP_ADVICE if progress[1] == 0 else memory_advice
        raise ArtistError(
            f"The backend stopped with exit code {code}{last_words and ': '}{last_words}. {advice}"
        )


def _relay(pipe: IO[bytes], events: "SimpleQueue[bytes]") -> None:
    """Pipes cannot be polled on Windows, so a thread reads this one. It never touches bpy."""
    with pipe:
        for line in pipe:
            events.put(line)
    events.put(b"")


backend = Backend()
