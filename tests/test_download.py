"""Downloads, from a local server that speaks as the hub does."""

import hashlib
import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import bpy
import pytest

from scenes import ball
from stableintrinsic_addon import cli
from stableintrinsic_addon.runtime.worker import backend

WEIGHTS = "unet/diffusion_pytorch_model.fp16.safetensors"
FILES = {"model_index.json": b"{}", WEIGHTS: bytes(range(256)) * 50_000, "unet/unwanted.bin": b"large"}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(self.content())

    def do_GET(self):
        if "/tree/" in self.path:
            listing = [
                {"type": "file", "path": path, "size": len(data), "oid": "0"}
                | {"lfs": {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 1}}
                for path, data in FILES.items()
            ]
            self.wfile.write(self.answer(json.dumps(listing).encode()))
            return
        if "/resolve/" not in self.path:
            self.send_error(404)
            return
        start = int(self.headers.get("Range", "bytes=0-")[6:].partition("-")[0])
        self.server.asked.append((self.path.partition("/main/")[2], start))
        data = self.answer(self.content()[start:], 206 if start else 200)
        fault = self.server.faults.pop() if self.server.faults and WEIGHTS in self.path else None
        self.wfile.write({"cut": data[:11_000_000], "garbled": data[::-1], None: data}[fault])

    def content(self):
        return FILES[self.path.partition("/main/")[2]]

    def answer(self, data, code=200):
        self.send_response(code)
        for header in [
            ("Content-Length", len(data)),
            ("ETag", f'"{len(data)}"'),
            ("X-Repo-Commit", "a" * 40),
        ]:
            self.send_header(*header)
        self.end_headers()
        return data

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.faults = [], []
        Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.delenv("HF_HUB_ETAG_TIMEOUT", raising=False)  # the client fails on a very long one
        monkeypatch.setenv("STABLEINTRINSIC_HOME", str(tmp_path))
        yield server
        server.shutdown()


def download():
    command = [sys.executable, "-m", "stableintrinsic", "download", "marigold"]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ)


def test_a_cut_transfer_goes_on_where_it_was(server, tmp_path):
    server.faults = ["cut"]
    done, folder = download(), tmp_path / "stableintrinsic-models/marigold"
    assert done.returncode == 0 and "2.6 GB" in done.stderr and "OpenRAIL" in done.stderr
    assert (folder / WEIGHTS).read_bytes() == FILES[WEIGHTS] and not (folder / "unet/unwanted.bin").exists()
    assert server.asked[-1][0] == WEIGHTS and server.asked[-1][1] > 0


def test_a_garbled_file_is_never_used_and_alone_is_fetched_again(server, tmp_path):
    server.faults = ["garbled"]
    assert "arrived damaged" in download().stderr and not list(tmp_path.rglob("downloaded.txt"))
    server.asked.clear()
    assert download().returncode == 0 and server.asked == [(WEIGHTS, 0)]


def test_blender_states_size_and_licence_and_goes_online_only_when_allowed(
    server, empty_scene, tmp_path, capsys
):
    ball()
    with pytest.raises(RuntimeError, match=r"2\.6 GB.*OpenRAIL.*Click Download"):
        bpy.ops.stableintrinsic.estimate(model="marigold")
    with pytest.raises(RuntimeError, match="Blender is offline"):
        bpy.ops.stableintrinsic.download(model="marigold")
    command = ["estimate", str(tmp_path / "none.glb"), "-o", str(tmp_path / "out.glb"), "--model", "marigold"]
    assert cli.main(command) == 1 and not server.asked
    said = capsys.readouterr()
    assert "2.6 GB" in said.out and "offline" in said.err
    backend.stop()  # the next one learns of the server
    cli.main([*command, "--online-mode"])
    assert (tmp_path / "stableintrinsic-models/marigold" / WEIGHTS).read_bytes() == FILES[WEIGHTS]
