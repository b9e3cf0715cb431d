import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from PIL import Image

from build import ROOT, build_zip
from stableintrinsic import __version__


@pytest.fixture
def python(tmp_path):
    """An interpreter that has the dependencies and not the project."""
    venv.create(tmp_path / "env")
    paths = sysconfig.get_paths("venv", {"base": tmp_path / "env", "platbase": tmp_path / "env"})
    Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = Path(paths["scripts"], "python")
    assert subprocess.run(
        [python, "-c", "import stableintrinsic"], cwd=tmp_path, capture_output=True
    ).returncode
    return python


def run(*command, cwd, **environment):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, encoding="utf-8", timeout=240
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_zip_installs_into_an_empty_profile_and_runs(python, scan, tmp_path):
    (profile := tmp_path / "prófile 用户").mkdir()
    output = run(
        python,
        ROOT / "checks/end_to_end.py",
        build_zip(tmp_path),
        scan[0],
        tmp_path,
        cwd=tmp_path,
        BLENDER_USER_RESOURCES=str(profile),
    )
    assert "PASSED" in output


def test_pip_installs_a_working_command_with_its_weights(python, tmp_path):
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", ROOT, cwd=tmp_path)
    Image.radial_gradient("L").save(tmp_path / "ball.png")
    run(python.with_name("stableintrinsic"), "estimate", "ball.png", "-o", "out", cwd=tmp_path)
    assert Image.open(tmp_path / "out/views/ball_albedo.png").size == (256, 256)


def test_the_backend_never_loads_bpy_and_help_loads_no_torch():
    script = (
        "import sys, stableintrinsic.cli, stableintrinsic_addon.cli; assert 'torch' not in sys.modules;"
        "import stableintrinsic.worker, stableintrinsic.training.trainer; print('bpy' in sys.modules)"
    )
    assert run(sys.executable, "-c", script, cwd=ROOT).strip() == "False"


def test_the_manifest_has_the_backends_version():
    assert tomllib.loads((ROOT / "blender_manifest.toml").read_text())["version"] == __version__
