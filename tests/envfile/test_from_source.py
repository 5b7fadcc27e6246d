"""Releases that come only as source: pip takes them, and installs what they ask for."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.envfile.source_archive import files_in, needed, requirements_in
from envdoctor.model.requirement import InstallTarget
from tests.envfile.helpers import ADA, BLACKWELL, specs
from tests.helpers import needs
from tests.mirror import TORCH_NEEDS, archive_of

LIST = "a>=1\n\n[:python_version < '3.9']\nb\n\n[gpu]\nc==2\n\n[gpu:sys_platform == 'win32']\nd\n\n[docs]\ne\n"
HEADERS = "Name: x\nRequires-Dist: a>=1\nRequires-Dist: c==2; extra == 'GPU'\n\nRequires-Dist: prose\n"
with_solvers = needs("micromamba")


@pytest.mark.parametrize("files", [{"src/x.egg-info/requires.txt": LIST}, {"PKG-INFO": HEADERS}])
def test_an_archive_tells_what_is_needed_for_the_target_and_the_extras(files):
    asked = needed(requirements_in(files_in(archive_of("x-1", files))), ["gpu"], InstallTarget("linux-64", "3.10"))
    assert [each.name + each.specifier for each in asked] == ["a>=1", "c==2"]


@given(st.integers(0, 150), st.binary(max_size=20), st.sampled_from([b"", b"PK"]))
def test_a_damaged_archive_tells_the_truth_or_nothing(cut, noise, start):
    damaged = start + archive_of("x-1", {"x.egg-info/requires.txt": "a>=1\n"})[:cut] + noise
    assert len(requirements_in(files_in(damaged))) <= 1


@with_solvers
@pytest.mark.parametrize("settings", [{}, {"UV_NO_CONFIG": "1"}, {"UV_ISOLATED": "1"}, {"UV_WORKING_DIR": "."}])
def test_nothing_is_built(mirror, solved, monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    mirror.source("easy 1.0")
    assert solved(["python=3.12"], ["torch==2.8.0", "easy"], **ADA).status == 0
    assert not (mirror.root / "built").exists()


@with_solvers
def test_what_one_brings_is_judged(mirror, solved):
    mirror.wheel("torch 2.2.2", *TORCH_NEEDS)
    mirror.source("easy 1.0", "easier")
    mirror.source("easier 1.0", "numpy")
    mirror.wheel("numpy 1.26.4")
    mirror.wheel("numpy 2.2.6")
    assert "numpy<2" in specs(solved(["python=3.12"], ["torch==2.2.2", "easy==1.0"], **ADA))


@with_solvers
def test_its_conflict_with_a_pin_is_told(mirror, solved):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    mirror.source("easy 1.0", "rich<2")
    mirror.wheel("rich 1.0")
    mirror.wheel("rich 2.0")
    result = solved(["python=3.12"], ["torch==2.8.0", "easy==1.0", "rich==2.0"], **ADA)
    assert "With what easy asks for, the pip packages do not resolve" in result.err


@with_solvers
def test_an_open_line_gets_its_newest_release_though_only_an_earlier_has_a_wheel(mirror, solved):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    mirror.wheel("torchvision 0.23.0", "torch==2.8.0")
    mirror.wheel("basicsr 1.3.3")
    mirror.source("basicsr 1.4.2")
    result = solved(["python=3.12"], ["torch==2.8.0", "torchvision", "basicsr"], **ADA)
    assert "BasicSR 1.4.2 fails on import" in result.err and "degradations.py" in result.err


@with_solvers
def test_an_open_line_is_held_at_its_last_compiled_wheel(mirror, solved):
    for release in ("torch 2.6.0", "torch 2.7.1"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.wheel("codec 1.0", tag="cp39-cp39-manylinux2014_x86_64")
    mirror.source("codec 2.0")
    file = ["python=3.9"], ["torch==2.6.0", "codec"]
    assert "codec<=1.0" in specs(solved(*file, **BLACKWELL))
    working = solved(*file, **ADA)
    assert "codec" in specs(working) and "A line `codec<=1.0` gets one" in working.err


@with_solvers
def test_what_a_wheel_with_faulty_metadata_brings_is_judged_too(mirror, solved):
    mirror.wheel("torch 2.2.2", *TORCH_NEEDS)
    mirror.wheel("trainer 1.0", "torch (>=1.9.*)", "numpy")
    mirror.wheel("numpy 1.26.4")
    mirror.wheel("numpy 2.2.6")
    mirror.conda("pip 22.2 h0")
    assert "numpy<2" in specs(solved(["python=3.12"], ["torch==2.2.2", "trainer==1.0"], **ADA))


@with_solvers
def test_its_pin_still_counts_against_what_needs_a_later_release(mirror, solved):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    mirror.source("yaml 5.3")
    mirror.wheel("yaml 5.4")
    mirror.wheel("trainer 1.0", "yaml>=5.4")
    assert "yaml==5.4" in specs(solved(["python=3.12"], ["torch==2.8.0", "yaml==5.3", "trainer==1.0"], **ADA))


@with_solvers
def test_its_pin_holds_an_open_line_back_and_is_no_fault(mirror, solved):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    mirror.source("yaml 5.3")
    mirror.wheel("trainer 1.0", "yaml")
    mirror.wheel("trainer 2.0", "yaml>=5.4")
    result = solved(["python=3.12"], ["torch==2.8.0", "yaml[fast]==5.3", "trainer"], **ADA)
    assert "Unchanged" in result.err and "Warning" not in result.err


@with_solvers
@pytest.mark.parametrize(("asked", "is_held"), [("lock>=0.5", True), ("lock<2", False)])
def test_so_is_a_dependency_that_nothing_else_holds_back(mirror, solved, asked, is_held):
    for release in ("torch 2.6.0", "torch 2.7.1"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.wheel("arrays 1.0", asked)
    mirror.wheel("lock 1.0", tag="cp39-cp39-manylinux2014_x86_64")
    mirror.source("lock 2.0")
    assert ("lock<=1.0" in specs(solved(["python=3.9"], ["torch==2.6.0", "arrays==1.0"], **BLACKWELL))) == is_held


@with_solvers
@pytest.mark.parametrize("first", ["1.0", "0.9"])
def test_a_pin_is_lifted_to_a_wheel_though_other_later_releases_are_source(mirror, solved, first):
    mirror.wheel("torch 2.6.0", *TORCH_NEEDS)
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS, "client>=2")
    mirror.wheel(f"router {first}", "client<2")
    mirror.wheel("router 2.0", "client>=2", "rich>=2")
    mirror.source("router 3.0")
    for release in ("client 1.0", "client 2.0", "rich 1.0", "rich 2.0"):
        mirror.wheel(release)
    result = solved(["python=3.9"], ["torch==2.6.0", "router==1.0", "rich==1.0"], **BLACKWELL)
    assert {"router==2.0", "rich==2.0"} <= {*specs(result)}


@with_solvers
def test_one_that_rules_out_the_new_framework_rises_to_a_wheel_that_does_not(mirror, solved):
    for release in ("torch 2.6.0", "torch 2.7.1"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.source("speech 1.0", "torch<2.7")
    for release, bound in (("1.1", "<2.7"), ("1.2", "<2.8"), ("2.0", "")):
        mirror.wheel(f"speech {release}", f"torch{bound}")
    assert "speech==1.2" in specs(solved(["python=3.12"], ["torch==2.6.0", "speech==1.0"], **BLACKWELL))


def test_a_dependency_is_not_taken_back_to_its_first_release_for_want_of_anothers_wheel(mirror, solved):
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    mirror.wheel("tensorflow 2.21.0")
    mirror.wheel("toolbox 1.0", "speller")
    mirror.source("speller 1.0", "tensorflow")
    mirror.wheel("speller 2.0", "distance")
    mirror.source("distance 0.1")
    result = solved(["python=3.12"], ["torch==2.7.1", "toolbox"], **ADA)
    assert "tensorflow" not in result.err and "speller" not in result.err and "distance" in result.err


def test_an_open_source_release_steps_back_from_a_need_that_this_python_cannot_meet(mirror, solved):
    mirror.wheel("torch 2.7.1", "numpy", *TORCH_NEEDS)
    mirror.wheel("numpy 1.26.4")
    mirror.source("toolbox 1.0", "numpy")
    mirror.source("toolbox 2.0", "numpy>=3")
    result = solved(["python=3.12"], ["torch==2.7.1", "toolbox"], **ADA)
    assert "Unchanged: nothing was found" in result.err


def test_a_line_steps_back_to_the_source_release_that_a_pin_admits(mirror, solved):
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    for release in ("arrays 1.24", "arrays 1.26"):
        mirror.wheel(release)
    mirror.source("movies 1.0")
    mirror.wheel("movies 2.0", "arrays>=1.25")
    said = solved(["python=3.12"], ["torch==2.7.1", "arrays==1.24", "movies>=1.0"], **ADA).err
    assert "Unchanged" in said and "do not resolve" not in said
