"""Tries the zip in other Blenders. `build.py versions` and `build.py window` start this."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from build import PYTHON, ROOT, build_zip, find_python, python_in
from examples.sample import make_scan

VERSIONS = {"4.2": "3.11", "4.5": "3.11", "5.0": "3.11", "5": "3.13"}
"""The start of each bpy version, of which the newest is taken, and the Python that it needs."""
HERE = Path(__file__).parent


def python_with_bpy(version: str) -> Path:
    environment = ROOT / "dist" / f"bpy-{version}"
    if not python_in(environment).exists():
        if not (base := find_python(VERSIONS[version])):
            sys.exit(f"bpy {version} needs python{VERSIONS[version]} on the PATH.")
        subprocess.run([base, "-m", "venv", environment], check=True)
    install = [
        str(python_in(environment)),
        "-m",
        "pip",
        "install",
        "--quiet",
        "--upgrade",
        f"bpy=={version}.*",
    ]
    subprocess.run([*install, *["numpy<2"] * (VERSIONS[version] == "3.11")], check=True)
    return python_in(environment)


def passes(command: list, scan: Path, results: Path | None = None) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder, backend = Path(name), os.environ.get("STABLEINTRINSIC_PYTHON", str(PYTHON))
        variables = os.environ | {"BLENDER_USER_RESOURCES": name, "STABLEINTRINSIC_PYTHON": backend}
        command = [*command, build_zip(folder), scan, results or folder]
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=900)
    passed = done.returncode == 0 and "PASSED" in done.stdout
    lines = [line for line in done.stdout.splitlines() if line.startswith(("PASSED", "Timed"))]
    print(*lines if passed else [done.stdout[-2000:], done.stderr[-4000:]], sep="\n", flush=True)
    return passed


def main(blender: str = "") -> bool:
    (ROOT / "dist").mkdir(exist_ok=True)
    make_scan(scan := ROOT / "dist" / "scan.glb", size_px=512, samples=16)
    if blender:
        (shots := ROOT / "dist" / "window").mkdir(exist_ok=True)
        window = ["--enable-event-simulate", "--window-geometry", "0", "0", "1400", "900"]
        return passes([blender, *window, "--python", HERE / "window.py", "--"], scan, shots)
    verdicts = [passes([python_with_bpy(version), HERE / "end_to_end.py"], scan) for version in VERSIONS]
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
