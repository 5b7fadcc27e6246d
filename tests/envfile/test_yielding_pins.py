"""Pins that give way to a real solver, and refusals where none can."""

from pathlib import Path

import pytest

from tests.envfile.helpers import ADA, BLACKWELL, file_of, specs
from tests.helpers import needs
from tests.mirror import TORCH_NEEDS

pytestmark = needs("micromamba")


def test_condas_pins_follow_python_only_where_they_must(mirror, solved):
    mirror.conda("pytorch 1.9.1 cuda111_py38", "python 3.8.*")
    mirror.conda("pytorch 2.7.1 cuda129_py39", "python 3.9.*")
    for release, python in (("scipy 1.5.0", "3.8"), ("scipy 1.9.0", "3.9"), ("scipy 2.0.0", "3.9")):
        mirror.conda(f"{release} h0", f"python {python}.*")
    mirror.conda("tqdm 4.1 h0")
    mirror.conda("tqdm 4.9 h0")
    result = solved(["python=3.8", "pytorch=1.9.1", "scipy=1.5.0=h0", "tqdm=4.1"], **BLACKWELL)
    assert {"python=3.9", "scipy=1.9.0", "tqdm=4.1"} <= set(specs(result))


def test_pips_pins_follow_to_the_nearest_that_resolves(mirror, solved):
    mirror.wheel("torch 1.9.1")
    mirror.wheel("torch 2.7.1", "sympy>=1.13", *TORCH_NEEDS)
    for release in ("sympy 1.8", "sympy 1.13", "sympy 1.14", "rich 1.0", "rich 2.0", "easy 2.0"):
        mirror.wheel(release)
    for version, python in (("1.5", "cp38"), ("1.6", "cp39"), ("1.7", "cp39")):
        mirror.wheel(f"scipy {version}", tag=f"{python}-{python}-manylinux2014_x86_64")
    for release in ("scipy 1.5", "easy 1.0"):
        mirror.source(release)
    result = solved(["python=3.8"], ["torch==1.9.1", "sympy==1.8", "scipy==1.5", "rich==1.0", "easy==1.0"], **BLACKWELL)
    assert specs(result)[-5:] == ["torch==2.7.1+cu128", "sympy==1.13", "scipy==1.6", "rich==1.0", "easy==1.0"]
    assert "Predicted: the rules" in result.err and "the build of easy: pip has only" in result.err


def test_a_solution_that_is_for_the_cpu_gives_way_to_the_next(mirror, env):
    mirror.wheel("torch 2.16.0")
    mirror.wheel("torch 2.15.0", "nvidia-cudnn-cu13")
    mirror.wheel("nvidia-cudnn-cu13 9.26.0.51")
    assert env("torch", "--to", "requirements", solve=True, **ADA).out.startswith("torch==2.15.0")


def test_a_release_that_left_the_index_gives_way_to_the_next(env, mirror):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    for release in ("helper 3.27.0", "helper 3.28.1", "helper 3.29.0"):
        mirror.wheel(release)
    Path("base.yml").write_text(file_of(["python=3.12"], ["torch==2.8.0", "helper==3.28.0"], ["conda-forge"]))
    result = env("--base", "base.yml", solve=True, **ADA)
    assert "helper==3.28.1" in specs(result) and "does not have that one" in result.out


def test_a_requirements_file_is_told_the_python_that_its_pins_need(env, mirror):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    mirror.wheel("helper 1.0", tag="cp310-cp310-manylinux2014_x86_64")
    Path("base.txt").write_text("torch==2.8.0\nhelper==1.0\n")
    result = env("--base", "base.txt", solve=True, **ADA)
    assert result.status == 0 and "Use Python 3.10" in result.err


@pytest.mark.parametrize("line", ["sympy~=1.8.0", "sympy>=1,<1.9"])
def test_a_capped_range_gives_way_as_a_pin_does(mirror, solved, line):
    mirror.wheel("torch 1.9.1")
    mirror.wheel("torch 2.7.1", "sympy>=1.13", *TORCH_NEEDS)
    for release in ("sympy 1.8", "sympy 1.13", "sympy 1.14"):
        mirror.wheel(release)
    assert specs(solved(["python=3.9"], ["torch==1.9.1", line], **BLACKWELL))[-1] == "sympy==1.13"


def test_a_withdrawn_pin_moves_though_the_frameworks_own_index_was_not_asked(mirror, solved):
    mirror.wheel("torch 2.0.0")
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    mirror.wheel("cmake 3.28.1")
    assert "cmake==3.28.1" in specs(solved(["python=3.9"], ["torch==2.0.0", "cmake==3.28.0"], **BLACKWELL))


def test_a_pin_that_the_index_lacks_is_not_looked_for_on_the_index_that_we_added(mirror, solved):
    mirror.conda("tqdm 4.1 h0")
    mirror.wheel("torch 2.3.1")
    mirror.wheel("torch 2.7.1", "sympy>=1.13", *TORCH_NEEDS)
    for release in ("sympy 1.8", "sympy 1.13", "torchmimic 0.0.6"):
        mirror.wheel(release)
    result = solved(["python=3.12", "tqdm"], ["torch==2.3.1", "sympy==1.8", "torchmimic==0.0.7"], **BLACKWELL)
    assert "sympy==1.13" in specs(result) and "torchmimic==0.0.7 is left out" in result.err
    assert "# - torchmimic==0.0.7" in result.out


def test_a_pin_that_is_lifted_past_its_major_is_warned_of(mirror, solved):
    mirror.wheel("torch 1.9.1")
    mirror.wheel("torch 2.7.1", "layers>=3", *TORCH_NEEDS)
    for release in ("layers 2.14", "layers 3.0"):
        mirror.wheel(release)
    result = solved(["python=3.9"], ["torch==1.9.1", "layers==2.14"], **BLACKWELL)
    assert "code written for layers 2 may break" in result.err


def test_pins_that_conflict_are_no_fault_where_the_file_has_a_pip_that_takes_them(mirror, solved):
    mirror.conda("pip 20.2.2 h0")
    mirror.wheel("torch 2.5.1", *TORCH_NEEDS)
    mirror.wheel("agents 1.0", "rich<1")
    mirror.wheel("rich 1.0")
    pins = ["torch==2.5.1", "agents==1.0", "rich==1.0"]
    assert "only warns of a conflict" in solved(["python=3.9", "pip=20.2.2"], pins, **ADA).err
    assert solved(["python=3.9"], pins, **ADA).status == 1


def test_where_conda_does_not_answer_its_pins_follow_python_as_their_wheels_do(mirror, env):
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    mirror.wheel("colours 1.0")
    mirror.wheel("colours 2.0")
    for version, python in (("1.5.2", "cp37"), ("1.6.0", "cp38"), ("1.7.1", "cp39"), ("1.8.0", "cp39")):
        mirror.wheel(f"shapes {version}", tag=f"{python}-none-manylinux2014_x86_64")
    Path("base.yml").write_text(file_of(["python=3.7", "pytorch=1.7", "cudatoolkit=11.0", "shapes=1.5", "colours=1.0"]))
    result = env("--base", "base.yml", solve=True, **BLACKWELL)
    assert {"python=3.9", "shapes>=1.7.1,<2", "colours=1.0"} <= set(specs(result)), result.err


def test_a_refusal_gives_the_dead_end_and_not_the_way_there(mirror, solved):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    for minor in range(12):
        mirror.conda(f"toolbox 1.{minor} h0", f"middle 1.{minor}.*")
        mirror.conda(f"middle 1.{minor} h0", "withdrawn-thing")
    result = solved(["python=3.12", "toolbox"], ["torch==2.8.0"], **ADA)
    assert result.status == 1 and "micromamba: withdrawn-thing, which does not exist" in result.err, result.err


def test_pins_that_the_first_channel_refuses_are_warned_of_though_the_others_were_not_asked(mirror, env):
    mirror.conda("pytorch 2.5.1 cuda126_py312", "python 3.12.*", "common 1.*")
    for release in ("common 1.0", "common 2.0"):
        mirror.conda(f"{release} h0")
    Path("base.yml").write_text(
        file_of(["python=3.12", "pytorch=2.5.1", "common=2"], channels=["conda-forge", "bioconda"])
    )
    assert "its conda pins may not go together" in env("--base", "base.yml", solve=True, **ADA).err


def test_a_compiled_pin_follows_a_numpy_2_that_cannot_be_avoided(mirror, solved):
    mirror.wheel("torch 1.9.1")
    mirror.wheel("torch 2.7.1", "numpy>=2", *TORCH_NEEDS)
    for release in ("numpy 2.0.2", "pandas 2.0.3", "pandas 2.2.2"):
        mirror.wheel(release)
    assert "pandas==2.2.2" in specs(solved(["python=3.9"], ["torch==1.9.1", "pandas==2.0.3"], **BLACKWELL))


def test_pins_that_contradict_each_other_give_way_though_no_framework_moves(mirror, solved):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    mirror.wheel("sentry 1.0", "web>=1.2")
    for release in ("1.1", "1.2", "1.3"):
        mirror.wheel(f"web {release}")
    result = solved(["python=3.12"], ["torch==2.8.0", "sentry==1.0", "web==1.1"], **ADA)
    assert {"torch==2.8.0", "sentry==1.0", "web==1.2"} <= set(specs(result))
    assert "Pins that had to move: web 1.1 to 1.2." in result.err


def test_a_refusal_names_the_pin_that_cannot_give_way(mirror, solved):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS, "web>=1.2")
    mirror.wheel("web 1.1")
    mirror.wheel("web 1.2")
    mirror.wheel("laser 1.0", "web<1.2")
    result = solved(["python=3.12"], ["torch==2.8.0", "web==1.1", "laser==1.0"], **ADA)
    assert result.status == 1 and "laser" in result.err.splitlines()[-1]


def test_a_pin_that_conda_forge_refuses_on_the_new_python_follows_though_another_channel_was_not_asked(mirror, env):
    mirror.conda("maps 0.18 py38_0", "python 3.8.*")
    mirror.conda("maps 0.22 py39_0", "python 3.9.*")
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    Path("base.yml").write_text(file_of(["python=3.8", "maps=0.18"], ["torch==2.4.1"], ["conda-forge", "bioconda"]))
    assert "maps=0.22" in specs(env("--base", "base.yml", solve=True, **BLACKWELL))


def test_a_refusal_quotes_no_bound_that_the_file_lacks(mirror, solved):
    for wheel in (["torch 2.6.0", *TORCH_NEEDS], ["yaml 5.4"], ["yaml 6.0.5"], ["settings 0.3", "yaml==5.4"]):
        mirror.wheel(*wheel)
    result = solved(["python=3.12"], ["torch==2.6.0", "yaml>=6,<7", "settings==0.3"], **ADA)
    assert result.status == 1 and "settings==0.3" in result.err and "6.99" not in result.err


def test_a_pin_that_only_an_earlier_pip_takes_stays_while_another_gives_way(mirror, solved):
    mirror.conda("pytorch 2.5.1 cuda126_py312", "python 3.12.*")
    mirror.conda("pip 23.3 h0")
    mirror.wheel("viewer 1.5.0", "helper (>=1.7.*", "other")
    mirror.wheel("viewer 1.7.0")
    mirror.wheel("client 1.0", "sockets>=2")
    for release in ("sockets 1.0", "sockets 2.0"):
        mirror.wheel(release)
    result = solved(["python=3.12", "pytorch=2.5.1"], ["viewer==1.5.0", "client==1.0", "sockets==1.0"], **ADA)
    assert {"viewer==1.5.0", "sockets==2.0"} <= set(specs(result)) and "its pin on sockets" in result.err


def test_the_parts_of_one_project_rise_together(mirror, solved):
    for release in ("torch 2.5.1", "torch 2.7.1"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.wheel("raster-learner 0.20", "torch==2.5.1")
    for release in ("raster-learner 0.30", "raster-core 0.20", "raster-core 0.30", "raster-io 1.3", "raster-io 1.4"):
        mirror.wheel(release)
    lines = ["torch==2.5.1", "raster-learner==0.20", "raster-core==0.20", "raster-io==1.3"]
    result = solved(["python=3.12"], lines, gpu="RTX 5090", driver="580")
    assert {"raster-learner==0.30", "raster-core==0.30", "raster-io==1.3"} <= set(specs(result))


def test_a_release_that_a_package_pins_is_not_left_for_a_known_bug_alone(mirror, solved):
    for release in ("torch 1.12.1", "torch 1.13.1", "torch 2.0.1", "torch 2.1.2", "learner 0.30", "numpy 1.23.5"):
        mirror.wheel(release, *(TORCH_NEEDS if "torch" in release else ()))
    mirror.wheel("learner 0.20", "torch==1.12.1")
    mirror.conda("python 3.10.9 h0")
    result = solved(["python=3.10"], ["torch==1.12.1", "learner==0.20", "numpy==1.23.5"], **ADA)
    assert {"torch==1.12.1+cu116", "learner==0.20"} <= set(specs(result)) and "cuFFT" in result.err


def test_a_build_free_of_a_bug_wins_where_the_same_pin_rises_for_both(mirror, solved):
    mirror.wheel("keras 2.13.1")
    mirror.wheel("keras 3.12.0")
    mirror.wheel("numpy 1.26.4")
    mirror.wheel("tensorflow 2.13.0", "keras<2.14")
    for version in ("2.20.0", "2.21.0"):
        mirror.wheel(f"tensorflow {version}", "keras>=3", "nvidia-cudnn-cu12; extra == 'and-cuda'")
    result = solved(["python=3.12"], ["tensorflow==2.13.0", "keras==2.13.1", "numpy==1.26.4"], **BLACKWELL)
    assert "tensorflow[and-cuda]==2.21.0" in specs(result)


def test_a_refusal_names_the_files_own_pins_and_not_the_later_ones_that_were_tried(mirror, solved):
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    mirror.wheel("agents 1.0", "arena==2.0")
    mirror.wheel("agents 2.0", "arena<1")
    mirror.wheel("arena 3.0")
    result = solved(["python=3.12"], ["torch==2.7.1", "agents==1.0", "arena==3.0"], **ADA)
    assert result.status == 1 and "you require agents==1.0" in result.err, result.err
    assert "nor with later releases" in result.err
