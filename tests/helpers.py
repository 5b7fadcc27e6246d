import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from envdoctor.matrix import Matrix
from envdoctor.matrix.store import Store, bundled_folder
from envdoctor.model.snapshot import Environment, Package, Snapshot
from envdoctor.rules import judge
from envdoctor.sources.assumed import assume
from envdoctor.sources.saved import dump_snapshot

ROOT = Path(__file__).parent.parent
MATRIX = Matrix(Store(bundled_folder()))
UNDER_WINE = sys.platform == "win32" and "ENVDOCTOR_TEST_WINE" in os.environ
RTX4090 = "NVIDIA GeForce RTX 4090,8,9,24564,400,0"
RTX3090 = "NVIDIA GeForce RTX 3090,8,6,24576,400,0"
GTX1080 = "NVIDIA GeForce GTX 1080,6,1,8192,300,0"
DRIVERS = {"580": "580.65.06,13000", "565": "565.57.01,12070", "566": "566.03,12070", "535": "535.104.05,12020"}
SAVED_AS = {
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "colour": lambda text: "".join(f"\x1b[32m{line}\x1b[0m\n" for line in text.splitlines()).encode(),
}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def needs(program):
    return pytest.mark.skipif(sys.platform != "linux" or not shutil.which(program), reason=f"needs {program} on Linux")


def machine(gpus="RTX 4090", driver="580.65.06", packages=(), platform="linux-64", python="3.11", **facts):
    """A snapshot of a machine. Packages are Package values, or `name==version` text."""
    base = assume(Snapshot(), MATRIX, [gpus] if isinstance(gpus, str) else gpus, driver, platform)
    installed = tuple(p if isinstance(p, Package) else Package(*p.split("=="), installer="pip") for p in packages)
    environment = Environment("/env", "/env/bin/python", python, "venv")
    return replace(base, **{"origin": "machine", "packages": installed, "environment": environment, **facts})


def faults(snapshot, **policy):
    return [(f.severity, f.cause) for f in judge(snapshot, MATRIX, **policy).findings if f.severity != "info"]


def commands(finding):
    return " ".join(command for remedy in finding.remedies for command in remedy.commands)


def saved(snapshot, name="machine.json"):
    Path(name).write_text(dump_snapshot(snapshot), encoding="utf-8")
    return name


def write(root, files):
    for name, text in files.items():
        path = Path(root) / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        if text.startswith("#!"):
            path.chmod(0o755)
    return Path(root)


def venv_on_disk(root, packages=(), files=None, python="3.11.7"):
    """The records of an environment, with no interpreter: a probe that tried to run it would fail."""
    site = Path(root) / ("Lib" if os.name == "nt" else "lib/python" + ".".join(python.split(".")[:2])) / "site-packages"
    write(root, {"pyvenv.cfg": f"version = {python}\n"})
    write(site, {f"{name}.dist-info/METADATA": "" for name in packages} | (files or {"empty.txt": ""}))
    return Path(root)


def torch_files(version, cuda):
    return {
        "torch/__init__.py": "raise SystemExit('imported')",
        "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n",
    }


def shared_library(path, *flags, source="int nothing;"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    command = [
        "gcc",
        "-shared",
        "-fPIC",
        f"-Wl,-soname,{Path(path).name}",
        "-Wl,--no-as-needed",
        "-o",
        path,
        "-xc",
        "-",
        "-xnone",
    ]
    subprocess.run([*command, *map(str, flags)], input=source.encode(), check=True)
    return Path(path)


def wheel(folder, name, version, files, requires=(), python=None):
    Path(folder).mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + (f"Requires-Python: {python}\n" if python else "")
        + "".join(f"Requires-Dist: {line}\n" for line in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    path = Path(folder) / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in files.items():
            archive.writestr(member, content)
        archive.writestr(f"{info}/RECORD", "".join(f"{member},,\n" for member in (*files, f"{info}/RECORD")))
    return path
