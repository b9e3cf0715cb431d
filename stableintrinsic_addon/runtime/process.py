"""A child process that is followed without blocking. It may speak in JSON lines, as the worker does."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any

from ..jobs import Job, Progress

POLL_SECONDS = 0.02


class Child:
    def __init__(self, command: Sequence[object], temporary: Path | None = None, **variables: str) -> None:
        """`variables` are added to the environment. With `temporary`, a kill leaves files only there."""
        if temporary:
            variables |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary))
        self.said: list[str] = []
        self._lines: SimpleQueue[bytes] = SimpleQueue()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONHOME"}
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment | {"PYTHONIOENCODING": "utf-8"} | variables,
            start_new_session=True,  # so that its own children can be stopped with it
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        Thread(target=_relay, args=(self.process.stdout, self._lines), daemon=True).start()

    def send(self, request: dict[str, Any]) -> None:
        assert self.process.stdin
        with suppress(OSError):  # if it is dead already, the end of its output says so
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
            self.process.stdin.flush()

    def follow(self, progress: Progress) -> Job[dict[str, Any]]:
        """Give its next event that is not progress. If it ends first, that is `{"exit": code}`."""
        while True:
            try:
                line = self._lines.get(timeout=POLL_SECONDS)
            except Empty:
                yield progress
                continue
            if not line:
                return {"exit": self.process.wait()}
            if not line.startswith(b'{"'):
                self.said.append(line.decode(errors="replace").rstrip())
            elif "stage" in (event := json.loads(line)):
                progress = event["stage"], event["share"]
                yield progress
            else:
                return dict(event)

    def last_words(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return "".join(
            [line for line in lines if line and not line.startswith("[notice]")][-1:] or self.said[-1:]
        )

    def close(self) -> None:
        if self.process.poll() is None:
            if sys.platform == "win32":
                self.process.kill()  # a venv's launcher takes its children with it
            else:
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()
        self._log.close()


def _relay(pipe: IO[bytes], lines: "SimpleQueue[bytes]") -> None:
    """Pipes cannot be polled on Windows, so a thread reads this one. It never touches bpy."""
    with pipe:
        for line in pipe:
            lines.put(line)
    lines.put(b"")
