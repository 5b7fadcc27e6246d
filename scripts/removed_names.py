"""Writes compat_matrix/removals.toml: which release of Python, or of a common library, lacks names that old code uses.

Usage: python scripts/removed_names.py WORK. It needs micromamba and uv, and installs each release under WORK.
"""

import json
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
    "scipy": {
        "scipy": "interp",
        "scipy.integrate": "cumtrapz simps trapz",
        "scipy.linalg": "pinv2 tril triu",
        "scipy.misc": "central_diff_weights derivative",
        "scipy.signal": "blackman blackmanharris cwt gaussian hamming hann kaiser ricker triang tukey",
        "scipy.stats": "binom_test itemfreq median_absolute_deviation",
    },
}
# The Python on which each series is installed.
SERIES = {
    "python": {f"3.{minor}": f"3.{minor}" for minor in range(7, 15)},
    "setuptools": dict.fromkeys(("80", "81", "82"), "3.12"),
    "numpy": {f"1.{minor}": "3.9" for minor in range(19, 27)} | {f"2.{minor}": "3.12" for minor in range(6)},
    "scipy": {f"1.{minor}": "3.9" if minor < 14 else "3.12" for minor in range(6, 18)},
}
LOOK_UP = """
import importlib, json, sys

def exists(name):
    owner, _, last = name.rpartition(".")
    try:
        return bool(owner and hasattr(importlib.import_module(owner), last) or importlib.import_module(name))
    except ImportError:
        return False

print(json.dumps([name for name in sys.argv[1:] if not exists(name)]))
"""
HEAD = """# Names that old packages use, and that a later Python or library lacks. scripts/removed_names.py writes this file.
# Those of a GPU package are in its file.
schema = 2

removals = [
"""
FOOT = ']\n\n[sources]\nlooked-up = "each name, in an install of every series"\n'


def run(*words):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def interpreter(work, package, series):
    base = work / f"py{SERIES[package][series]}"
    if not base.exists():
        run("micromamba", "create", "-y", "-p", base, "-c", "conda-forge", f"python={SERIES[package][series]}")
    if package == "python":
        return base / "bin/python"
    venv = work / f"{package}{series}"
    run("uv", "venv", "--allow-existing", "--python", base / "bin/python", venv)
    run("uv", "pip", "install", "--python", venv, "--only-binary", ":all:", f"{package}=={series}.*")
    return venv / "bin/python"


def rows(work, package):
    names = [f"{owner}.{last}".lstrip(".") for owner, lasts in NAMES[package].items() for last in lasts.split()]
    order = list(SERIES[package])
    lacking = {each: json.loads(run(interpreter(work, package, each), "-c", LOOK_UP, *names)) for each in order}
    spans = defaultdict(list)
    for name in names:
        places = [place for place, series in enumerate(order) if name in lacking[series]]
        if places and places[0] > 0:
            spans[places[0], places[-1] + 1].append(name)
    for (first, after), gone in sorted(spans.items()):
        versions = f"{order[first]}-{order[after - 1] if after < len(order) else ''}"
        yield f'  {{ package = "{package}", versions = "{versions}", names = {json.dumps(gone)}, source = "looked-up", basis = "measured" }},\n'


if __name__ == "__main__":
    found = [row for package in NAMES for row in rows(Path(sys.argv[1]).resolve(), package)]
    (Path(__file__).parents[1] / "compat_matrix/removals.toml").write_text(HEAD + "".join(found) + FOOT)
