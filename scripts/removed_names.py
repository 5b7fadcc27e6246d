"""Writes compat_matrix/removals.toml: which release of Python, or of a common library, lacks names that old code uses.

Usage: python scripts/removed_names.py WORK. It needs micromamba and uv, and installs each release under WORK.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ABCS = (
    "Callable Container Hashable Iterable Iterator Mapping MutableMapping MutableSequence MutableSet Sequence Set Sized"
)
NAMES = {
    "python": {
        "": "asynchat asyncore audioop cgi imghdr imp lib2to3 pipes",
        "collections": ABCS,
        "asyncio": "coroutine",
        "configparser": "SafeConfigParser",
        "fractions": "gcd",
        "inspect": "ArgSpec formatargspec getargspec",
        "pkgutil": "ImpImporter",
        "time": "clock",
    },
    "setuptools": {"": "pkg_resources"},
    "numpy": {
        "numpy": "asscalar bool complex float int long object str unicode warnings "
        "Inf Infinity NINF NaN PINF infty alltrue asfarray bool8 cast cfloat complex_ cumproduct find_common_type float_ "
        "in1d int0 issubclass_ issubsctype longfloat mat math obj2sctype product round_ sctypes sometrue string_ trapz "
        "unicode_ AxisError ComplexWarning RankWarning VisibleDeprecationWarning",
        "numpy.lib": "arraypad arraysetops function_base pad shape_base",
        "numpy.testing": "Tester",
    },
    "keras": {
        "keras": "engine preprocessing.text wrappers",
        "keras.backend": "abs concatenate int_shape mean shape sum",
        "keras.layers": "advanced_activations convolutional core merge normalization pooling recurrent",
        "keras.preprocessing.image": "ImageDataGenerator",
        "keras.utils": "conv_utils data_utils generic_utils layer_utils np_utils vis_utils",
    },
    "scipy": {
        "scipy": "interp",
        "scipy.integrate": "cumtrapz simps trapz",
        "scipy.linalg": "pinv2 tril triu",
        "scipy.misc": "central_diff_weights derivative",
        "scipy.signal": "blackman blackmanharris cwt gaussian hamming hann kaiser ricker triang tukey",
        "scipy.stats": "binom_test itemfreq median_absolute_deviation",
    },
}
# JAX drops names with every release, so all that these modules ever had are looked up.
WHOLE_MODULES = {
    "jax": "jax jax.core jax.dtypes jax.errors jax.experimental jax.experimental.pjit jax.interpreters.ad "
    "jax.interpreters.batching jax.interpreters.mlir jax.interpreters.partial_eval jax.interpreters.pxla "
    "jax.interpreters.xla jax.lax jax.lib jax.lib.xla_bridge jax.nn jax.numpy jax.random jax.scipy.linalg jax.sharding "
    "jax.tree_util jax.util"
}
JAX_RELEASES = "0.4.18 0.4.23 0.4.26 0.4.30 0.4.33 0.4.35 0.4.38 0.5.3 0.6.2 0.7.2 0.8.1 0.9.2 0.10.2 0.11.2 0.12.1"
# The Python on which each series is installed.
SERIES = {
    "python": {f"3.{minor}": f"3.{minor}" for minor in range(7, 15)},
    "setuptools": dict.fromkeys(("80", "81", "82"), "3.12"),
    "numpy": {f"1.{minor}": "3.9" for minor in range(19, 27)} | {f"2.{minor}": "3.12" for minor in range(6)},
    "keras": dict.fromkeys([*(f"2.{minor}" for minor in range(8, 16)), "3.0"], "3.10"),
    "jax": dict.fromkeys(JAX_RELEASES.split(), "3.12"),
    "scipy": {f"1.{minor}": "3.9" if minor < 14 else "3.12" for minor in range(6, 18)},
}
LOOK_UP = """
import importlib, json, sys

def exists(name):
    owner, _, last = name.rpartition(".")
    try:
        return bool(owner and hasattr(importlib.import_module(owner), last) or importlib.import_module(name))
    except (ImportError, RuntimeError):
        return False

print(json.dumps([name for name in sys.argv[1:] if not exists(name)]))
"""
LIST = """
import importlib, json, sys, types

def names(module):
    try:
        found = vars(importlib.import_module(module))
    except ImportError:
        return []
    own = (name for name, value in found.items() if not isinstance(value, types.ModuleType) and name != "annotations")
    return [f"{module}.{name}" for name in (*own, *found.get("_deprecations", ())) if not name.startswith("_")]

print(json.dumps([name for module in sys.argv[1:] for name in names(module)]))
"""
HEAD = """# Names that old packages use, and that a later Python or library lacks. scripts/removed_names.py writes this file.
# Those that programs commonly use are also in a GPU package's own file, each with its successor.
schema = 2

removals = [
"""
FOOT = ']\n\n[sources]\nlooked-up = "each name, in an install of each release that the script lists"\n'


def run(*words):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def beside(package, series):
    """What that release needs in order to import."""
    release = tuple(map(int, series.split(".")))
    if package == "keras":
        return [f"tensorflow-cpu=={series if release < (3,) else '2.16'}.*", "numpy<2"]
    if package == "jax":
        return [f"jaxlib=={series}", *(["numpy<2", "scipy<1.12"] if release < (0, 4, 30) else [])]
    return []


def interpreter(work, package, series):
    base, venv = work / f"py{SERIES[package][series]}", work / f"{package}{series}"
    if not base.exists():
        run("micromamba", "create", "-y", "-p", base, "-c", "conda-forge", f"python={SERIES[package][series]}")
    if package == "python":
        return base / "bin/python"
    if not venv.exists():
        run("uv", "venv", "--python", base / "bin/python", venv)
    run("uv", "pip", "install", "--python", venv, f"{package}=={series}.*", *beside(package, series))
    return venv / "bin/python"


def answer(python, program, words):
    return json.loads(run(python, "-c", program, *words).splitlines()[-1])


def rows(work, package):
    order = list(SERIES[package])
    pythons = [interpreter(work, package, series) for series in order]
    names = {f"{owner}.{last}".lstrip(".") for owner, lasts in NAMES.get(package, {}).items() for last in lasts.split()}
    for python in pythons if package in WHOLE_MODULES else ():
        names |= set(answer(python, LIST, WHOLE_MODULES[package].split()))
    lacking = [set(answer(python, LOOK_UP, names)) for python in pythons]
    spans = defaultdict(list)
    for name in sorted(names):
        history = "".join("-" if name in each else "+" for each in lacking)
        for gap in re.finditer(r"(?<=\+)-+", history):
            spans[gap.span()].append(name)
    for (first, after), gone in sorted(spans.items()):
        versions = f"{order[first]}-{order[after - 1] if after < len(order) else ''}"
        yield f'  {{ package = "{package}", versions = "{versions}", names = {json.dumps(gone)}, source = "looked-up", basis = "measured" }},\n'


if __name__ == "__main__":
    found = [row for package in SERIES for row in rows(Path(sys.argv[1]).resolve(), package)]
    (Path(__file__).parents[1] / "compat_matrix/removals.toml").write_text(HEAD + "".join(found) + FOOT)
