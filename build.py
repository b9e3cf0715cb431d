"""Sets up, tests and packages the project. Needs only Python."""

import argparse
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"

_IN_ZIP = (
    "__init__.py",
    "blender_manifest.toml",
    "LICENSE",
    "README.md",
    "CHANGELOG.md",
    "pyproject.toml",
    "docs/*",
    "stableintrinsic_addon/**/*.py",
    "backend/**/*.py",
    "backend/stableintrinsic/weights/*",
)
_PYTEST = "pytest -n auto --maxprocesses 4"
_CHECKS = {
    "test": ("ruff check", "ruff format --check", "mypy", f"{_PYTEST} --dist loadfile -m 'not slow'"),
    "slow": (f"{_PYTEST} -m slow",),
}


def python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


PYTHON = python_in(VENV)


def find_python(version: str) -> str | None:
    return sys.executable if sys.version.startswith(f"{version}.") else shutil.which(f"python{version}")


def start(*arguments: str) -> subprocess.Popen:
    return subprocess.Popen([str(PYTHON), *arguments], cwd=ROOT)


def run(*arguments: str) -> None:
    if code := start(*arguments).wait():
        sys.exit(code)


def set_up() -> None:
    """Make `.venv`, unless it already matches `pyproject.toml`."""
    stamp, wanted = VENV / "installed", hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    if not (base := find_python(version := (ROOT / ".python-version").read_text().strip())):
        sys.exit(f"Blender's module needs Python {version}. Install it, or run this with it.")
    print("Installing torch, bpy and the rest into .venv", flush=True)
    subprocess.run([base, "-m", "venv", "--clear", VENV], cwd=ROOT, check=True)
    run("-m", "pip", "install", "--quiet", "uv")  # it unpacks these 7 GB on every core
    run("-m", "uv", "pip", "install", "--quiet", "--editable", ".[dev]")
    stamp.write_text(wanted)


def build_zip(folder: Path) -> Path:
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text("utf-8"))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{manifest['id']}-{manifest['version']}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(file for pattern in _IN_ZIP for file in ROOT.glob(pattern)):
            archive.write(file, file.relative_to(ROOT))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["demo", *_CHECKS, "zip", "versions", "window"])
    parser.add_argument("blender", nargs="?", default="blender", help="the program that 'window' starts")
    args = parser.parse_args()
    task = args.task
    if task == "zip":
        print(build_zip(ROOT / "dist"))
        return
    set_up()
    if task == "demo":
        run("-m", "examples.demo", "demo")
    elif task not in _CHECKS:
        run("-m", "checks.run", *[args.blender] * (task == "window"))
    else:
        os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side instead
        os.environ["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"  # page faults take a tenth of their time
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # each child process would compile torch again
        running = {check: start("-m", *shlex.split(check)) for check in _CHECKS[task]}
        if failed := [check for check, process in running.items() if process.wait()]:
            sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
