"""Holds the frameworks that `check` predicts for each file against those that uv or micromamba resolves.

python scripts/compare_predictions.py FILE...

A file that names another index or channel, or that the solver cannot resolve, is counted apart.
uv runs the build scripts of packages that come as source.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from packaging.requirements import Requirement
from ruamel.yaml import YAML

from envdoctor.matrix import Matrix
from envdoctor.model.roles import Role
from envdoctor.model.versions import public, within

MACHINE = ("--gpu", "RTX 4090", "--driver", "580.95.05", "--platform", "linux-64")
PYTHONS_FOR_PINS = ("3.11", "3.10", "3.9", "3.8")
CATALOG = Matrix().catalog


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    return done.stdout if done.returncode == 0 or command[0] == sys.executable else None


def frameworks(versions):
    return {name: version for name, version in versions if CATALOG.role_of(name) in (Role.FRAMEWORK, Role.COMPANION)}


def exported(lock, python, extra):
    lines = output("uv", "export", "--frozen", "--no-hashes", "--no-emit-workspace", *extra, cwd=lock.parent) or ""
    pins = map(Requirement, re.findall(r"^[\w-]+==.*", lines, re.M))
    setting = {"python_version": python, "python_full_version": f"{python}.99"}
    return [(pin.name, str(pin.specifier)[2:]) for pin in pins if not pin.marker or pin.marker.evaluate(setting)]


def by_uv(file, python, extra):
    if file.name == "uv.lock":
        return exported(file, python, extra)
    platform = ("--python-platform", "x86_64-manylinux_2_35")
    text = output("uv", "pip", "compile", file, "--no-sources", *extra, "-p", python, *platform)
    return text and re.findall(r"^([\w-]+)==(\S+)", text, re.M)


def by_micromamba(file):
    with tempfile.TemporaryDirectory() as scratch:
        command = ("micromamba", "create", "--dry-run", "--json", "-y", "-p", f"{scratch}/env", "-f", file)
        text = output(*command, env={**os.environ, "CONDA_OVERRIDE_CUDA": "13.0"})
    links = json.loads(text)["actions"]["LINK"] if text else []
    return [(CATALOG.from_conda(link["name"]), link["version"]) for link in links]


def names_other_sources(file):
    """A lock is read without them."""
    lines = [line.partition("#")[0] for line in file.read_text(encoding="utf-8-sig").splitlines()]
    if file.suffix in (".yml", ".yaml"):
        channels = YAML(typ="safe").load(file).get("channels", ["defaults"])
        return bool(set(channels) - {"conda-forge", "nodefaults"}) or any(re.search("::|://", line) for line in lines)
    return file.suffix == ".txt" and any("://" in line for line in lines)


def compare(file):
    if names_other_sources(file):
        return "names other sources", ""
    answer = output(sys.executable, "-m", "envdoctor", "check", file, *MACHINE, "--format", "json")
    report = json.loads(answer) if answer else {"facts": {"packages": []}}
    ours = frameworks((each["name"], each["version"]) for each in report["facts"]["packages"])
    if not ours:
        return "no framework predicted", ""
    assumed = re.findall(r"for Python (3\.\d+)", " ".join(report["notes"]))
    stated = (report["facts"]["environment"] or {}).get("python_version") or next(iter(assumed), None)
    shown = next((each["variant"] for each in report["setups"] if each["verdict"] == report["verdict"]), "")
    extra = ["--extra", shown.removeprefix("extra ")] if shown.startswith("extra ") else []
    answers = (by_uv(file, python, extra) for python in ([stated] if stated else PYTHONS_FOR_PINS))
    solved = by_micromamba(file) if file.suffix in (".yml", ".yaml") else next(filter(None, answers), None)
    if not solved:
        return "not resolved", ""
    theirs = frameworks(solved)
    is_equal = all(name in theirs and (not v or within(public(theirs[name]), public(v))) for name, v in ours.items())
    return "equal" if is_equal else "differs", f"ours {ours}, theirs {theirs}"


if __name__ == "__main__":
    counts = Counter()
    for path in map(Path, sys.argv[1:]):
        outcome, detail = compare(path)
        counts[outcome] += 1
        print(path, outcome, detail, flush=True)
    print(dict(counts))
    sys.exit(bool(counts["differs"]))
