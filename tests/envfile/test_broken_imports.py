"""A package that imports a name which another's release lacks."""

import subprocess
import sys
import zipfile

import pytest

from envdoctor.envfile.offered_names import lacked_by
from envdoctor.envfile.package_code import Reading
from envdoctor.envfile.undeclared_imports import undeclared_imports
from envdoctor.envfile.uv import Release
from envdoctor.model.snapshot import Package
from tests.envfile.helpers import ADA, specs
from tests.helpers import MATRIX, needs
from tests.mirror import TORCH_NEEDS

INIT, CLIENT = "wire/__init__.py", "wire/client.py"
USES_IT = "from wire.client import Retry\n"
with_solvers = needs("micromamba")


def lacked_and_failing(folder, files):
    path = folder / "wire-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in {INIT: "", **files}.items():
            wheel.writestr(name, text)
    code = f"import sys; sys.path.append({str(path)!r})\n{USES_IT}"
    lacked = lacked_by(Release("wire", "1", None, (str(path),)), frozenset(["wire.client.Retry"]))
    return lacked, bool(subprocess.run([sys.executable, "-c", code], capture_output=True).returncode)


@pytest.mark.parametrize(
    "files",
    [
        {CLIENT: "class Retry: pass"},
        {CLIENT: "for Retry in [1]: pass"},
        {CLIENT: "try:\n from nowhere import Retry\nexcept ImportError:\n import os as Retry"},
        {CLIENT: "def make():\n global Retry\n Retry = 1\nmake()"},
        {CLIENT: "from .errors import *", "wire/errors.py": "from .client import *\nRetry = 1"},
        {CLIENT: "from other import *", "other.py": "Retry = 1"},
        {CLIENT: "def __getattr__(name): return 1"},
        {CLIENT: "if True:\n from .lazy import __getattr__", "wire/lazy.py": "def __getattr__(name): return 1"},
        {CLIENT: "def make(): globals()['Re' + 'try'] = 1\nmake()"},
        {CLIENT: "locals().update({'Retry': 1})"},
        {CLIENT: "exec('Retry = 1')"},
        {
            CLIENT: "import fill\nfill.up(__name__)",
            "fill.py": "import sys\ndef up(name): setattr(sys.modules[name], 'Re' + 'try', 1)",
        },
        {CLIENT: "import sys\nsetattr(sys.modules[__name__], 'Re' + 'try', 1)"},
        {CLIENT: "", INIT: "from . import client\nclient.Retry = 1"},
        {INIT: "import sys\nfrom . import new\nsys.modules['wire.client'] = new", "wire/new.py": "Retry = 1"},
        {"wire/client/__init__.py": "", "wire/client/Retry.py": ""},
    ],
)
def test_no_name_is_missed_that_python_finds(tmp_path, files):
    assert lacked_and_failing(tmp_path, files) == ([], False)


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({}, "wire.client"),
        ({CLIENT: "import logging\nlogging.getLogger(__name__)"}, "wire.client.Retry"),
        ({CLIENT: "", INIT: "from . import client\nRetry = 1"}, "wire.client.Retry"),
        (
            {CLIENT: "def f():\n Retry = locals()\nclass A:\n Retry = 1\n def __getattr__(s, n): pass"},
            "wire.client.Retry",
        ),
        ({CLIENT: "from .errors import *", "wire/errors.py": "Other = 1"}, "wire.client.Retry"),
    ],
)
def test_a_name_is_missed_where_python_misses_it(tmp_path, files, name):
    assert lacked_and_failing(tmp_path, files) == ([name], True)


@pytest.fixture
def logger(mirror, solved):
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    for version, code in {"0.9": "Retry = 1", "1.0.0": "Retry = 1", "1.0.1": "Retry = 1", "1.1": "", "2.0": ""}.items():
        mirror.wheel(f"wire {version}", files={INIT: "", CLIENT: code})
    for version, code in {"0.7": "import wire", "0.8": USES_IT}.items():
        mirror.wheel(f"logger {version}", "wire", files={"logger/__init__.py": code})
    return lambda *lines: solved(["python=3.12"], ["torch==2.7.1", *lines], **ADA)


@with_solvers
def test_an_open_dependency_is_held_at_its_last_series_with_the_name(logger):
    result = logger("logger==0.8")
    assert specs(result)[-2:] == ["logger==0.8", "wire<1.1"]
    assert "logger 0.8 imports wire.client.Retry, which wire 2.0 lacks" in result.err


@with_solvers
@pytest.mark.parametrize("line", ["wire==2.0", "wire>=1.1"])
def test_an_open_line_gives_way_to_what_the_file_asks_of_the_dependency(logger, line):
    assert specs(logger("logger", line))[-2:] == ["logger<0.8", line]


@with_solvers
def test_two_pins_that_fail_together_get_a_warning(logger):
    said = logger("logger==0.8", "wire==2.0").err
    assert "Unchanged" in said and "which wire 2.0 lacks, so its import will fail" in said


@with_solvers
def test_a_pair_that_works_is_left_alone(logger):
    said = logger("logger==0.8", "wire<1.1").err
    assert "Unchanged" in said and "lacks" not in said


def test_a_package_that_makes_names_on_demand_hides_nothing_of_its_submodules(tmp_path):
    files = {INIT: "def later(name): return lambda _: 1\n__getattr__ = later(__name__)", CLIENT: ""}
    assert lacked_and_failing(tmp_path, files) == (["wire.client.Retry"], True)


@with_solvers
def test_a_name_that_a_pure_framework_lacks_gets_a_warning(mirror, solved):
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    mirror.wheel("jax 0.4.38", files={"jax/__init__.py": "", "jax/export.py": ""})
    mirror.wheel("converter 1.0", "jax", files={"converter/__init__.py": "from jax.export import shapes"})
    said = solved(["python=3.12"], ["torch==2.7.1", "converter==1.0"], **ADA).err
    assert "imports jax.export.shapes, which jax 0.4.38 lacks, so its import will fail" in said


@with_solvers
@pytest.mark.parametrize(
    ("code", "lines", "added"),
    [
        ("import yaml", [], ["pyyaml"]),
        ("import yaml", ["settings"], []),
        ("try:\n import yaml\nexcept ImportError:\n pass", [], []),
        ("def load():\n import yaml\nload()", [], ["pyyaml"]),
        ("def load():\n if __doc__: return\n import yaml\nload()", [], []),
        ("def load():\n import yaml", [], []),
    ],
)
def test_a_well_known_import_that_nothing_brings_gets_a_line(mirror, solved, code, lines, added):
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    mirror.wheel("pyyaml 6.0")
    mirror.wheel("settings 1.0", "pyyaml")
    mirror.wheel("jets 1.4", files={"jets/__init__.py": code})
    own = ["torch==2.7.1", *lines, "jets==1.4"]
    assert specs(solved(["python=3.12"], own, **ADA))[2:] == [*own, *added]


def test_an_undeclared_import_that_is_released_with_the_framework_gets_its_series():
    readings = {Release("jets", "1.4", None, ()): Reading([], frozenset(["tf_keras.layers"]))}
    (fault,) = undeclared_imports(readings, [Package("tensorflow", "2.19.1")], MATRIX.catalog)
    assert fault.pins == ("tf-keras==2.19.*",)
