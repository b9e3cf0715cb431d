"""The managed environment. A local wheel stands in for the downloads: it lends the tests' own libraries."""

import os
import sys
import sysconfig
import time
import zipfile
from types import SimpleNamespace

import bpy
import pytest

from scenes import ball, new_image, textured, two_tone
from stableintrinsic_addon import cli
from stableintrinsic_addon.errors import ArtistError
from stableintrinsic_addon.runtime import install, worker
from stableintrinsic_addon.runtime.location import backend_python, environment_folder
from stableintrinsic_addon.runtime.torch_builds import Machine, choose_build

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def home(empty_scene, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "lender-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("lender.pth", sysconfig.get_path("purelib"))
        wheel.writestr("lender-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: lender\nVersion: 1\n")
        wheel.writestr(
            "lender-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("lender-1.dist-info/RECORD", "")
    for name, value in {
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": tmp_path,
        "STABLEINTRINSIC_HOME": tmp_path / "hém 家",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(install, "TORCH", "lender")
    monkeypatch.setattr(install, "dependencies", lambda: ["lender"])
    yield tmp_path / "hém 家"
    worker.backend.stop()


def test_install_use_break_and_remove(home, tmp_path, capsys, monkeypatch):
    (tmp_path / "user").mkdir()
    (tmp_path / "user/numpy.py").write_text("raise SystemExit('a broken numpy of the user')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "user"))
    assert cli.main(["install", "--cpu", "--online-mode"]) == 0
    said = capsys.readouterr().out
    assert "GB to download" in said.splitlines()[0] and "Installed in" in said
    assert backend_python().startswith(str(home)) and os.listdir(home) == ["stableintrinsic-env"]
    ball(textured(new_image(two_tone([1, 0, 0], [0, 0, 1]))))
    assert bpy.ops.stableintrinsic.estimate() == {"FINISHED"}

    (libraries := next(home.rglob("lender.pth")).parent).joinpath("torch.py").write_text(
        "raise OSError('c10.dll')"
    )
    assert (
        cli.main(["doctor"]) == 1
        and "torch does not work (c10.dll). Install Microsoft" in capsys.readouterr().err
    )
    libraries.joinpath("torch.py").write_text("import os; os._exit(9)")
    assert cli.main(["doctor"]) == 1 and "exit code 9 at torch" in capsys.readouterr().err

    monkeypatch.setattr(install, "TORCH", "no-such-package")
    assert (
        cli.main(["install", "--cpu", "--online-mode"]) == 1 and "no-such-package" in capsys.readouterr().err
    )
    assert libraries.exists() and os.listdir(home) == [
        "stableintrinsic-env"
    ]  # a failed repair spares the old one
    (environment_folder() / "pyvenv.cfg").write_text(f"home = {tmp_path / 'gone'}\n")
    with pytest.raises(ArtistError, match=r"moved or gone.*Repair"):
        backend_python()
    assert cli.main(["remove"]) == 0 and not os.listdir(home)


def test_cancelling_an_install_leaves_nothing(home):
    job = install.install(choose_build(Machine("linux", "x86_64")), online=True)
    while not list(home.rglob("pyvenv.cfg")):
        next(job)
    started = time.monotonic()
    job.close()
    assert time.monotonic() - started < 2
    time.sleep(0.5)
    assert not os.listdir(home)


def test_nothing_is_downloaded_offline_or_over_someone_elses_folder(home, capsys):
    assert (
        cli.main(["install"]) == 1 and "Allow Online Access" in capsys.readouterr().err and not home.exists()
    )
    environment_folder().mkdir(parents=True)
    assert cli.main(["install", "--online-mode"]) == 1 and "was not made by" in capsys.readouterr().err
    assert cli.main(["remove"]) == 0 and environment_folder().exists()


@pytest.mark.parametrize(
    ("machine", "flavour"),
    [
        (Machine("win32", "AMD64", (12.0, 581)), "cu130"),
        (Machine("win32", "AMD64", (12.0, 572)), "cu128"),  # too new a card for CUDA 12.6
        (Machine("linux", "x86_64", (6.1, 581)), "cu126"),  # too old a card for CUDA 13
        (Machine("linux", "x86_64", (3.5, 470)), "cpu"),
        (Machine("linux", "x86_64", None, True), "rocm6.4"),
        (Machine("win32", "AMD64"), ""),
        (Machine("darwin", "arm64"), ""),
    ],
)
def test_the_torch_build_fits_the_machine(machine, flavour):
    assert choose_build(machine).flavour == flavour


def test_windows_is_told_of_a_long_path_or_a_missing_runtime_before_the_download(tmp_path, monkeypatch):
    libraries = SimpleNamespace(ntdll=SimpleNamespace(RtlAreLongPathsEnabled=lambda: 0))
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    with pytest.raises(ArtistError, match="too long a path"):
        install._check_windows(tmp_path / ("x" * 70), libraries)
    with pytest.raises(ArtistError, match="Redistributable"):
        install._check_windows(r"C:\Users\someone\AppData\Local\stableintrinsic-env", libraries)


def test_an_idle_backend_leaves_and_comes_back(empty_scene, monkeypatch):
    worker.backend.stop()
    monkeypatch.setattr(worker, "IDLE_SECONDS", 0.2)
    assert worker.backend.start().process.wait(60) == 0
    monkeypatch.undo()
    assert worker.backend.start().process.poll() is None and backend_python() == sys.executable
