import atexit
import os
import sys

import bpy
import pytest

import stableintrinsic_addon
from examples.sample import make_scan
from scenes import pixels_of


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


@pytest.fixture
def empty_scene(addon):
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    return bpy.context.scene


@pytest.fixture(scope="session")
def scan(tmp_path_factory):
    """A GLB with sunlight baked in by Cycles, and its true sRGB albedo."""
    path = tmp_path_factory.mktemp("scan") / "scän 扫描.glb"
    return path, pixels_of(make_scan(path, size_px=256, samples=32))
