import atexit
import os
import sys
from dataclasses import replace

import bpy
import pytest

import stableintrinsic_addon
from examples.sample import make_scan
from scenes import pixels_of
from stableintrinsic.models.checkpoint import read_compact, save_model
from stableintrinsic_addon.runtime.worker import backend


def pytest_sessionfinish(exitstatus):
    """Skip the interpreter's teardown, in which the bpy module can hang once torch shares its process."""

    def leave():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(int(exitstatus))

    atexit.register(leave)


@pytest.fixture(scope="session", autouse=True)
def no_managed_backend(tmp_path_factory):
    """The developer's own install must neither serve the tests nor be touched by them."""
    os.environ["STABLEINTRINSIC_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def addon():
    """The add-on, registered, with one warm backend for all tests."""
    stableintrinsic_addon.register()
    yield
    stableintrinsic_addon.unregister()


@pytest.fixture(scope="session")
def quick_model(tmp_path_factory):
    """The bundled weights on views of half the size, for tests that are not about accuracy."""
    model, folder = read_compact(), tmp_path_factory.mktemp("quick")
    model.config = replace(model.config, view_px=64)
    save_model(model, folder)
    return str(folder)


@pytest.fixture
def quick(monkeypatch, quick_model):
    """Has the add-on ask for that model in place of the bundled one."""
    run = backend.run
    monkeypatch.setattr(
        backend,
        "run",
        lambda asked: run(asked | {"model": quick_model} if asked.get("model") == "compact" else asked),
    )


@pytest.fixture
def empty_scene(addon):
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    return bpy.context.scene


@pytest.fixture(scope="session")
def scan(tmp_path_factory):
    """A GLB with sunlight baked in by Cycles, and its true sRGB albedo."""
    path = tmp_path_factory.mktemp("scan") / "scän 扫描.glb"
    return path, pixels_of(make_scan(path, size_px=256, samples=32))
