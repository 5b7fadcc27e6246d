"""Lines that come only as source, and that today's build tools refuse."""

from pathlib import Path

import pytest

from tests.envfile.helpers import ADA, file_of, specs
from tests.helpers import needs
from tests.mirror import TORCH_NEEDS

TORCH = "torch==2.6.0"
OLD_TOOLS = ["pip=21.2", "setuptools=58.0", "wheel=0.37"]


@pytest.fixture
def repair(env):
    def run(conda, pip, **options):
        Path("base.yml").write_text(file_of(conda, [TORCH, *pip], ["conda-forge"]))
        return env("--base", "base.yml", **ADA, **options)

    return run


@pytest.mark.parametrize(
    ("conda", "line", "wanted"),
    [
        (["python=3.9"], "gym==0.21.0", {"gym==0.21.0", "pip<24.1", "setuptools<66", "wheel<0.39"}),
        (["python=3.9", "setuptools=68.0"], "gym>=0.17,<0.20", {"setuptools<66"}),
        (["python=3.12"], "gym==0.21.0", {"gym==0.22.0"}),
        (["python=3.10"], "sklearn", {"sklearn==0.0"}),
        (["python=3.10"], "PyYAML==5.4.1", {"pyyaml==6.0.2"}),
        (["python=3.10"], "visdom", {"visdom", "pip<25.3", "setuptools<81"}),
    ],
)
def test_it_gets_the_tools_of_its_day_or_else_a_release_that_builds(repair, conda, line, wanted):
    result = repair(conda, [line])
    assert wanted <= set(specs(result)) and "does not install" in result.err


@pytest.mark.parametrize(
    ("conda", "line"),
    [
        (["python=3.9", *OLD_TOOLS], "gym==0.21.0"),
        (["python=3.9"], "gym"),
        (["python=3.9"], "pyyaml==5.4.1"),
        (["python=3.10"], "sklearn==0.0"),
        (["python=3.10", "pyyaml=5.4.1"], "pyyaml==5.4.1"),
        (["python=3.10"], "visdom @ git+https://example.invalid/visdom"),
    ],
)
def test_one_that_builds_or_needs_no_build_stays(repair, conda, line):
    assert "Unchanged" in repair(conda, [line]).err


def test_one_with_no_cure_becomes_a_comment(repair):
    result = repair(["python=3.10"], ["pydensecrf"])
    assert "# - pydensecrf" in result.out and "pydensecrf is left out" in result.err


def test_a_requirements_file_is_told_which_tools_to_install_first(env):
    Path("base.txt").write_text(f"{TORCH}\nchumpy\n")
    result = env("--base", "base.txt", "--python", "3.10", **ADA)
    assert "Unchanged" in result.err and 'pip install wheel "pip<25.3"' in result.err


@needs("micromamba")
def test_one_that_another_package_brings_is_seen_too(repair, mirror):
    mirror.wheel("torch 2.6.0", *TORCH_NEEDS)
    mirror.wheel("agents 1.0", "gym==0.21", "sklearn")
    for release in ("gym 0.21.0", "gym 0.26.2", "sklearn 0.0", "sklearn 0.0.post12"):
        mirror.source(release)
    for release in ("pip 24.0", "setuptools 65.6", "setuptools 80.9", "wheel 0.38.4"):
        mirror.conda(f"{release} h0")
    result = repair(["python=3.9"], ["agents"], solve=True)
    assert {"sklearn==0.0", "setuptools<66", "pip<24.1"} <= set(specs(result)), result.err
