"""Times every feature through each interface: python -m benchmarks [GROUP ...]

Each row has the time, its ratio to another in the same run, peak memory, and the seconds of each stage.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import stableintrinsic_addon

from . import interfaces, networks
from .inputs import Inputs
from .measuring import row

GROUPS = {
    group.__name__: group
    for group in (
        *(interfaces.starting, interfaces.scan, interfaces.photos, interfaces.sizes),
        *(interfaces.unwrapping, interfaces.huge, networks.waiting, networks.one_view, networks.four_views),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"all, or some of: {', '.join(GROUPS)}")
    names = parser.parse_args().groups or list(GROUPS)
    if unknown := set(names) - set(GROUPS):
        parser.error(f"There is no group called {min(unknown)}.")
    if len(names) > 1:  # one process each, or a group's memory would count towards the next one's
        for name in names:
            subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)
        return
    row(names[0].title(), "Time", "Ratio", "Memory", "Stages")
    stableintrinsic_addon.register()
    try:
        with tempfile.TemporaryDirectory() as folder:
            GROUPS[names[0]](Inputs(Path(folder)))
    finally:
        stableintrinsic_addon.unregister()


if __name__ == "__main__":
    main()
    os._exit(0)  # the bpy module can hang in its teardown once torch shares its process
