"""Makes a lit sample, estimates it and draws a contact sheet: python -m examples.demo FOLDER"""

import sys
from pathlib import Path

from stableintrinsic_addon import cli
from stableintrinsic_addon.export.models import export_model
from stableintrinsic_addon.jobs import finish

from .sample import make_scan
from .sheet import write_sheet


def main(folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    make_scan(folder / "scan.glb", size_px=1024, samples=32)
    if code := cli.main(
        ["estimate", str(folder / "scan.glb"), "-o", str(folder / "result.glb"), "--overwrite"]
    ):
        return code
    finish(export_model(folder / "result.blend", overwrite=True))
    write_sheet(folder / "scan.glb", folder / "result.glb", folder / "sheet.png")
    print(f"\nWrote scan.glb, result.glb, result.blend and sheet.png to {folder}")
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute()))
