"""Prints compat_matrix/dependencies.toml: the bounds that the frameworks' releases put on other packages.

python scripts/framework_dependencies.py > compat_matrix/dependencies.toml
"""

import io
import json
import re
import zipfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import groupby

from packaging.version import Version
from remote_wheels import RangeFile, files_of, linux_wheels, open_wheel

from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import is_nvidias
from envdoctor.matrix.package_rows import Pairing, Tie
from envdoctor.model.requirement import InstallTarget, Requirement, satisfies

SINCE = {"torch": "2.0", "tensorflow": "1.13", "jax": "0.4.20", "onnxruntime-gpu": "1.12", "vllm": "0.6.6"}
PYTHONS = ("3.8", "3.9", "3.10", "3.11", "3.12")
TELL_THE_PYTHON = (
    "numpy", "scipy", "pandas", "pillow", "matplotlib", "h5py", "scikit-learn", "scikit-image", "numba", "llvmlite",
    "opencv-python", "opencv-python-headless", "opencv-contrib-python", "sentencepiece", "grpcio", "pyarrow", "av", "onnx",
    "gensim", "statsmodels", "open3d", "ray", "mediapipe", "tokenizers",
)  # fmt: skip
# Known bugs name these. Which release an open line gets depends on the Python, and some hold another back.
HELPERS = {
    "transformers": "4.18", "diffusers": "0.10", "peft": "0.3", "e3nn": "0.4", "keras": "2.6", "tensorboard": "2.3",
    "huggingface-hub": "0.4", "protobuf": "3.19", "pytorch-lightning": "1.3", "tensorflow-probability": "0.11",
    "starlette": "0.20", "httpx": "0.22", "fastapi": "0.68", "torch-geometric": "2.4", "monai": "1.3", "pyro-ppl": "1.8",
    "fastai": "2.7", "geoopt": "0.5", "controlnet-aux": "0.0.9", "snac": "1.2", "schnetpack": "2.0", "keras-hub": "0.22",
    "keras-nlp": "0.22", "keras-cv": "0.7", "tensorflow-hub": "0.13", "gradio-client": "0.2", "flax": "0.12",
}  # fmt: skip
HELD_BACK = ("huggingface-hub", "protobuf", "torchmetrics", "starlette")
COMPILED_NEEDS = ("tokenizers",)  # a helper that caps one of these ends at the last Python that has its wheels
NEWEST_MINOR = 15  # where the span of a wheel for the stable ABI ends
# Of their many, those that projects pin themselves.
ONLY = {
    "tensorflow": ("numpy", "protobuf", "keras", "tensorboard", "h5py", "ml-dtypes", "typing-extensions", "tensorflow-estimator", "flatbuffers", "absl-py", "grpcio"),
    "vllm": ("transformers", "tokenizers", "numpy", "numba", "pydantic", "fastapi", "openai", "ray", "pyzmq", "protobuf", "typing-extensions"),
}  # fmt: skip
# A patch moves a follower only to the releases that its file pairs with a framework's.
RELEASES = {"vllm": {row.pin for row in Matrix().catalog.identify("vllm").rows(Pairing)}}


def oldest_jaxlib(version):
    """jax checks this on import, also in the releases whose metadata leaves it out."""
    wheels = [file["url"] for file in files_of("jax") if file["filename"].startswith(f"jax-{version}-")]
    with zipfile.ZipFile(io.BufferedReader(RangeFile(wheels[0]), 1 << 16)) as wheel:
        floor = re.search(r"""_minimum_jaxlib_version = ["']([\d.]+)""", wheel.read("jax/version.py").decode())[1]
    return Requirement("jaxlib", f">={floor}")


def bounds(package, version):
    """NVIDIA's wheels are left out, since they differ between a release's builds."""
    wheel = open_wheel("jaxlib" if package == "jax" else package, version, 1 << 16)
    metadata = wheel.read(next(name for name in wheel.namelist() if name.endswith(".dist-info/METADATA"))).decode()
    lines = filter(None, map(Requirement.parse_or_none, re.findall(r"^Requires-Dist: (.*)", metadata, re.M)))
    lines = [*lines, *([oldest_jaxlib(version)] if package == "jax" else [])]
    return sorted(
        each.name + each.specifier + (f"; {each.marker}".replace('"', "'") if each.marker else "")
        for each in lines
        if each.specifier and each.applies_to(InstallTarget()) and not is_nvidias(each.name)
        if each.name in ONLY.get(package, [each.name]) and not each.name.startswith("nvidia-")
    )


def newest_requirements(package, python):
    """Of the release that pip takes on that Python, if it has a wheel."""
    wheels = {}
    for file in files_of(package):
        found = re.fullmatch(r"[^-]+-([\d.]+(?:post\d+)?)-.*(any|linux.*x86_64)\.whl", file["filename"])
        if found and not file.get("yanked") and satisfies(f"{python}.99", file.get("requires-python") or ""):
            wheels[Version(found[1])] = file["url"]
    return requirements_in(wheels[max(wheels)]) if wheels else []


@cache
def requirements_in(address):
    with zipfile.ZipFile(io.BufferedReader(RangeFile(address), 1 << 16)) as wheel:
        name = min((name for name in wheel.namelist() if name.endswith(".dist-info/METADATA")), key=len)
        lines = re.findall(r"^Requires-Dist: (.*)", wheel.read(name).decode(), re.M)
    return list(filter(None, (Requirement.parse_or_none(line.strip()) for line in lines)))


def floors_row(framework, package):
    """A later install of it with no pin replaces a framework that is older than this."""

    def floor(python):
        asks = (each for each in newest_requirements(package, python) if each.name == framework)
        clauses = [clause for each in asks if each.applies_to(InstallTarget("linux-64", python)) for clause in each.clauses]  # fmt: skip
        return next((bound for sign, bound in clauses if sign == ">=" and Version(bound) >= Version("1.8")), None)

    bounds = []
    for bound, group in groupby(PYTHONS, key=floor):
        first, *_, last = [*(pythons := list(group)), pythons[-1]]
        marker = f"python_version >= '{first}'" + (f" and python_version <= '{last}'" if last != PYTHONS[-1] else "")
        bounds += [f"{framework}>={bound}; {marker}"] if bound else []
    row = f'  {{ package = "{package}", releases = [], bounds = {json.dumps(bounds)}, source = "metadata", basis = "measured" }},'  # fmt: skip
    return row if bounds else None


def print_floors(catalog):
    for framework in (profile for profile in catalog if profile.has_variants):
        untied = (p for p in catalog if p.identity.built_on == framework.name and not p.rows(Tie))
        names = {*framework.packaging.brought_by, *(p.name for p in untied if not p.packaging.source_only)}
        with ThreadPoolExecutor(4) as pool:
            print(*filter(None, pool.map(partial(floors_row, framework.name), sorted(names))), sep="\n")


def pythons_by_series(package):
    """For each series, the first release that has a Linux wheel for each minor of Python."""
    firsts = defaultdict(dict)
    pattern = rf"(?i){package.replace('-', '_')}-((\d+\.\d+)[\d.]*)-(?:\d-)?cp3(\d+)-(\w+)-.*linux.*x86_64\.whl"
    for found in filter(None, (re.fullmatch(pattern, file["filename"]) for file in files_of(package))):
        for minor in range(int(found[3]), (NEWEST_MINOR if found[4] == "abi3" else int(found[3])) + 1):
            firsts[found[2]][minor] = min(found[1], firsts[found[2]].get(minor, found[1]), key=Version)
    return {series: firsts[series] for series in sorted(firsts, key=Version)}


def python_bounds(package, firsts):
    """With the patch release that a Python came with, where the first of the series lacks it."""
    late = [minor for minor in sorted(firsts) if minor >= 8 and firsts[minor] != min(firsts.values(), key=Version)]
    patches = [f"{package}>={firsts[minor]}; python_version == '3.{minor}'" for minor in late if minor <= 12]
    return [f"python>=3.{min(firsts)},<3.{max(firsts) + 1}", *patches]


def numpy_caps(package, series):
    """Those of the last release of the series."""
    wheels = linux_wheels(package)
    last = max((each for each in wheels if each.startswith(f"{series}.")), key=Version, default=None)
    return [
        f"numpy{sign}{bound}" + (f"; {each.marker}".replace('"', "'") if each.marker else "")
        for each in (requirements_in(wheels[last]) if last else ())
        for sign, bound in each.clauses
        if each.name == "numpy" and sign[0] == "<" and each.applies_to(InstallTarget())
    ]


def print_pythons(package):
    """The Pythons that each series has Linux wheels for. A pin on it shows which the project was written for."""
    found = pythons_by_series(package)
    wanted = [series for series, firsts in found.items() if max(firsts) >= 7 and min(firsts) <= 12]
    with ThreadPoolExecutor(4) as pool:
        caps = dict(zip(wanted, pool.map(partial(numpy_caps, package), wanted), strict=True))
    for asks, group in groupby(wanted, key=lambda series: [*python_bounds(package, found[series]), *caps[series]]):
        print(f'  {{ package = "{package}", releases = {json.dumps([*group])}, bounds = {json.dumps(asks)}, source = "files", basis = "measured" }},')  # fmt: skip


def helper_bounds(files):
    """Of one series, oldest first. Floors on other packages differ within it, so only that of the hub's major is kept."""
    floor = re.search(r">= ?(3\.\d+)", files[0].get("requires-python") or "")
    needed = (each for each in requirements_in(files[-1]["url"]) if each.name in HELD_BACK and not each.marker)
    firsts = (each for each in requirements_in(files[0]["url"]) if each.name == "huggingface-hub" and not each.marker)
    floors = {each.name: [">=1"] for each in firsts if any(re.match(r">=[1-9]", own) for own in each.floors)}
    caps = (each.name + ",".join((*floors.get(each.name, ()), *caps_in(each))) for each in needed)
    return [f"python>={floor[1] if floor else '3.6'}{python_cap(requirements_in(files[-1]['url']))}", *sorted(caps)]


def caps_in(requirement):
    return [sign.replace("==", "<=") + bound for sign, bound in requirement.clauses if sign[0] == "<" or sign == "=="]


def python_cap(needs):
    for need in (each for each in needs if each.name in COMPILED_NEEDS and not each.marker):
        firsts = (item for each in pythons_by_series(need.name).values() for item in each.items())
        last = max((minor for minor, version in firsts if need.accepts(version)), default=NEWEST_MINOR)
        return f",<3.{last + 1}" if last < NEWEST_MINOR else ""
    return ""


def print_helper(package, first):
    wheels, by_series = {}, defaultdict(list)
    for file in files_of(package):
        found = re.fullmatch(r"[^-]+-([\d.]+)-(py2\.)?py3-none-any\.whl", file["filename"])
        if found and not file.get("yanked") and Version(found[1]) >= Version(first):
            wheels[Version(found[1])] = file
    for version in sorted(wheels):
        by_series[f"{version.major}.{version.minor}"].append(wheels[version])
    with ThreadPoolExecutor(4) as pool:
        asked = dict(zip(by_series, pool.map(helper_bounds, by_series.values()), strict=True))
    for asks, group in groupby(asked, key=asked.get):
        print(f'  {{ package = "{package}", releases = {json.dumps([*group])}, bounds = {json.dumps(asks)}, source = "series", basis = "measured" }},')  # fmt: skip


def main():
    print("# What the frameworks' releases ask of other packages. scripts/framework_dependencies.py writes this file.")
    print("schema = 2\n\ndependencies = [")
    for package, first in SINCE.items():
        published = linux_wheels("jaxlib" if package == "jax" else package)
        versions = sorted((each for each in published if Version(each) >= Version(first)), key=Version)
        versions = [each for each in versions if each in RELEASES.get(package, [each])]
        with ThreadPoolExecutor(4) as pool:
            asked = list(pool.map(bounds, [package] * len(versions), versions))
        for asks, group in groupby(zip(versions, asked, strict=True), key=lambda each: each[1]):
            releases = json.dumps([version for version, _ in group])
            if asks:
                print(f'  {{ package = "{package}", releases = {releases}, bounds = {json.dumps(asks)}, source = "metadata", basis = "measured" }},')  # fmt: skip
    for package in TELL_THE_PYTHON:
        print_pythons(package)
    for package, first in HELPERS.items():
        print_helper(package, first)
    print_floors(Matrix().catalog)
    print(
        ']\n\n[sources]\nfiles = "the names of its Linux wheels, and their Requires-Dist"\nseries = "the metadata of the first and last wheel of each series"\nmetadata = "Requires-Dist in each Linux wheel; for JAX, in jaxlib\'s, and the floor in jax/version.py"'
    )


if __name__ == "__main__":
    main()
