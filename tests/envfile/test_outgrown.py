"""Packages whose code uses a name that is gone after a move."""

import gc
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from envdoctor.envfile.package_code import reading_of
from envdoctor.envfile.uv import Release
from envdoctor.matrix.rows import Removed
from envdoctor.model.versions import within
from envdoctor.sources.project.used_names import imported_at_once
from tests.envfile.helpers import ADA, BLACKWELL, file_of, specs
from tests.helpers import MATRIX, needs, write
from tests.mirror import TORCH_NEEDS, archive_of

GCD = "from fractions import gcd\n"
FILE = ["python=3.9"], ["torch==2.6.0", "graphs==1.0"]
JAX_NEEDS = [
    f"nvidia-{name}-cu12==12.9.0" for name in ("cublas", "cuda-runtime", "cufft", "cusparse", "cusolver", "cuda-cupti")
]
JAX_NEEDS += TORCH_NEEDS
with_solvers = needs("micromamba")


@pytest.mark.parametrize(
    "files",
    [
        {"__init__.py": GCD},
        {"__init__.py": "from .a import *", "a.py": "import fractions as f\nf.gcd"},
        {"__init__.py": "from graphs.a import b", "a/__init__.py": "", "a/b.py": "from .. import c", "c.py": GCD},
        {"__init__.py": "import graphs.a.b", "a/__init__.py": GCD, "a/b.py": ""},
        {"__init__.py": "", "a.py": GCD},
        {"__init__.py": "from __future__ import annotations\nimport fractions\nx: fractions.gcd"},
        {"__init__.py": "def f():\n from . import a", "a.py": GCD},
        {"__init__.py": "try:\n from . import a\nexcept ImportError:\n pass", "a.py": GCD},
        {"__init__.py": f"try:\n from math import gcd\nexcept ImportError:\n {GCD}"},
        {"__init__.py": "import fractions\nfractions.gcd = 1\nfractions.gcd"},
    ],
)
def test_python_agrees_on_whether_the_import_stops(tmp_path, files):
    files = {f"graphs/{path}": text for path, text in files.items()}
    write(tmp_path, files)
    (tmp_path / "graphs.tar.gz").write_bytes(archive_of("graphs-1", files))
    found = reading_of(Release("graphs", "1", str(tmp_path / "graphs.tar.gz"), ()), ("fractions.gcd",))
    imported = subprocess.run([sys.executable, "-c", f"import sys; sys.path.append({str(tmp_path)!r}); import graphs"])
    assert any(each.stops_the_import for each in found.reliances) == bool(imported.returncode)


def test_this_python_lacks_the_names_that_the_matrix_says():
    for row in (row for row in MATRIX.rows(Removed) if row.package == "python"):
        for module, last in (name.split(".") for name in row.names if "." in name):
            assert hasattr(__import__(module), last) != within("{}.{}".format(*sys.version_info), row.versions)


@pytest.fixture
def torch(mirror):
    for release in ("torch 2.6.0", "torch 2.7.1"):
        mirror.wheel(release, *TORCH_NEEDS)


@with_solvers
def test_a_pin_rises_to_the_first_series_that_imports(mirror, torch, solved):
    for version, code in {"1.0": GCD, "1.1": GCD, "1.2.0": GCD, "1.2.1": "", "1.3": "", "2.0": ""}.items():
        mirror.wheel(f"graphs {version}", files={"graphs/__init__.py": code})
    result = solved(*FILE, **BLACKWELL)
    assert "graphs==1.2.1" in specs(result)
    assert "graphs 1.0 uses fractions.gcd on import, which Python 3.9 lacks" in result.err
    assert "Unchanged" in solved(*FILE, **ADA).err
    twice = solved(FILE[0], [*FILE[1], "graphs[draw]==1.0 ; os_name == 'posix'"], **BLACKWELL)
    assert {"graphs==1.2.1", "graphs[draw]==1.2.1 ; os_name == 'posix'"} <= {*specs(twice)}


@with_solvers
def test_a_library_is_held_back_before_a_pin_moves(mirror, torch, solved):
    mirror.wheel("graphs 1.0", "numpy", files={"graphs.py": "import numpy as np\nTYPE = np.float"})
    mirror.wheel("graphs 2.0", "numpy", files={"graphs.py": ""})
    for release in ("numpy 1.23.5", "numpy 1.26.4"):
        mirror.wheel(release)
    assert {"graphs==1.0", "numpy<1.24"} <= {*specs(solved(*FILE, **BLACKWELL))}


@with_solvers
@pytest.mark.parametrize(
    ("code", "words"),
    [("import torch._six", "its import will fail"), ("def f():\n import torch._six", "graphs (torch._six)")],
)
def test_what_cannot_be_cured_or_may_never_run_is_told(mirror, torch, solved, code, words):
    mirror.wheel("graphs 1.0", files={"graphs.py": code})
    result = solved(*FILE, **BLACKWELL)
    assert "graphs==1.0" in specs(result) and words in result.err


@with_solvers
@pytest.mark.parametrize(("own_lines", "is_changed"), [([], True), (["setuptools=80"], False)])
def test_a_helper_that_has_drifted_is_held_in_a_file_that_needs_no_move(
    mirror, torch, two_setuptools, solved, own_lines, is_changed
):
    mirror.wheel("graphs 1.0", files={"graphs.py": "import pkg_resources"})
    result = solved(["python=3.12", *own_lines], FILE[1], **ADA)
    assert ("setuptools<82" in specs(result)) == is_changed == ("Unchanged" not in result.err)


@with_solvers
def test_a_library_whose_functions_use_what_the_moved_framework_lacks_rises(mirror, torch, solved):
    mirror.wheel("graphs 1.0", files={"graphs.py": "import torch\ndef solve():\n return torch.rfft()"})
    mirror.wheel("graphs 1.1", files={"graphs.py": ""})
    assert "graphs==1.1" in specs(solved(*FILE, **BLACKWELL))


@with_solvers
def test_condas_pin_on_a_library_of_pips_framework_rises_to_its_next_release(mirror, solved):
    for release in ("torch 2.5.1", "torch 2.7.1"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.wheel("jax 0.4.38", "jax-cuda12-plugin; extra == 'cuda12'")
    mirror.wheel("jax-cuda12-plugin 0.4.38")
    for version, code in (("0.0.11", "from jax.core import ConcreteArray"), ("0.0.12", ""), ("0.0.17", "")):
        mirror.wheel(f"dm-haiku {version}", files={"haiku/__init__.py": code})
        mirror.conda(f"dm-haiku {version} h0")
    assert "dm-haiku==0.0.12" in specs(
        solved(["python=3.12", "dm-haiku=0.0.11"], ["torch==2.5.1", "jax[cuda12]==0.4.38"], **BLACKWELL)
    )


def test_no_solver_is_run_for_condas_pins_where_none_may_be(repair, monkeypatch):
    monkeypatch.setattr("envdoctor.envfile.uv.Uv._list", lambda *_: pytest.fail("uv was run"))
    assert repair(file_of(["python=3.12", "numpy=1.26.4"], ["torch==2.5.1"]), **BLACKWELL).status == 0


@with_solvers
@pytest.mark.parametrize("is_export", [False, True])
def test_a_move_that_breaks_a_line_for_good_is_refused_unless_the_file_is_an_export(mirror, torch, solved, is_export):
    mirror.conda("libgcc 14.1 h0")
    mirror.wheel("torch 1.13.1")
    mirror.wheel("graphs 1.0", files={"graphs.py": "import torch._six"})
    result = solved(["python=3.9", *(["libgcc=14.1"] if is_export else [])], ["torch==1.13.1", "graphs"], **BLACKWELL)
    assert result.status == (0 if is_export else 1)
    assert ("its import will fail" if is_export else "If you can do without graphs, take its line out") in result.err


@with_solvers
def test_the_last_release_that_has_the_name_is_tried_though_the_matrix_offers_another(mirror, solved):
    for version in ("0.4.23", "0.5.3", "0.6.2"):
        mirror.wheel(f"jax {version}", f"jaxlib=={version}", f"jax-cuda12-plugin=={version}; extra == 'cuda12'")
        mirror.wheel(f"jaxlib {version}")
        mirror.wheel(f"jax-cuda12-plugin {version}", *JAX_NEEDS)
    for need in JAX_NEEDS:
        mirror.wheel(need.replace("==", " "))
    mirror.wheel("graphs 1.0", files={"graphs.py": "from jax import tree_map"})
    result = solved(["python=3.12"], ["jax==0.4.23", "graphs"], **BLACKWELL)
    assert "jax[cuda12]==0.5.3" in specs(result)


@pytest.fixture
def two_setuptools(mirror):
    for version in ("80.0", "82.0"):
        mirror.conda(f"setuptools {version} h0")
        mirror.wheel(f"setuptools {version}")
    mirror.conda("pip 25.1 h0", "setuptools")


@with_solvers
@pytest.mark.parametrize(("code", "is_held"), [("import helper", True), ("def f():\n import helper", False)])
def test_a_dependency_counts_where_a_line_imports_it_at_once(mirror, torch, two_setuptools, solved, code, is_held):
    mirror.wheel("graphs 1.0", "helper", files={"graphs.py": code})
    mirror.wheel("helper 1.0", files={"helper.py": "import pkg_resources"})
    assert ("setuptools<82" in specs(solved(["python=3.12"], FILE[1], **ADA))) == is_held


@with_solvers
@pytest.mark.parametrize(("target", "is_held"), [(BLACKWELL, True), (ADA, False)])
def test_a_file_that_moves_keeps_the_setuptools_that_a_part_of_a_package_needs(
    mirror, torch, two_setuptools, solved, target, is_held
):
    mirror.wheel("graphs 1.0", files={"graphs/__init__.py": "", "graphs/main.py": "import pkg_resources"})
    assert ("setuptools<82" in specs(solved(["python=3.12"], FILE[1], **target))) == is_held


def test_code_can_be_read_in_several_threads():
    """Python 3.11 and 3.12 raise a SystemError if a collection lets another thread in while a tree is built."""

    def read(number, depth):
        text = f"import module{number}\n" + "x = [[1, 2], {3: 4}]\n" * 50
        return read(number, depth - 1) if depth else list(imported_at_once(text, ""))

    def let_another_in(*_):
        time.sleep(0.0001)

    gc.callbacks.append(let_another_in)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(read, range(40), range(40)))
    finally:
        gc.callbacks.remove(let_another_in)
    assert found == [[f"module{number}"] for number in range(40)]
