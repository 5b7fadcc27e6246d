"""Creates the environments that `env` writes, and has each judged by its own import, a witness and `check --strict`.

Linux, micromamba, gcc and the lab's cuobjdump; the stand-in driver plays an RTX 3090. About 15 GB at a time.
python -m scripts.prove_environments WORK [--only SPEC]
"""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path

from scripts.proving_ground.cells import Cell
from scripts.proving_ground.environments import Environment
from scripts.proving_ground.truth import find_truth
from scripts.proving_ground.workshop import REPO, SetupError, Workshop, remove

ENVDOCTOR = (sys.executable, "-m", "envdoctor")
# Each spec, with the module that must import, and the framework whose witness speaks for it.
APPLICATIONS = {
    "sleap==1.4.1": ("sleap", "tensorflow"),
    "sleap": ("sleap_nn", "torch"),
    "cellpose": ("cellpose.models", "torch"),
    "deeplabcut": ("deeplabcut", "torch"),
    "ultralytics": ("ultralytics", "torch"),
    "faster-whisper": ("faster_whisper", "ctranslate2"),
}


def said_by(environment: Environment, *command: object) -> str:
    done = environment.run(list(command), timeout=1800)
    if done.returncode:
        raise SetupError(f"exit {done.returncode}: {(done.stdout + done.stderr)[-1500:]}")
    return done.stdout


def prove(spec: str, shop: Workshop) -> str:
    module, framework = APPLICATIONS[spec]
    plain = Environment(shop, Cell(spec, framework, spec, "micromamba"), shop.scratch / "created")
    plain.folder.mkdir()
    file = plain.folder / "environment.yml"
    try:
        said_by(plain, *ENVDOCTOR, "env", spec, "--default-indexes-only", "-o", file)
        shop.must("micromamba", "create", "-q", "-y", "-p", plain.prefix, "-f", file)
        active = replace(
            plain, typed=['eval "$(micromamba shell hook -s bash)"', f"micromamba activate {plain.prefix}"]
        )
        said_by(active, active.python, "-c", f"import {module}")
        truth = find_truth(active)
        if truth["truth"] != "works":
            raise SetupError(truth["words"])
        return said_by(active, *ENVDOCTOR, "check", "--strict", "--env", plain.prefix).splitlines()[0]
    finally:
        remove(plain.folder)
        remove(shop.cache)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", action="append", choices=APPLICATIONS)
    arguments = parser.parse_args()
    shop, failures = Workshop(arguments.work.resolve(), Path(os.environ.get("ENVDOCTOR_LAB", REPO / ".lab"))), 0
    shop.open()
    for spec in arguments.only or APPLICATIONS:
        try:
            print(f"{spec}: imports, and its witness works; {prove(spec, shop)}", flush=True)
        except SetupError as error:
            failures += 1
            print(f"{spec}: FAILED: {error}", flush=True)
    shop.close()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
