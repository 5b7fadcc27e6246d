"""Installs each requirements file, and holds `check` on the file against `check` on what was installed.

Linux, uv, gcc and the lab's cuobjdump; the stand-in driver plays three machines. uv runs the build scripts of packages
that come as source. About 8 GB at a time.
python -m scripts.prove_projects WORK FILE...
"""

import argparse
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

from scripts.proving_ground.cells import Cell
from scripts.proving_ground.environments import Environment
from scripts.proving_ground.workshop import REPO, SetupError, Workshop, remove

MACHINES = (("RTX 3090", 580), ("GTX 1080", 535), ("RTX 5090", 580))


def verdict_of(environment: Environment, *files: Path) -> tuple[str, set[str]]:
    """With the causes of its errors. The environment tells the files' Python too."""
    command = [sys.executable, "-m", "envdoctor", "check", *files, "--env", environment.prefix, "--format", "json"]
    report = json.loads(environment.run(command).stdout)
    return report["verdict"], {each["cause"] for each in report["findings"] if each["severity"] == "error"}


def disagreements(file: Path, shop: Workshop) -> int:
    created, count = Environment(shop, Cell(file.parent.name, "", f"-r {file}"), shop.scratch / "created"), 0
    try:
        created.create()
        for card, driver in MACHINES:
            machine = replace(created, cell=replace(created.cell, card=card, driver=driver))
            predicted, found = verdict_of(machine, file), verdict_of(machine)
            count += predicted != found
            print(file, card, "same" if predicted == found else f"DIFFERS: {predicted}, but", found, flush=True)
        return count
    finally:
        remove(created.folder)
        remove(shop.cache)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    shop, failures = Workshop(arguments.work.resolve(), Path(os.environ.get("ENVDOCTOR_LAB", REPO / ".lab"))), 0
    shop.open()
    for file in arguments.files:
        try:
            failures += disagreements(file.resolve(), shop)
        except SetupError as error:
            failures += 1
            print(f"{file}: FAILED: {error}", flush=True)
    shop.close()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
