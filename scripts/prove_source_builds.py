"""Builds the example of each row of compat_matrix/source_builds.toml: it must fail as it is, and build with the cure.

python scripts/prove_source_builds.py [PACKAGE...]

It needs micromamba and a C++ compiler, and runs those packages' own setup.py.
"""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from envdoctor.matrix import Matrix
from envdoctor.matrix.rows import SourceBuild


def builds(line: str, python: str, tools: Sequence[str], folder: Path) -> bool:
    prefix = folder / "-".join([python, *tools]).replace("<", "")
    if not prefix.exists():
        create = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge", "--override-channels"]
        subprocess.run([*create, f"python={python}", "pip", *tools], check=True, capture_output=True)
    wheel = [str(prefix / "bin" / "python"), "-m", "pip", "wheel", "--no-cache-dir", "--no-deps", "-w", str(folder)]
    return subprocess.run([*wheel, line], capture_output=True).returncode == 0


def holds(row: SourceBuild, folder: Path) -> bool:
    release, python = row.example.split()
    line = f"{row.package}=={release}"
    fails = not builds(line, python, (), folder)
    if not (row.instead or row.builds_with):
        print(f"{line} on Python {python}: {'fails' if fails else 'BUILDS'}, and no cure is known")
        return fails
    is_cured = builds(row.instead, python, (), folder) if row.instead else builds(line, python, row.builds_with, folder)
    print(f"{line} on Python {python}: {'fails' if fails else 'BUILDS'}, {'cured' if is_cured else 'NOT CURED'}")
    return fails and is_cured


def main() -> int:
    rows = [row for row in Matrix().rows(SourceBuild) if row.package in sys.argv[1:] or not sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        results = [holds(row, Path(folder)) for row in rows]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
