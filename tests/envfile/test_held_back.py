"""Packages that get an earlier release than their newest, by our doing or by another line's."""

from pathlib import Path

from tests.envfile.helpers import ADA, BLACKWELL, file_of, specs
from tests.helpers import needs
from tests.mirror import TORCH_NEEDS

pytestmark = needs("micromamba")


def test_a_helper_that_conda_may_bring_is_held_back_though_conda_gave_no_answer(mirror, env):
    for release in ("torch 2.4.1", "torch 2.7.1"):
        mirror.wheel(release, *TORCH_NEEDS)
    for release in ("packaging 21.3", "packaging 26.0"):
        mirror.wheel(release)
    mirror.wheel("transformers 4.5.1", "packaging")
    Path("base.yml").write_text(file_of(["python=3.9", "anaconda"], ["torch==2.4.1", "transformers==4.5.1"]))
    assert "packaging<22" in specs(env("--base", "base.yml", solve=True, **BLACKWELL))


def test_a_line_that_is_held_back_still_gets_a_release_whose_dependency_comes_as_source(mirror, solved):
    mirror.conda("numpy 1.26.4 h0")
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    mirror.source("options 0.6")
    for wheel in (["audio 1.0", "numpy>=2"], ["audio 1.1", "numpy<2", "options"], ["audio 2.0", "torch>=2.8"]):
        mirror.wheel(*wheel)
    for release in ("numpy 1.26.4", "numpy 2.2.6"):
        mirror.wheel(release)
    result = solved(["python=3.12", "numpy<2"], ["torch==2.7.1", "audio"], **ADA)
    assert "the build of options: pip has only" in result.err and "pip may put" not in result.err


def test_a_helper_that_conda_gives_to_a_python_that_cannot_read_it_is_held_back(mirror, solved):
    for release in ("python 3.7.12 h0", "webcolors 1.13 h0", "webcolors 24.8.0 h0"):
        mirror.conda(release)
    mirror.conda("jupyter 1.0 h0", "webcolors")
    mirror.wheel("torch 1.13.1", *TORCH_NEEDS)
    assert "webcolors<24" in specs(solved(["python=3.7", "jupyter"], ["torch==1.13.1"], gpu="RTX 3060", driver="580"))


def test_a_held_back_line_is_not_left_out_for_one_release_that_comes_as_source(mirror, solved):
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    mirror.source("models 1.1", requires="hub>=1")
    for wheel in (["models 1.0", "hub"], ["models 2.0", "hub>=1"], ["hub 0.25"], ["hub 1.0"]):
        mirror.wheel(*wheel)
    said = solved(["python=3.12"], ["torch==2.7.1", "models", "hub<1"], **ADA).err
    assert "Unchanged" in said and "do not resolve" not in said


def test_a_helper_is_held_back_under_the_name_that_conda_gives_its_main_part(mirror, solved):
    for release in ("matplotlib-base 3.10.0 h0", "matplotlib-base 3.11.2 h0"):
        mirror.conda(release)
    mirror.conda("arviz 0.20.0 h0", "matplotlib-base")
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    assert "matplotlib-base<3.11" in specs(solved(["python=3.12", "arviz=0.20"], ["torch==2.7.1"], **ADA))


def test_a_build_is_passed_over_that_would_take_another_framework_far_back(mirror, solved):
    others = [need for need in TORCH_NEEDS if "cudnn" not in need]
    for torch, cudnn in (("2.5.1", "9.10.2.21"), ("2.7.1", "9.5.1.17"), ("2.8.0", "9.10.2.21")):
        mirror.wheel(f"torch {torch}", *others, f"nvidia-cudnn-cu12=={cudnn}")
    mirror.wheel("nvidia-cudnn-cu12 9.5.1.17")
    for jax, cudnn in (("0.5.3", "9.1"), ("0.7.2", "9.8")):
        mirror.wheel(f"jax {jax}", f"jax-cuda12-plugin=={jax}")
        mirror.wheel(f"jax-cuda12-plugin {jax}", f"nvidia-cudnn-cu12>={cudnn}")
    result = solved(["python=3.12"], ["torch==2.5.1", "jax[cuda12]"], **BLACKWELL)
    assert "jax goes back to 0.5.3" in result.err and {"torch==2.8.0", "jax[cuda12]"} <= {*specs(result)}
