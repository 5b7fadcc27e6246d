"""Real micromamba and uv, on a small channel and index of our own making."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.envfile.helpers import ADA, BLACKWELL, file_of, specs
from tests.helpers import needs
from tests.mirror import TORCH_NEEDS

pytestmark = needs("micromamba")


def test_a_build_is_judged_by_its_build_string_and_never_moves_down(mirror, solved):
    for release in ("2.3.1 cuda120_py312", "2.5.1 cuda126_py312", "2.7.1 cuda129_py312", "2.10.0 cuda129_py312"):
        mirror.conda(f"pytorch {release}", "python 3.12.*", "cuda-version >=12,<13")
    lines = ["python=3.12", "pytorch=2.5.1", "cuda-version>=12.8"]
    assert "solves, and its GPU builds suit GeForce RTX 4090" in solved(lines, **ADA).err
    result = solved(lines, **BLACKWELL)
    assert specs(result) == ["python=3.12", "pytorch=2.7.1=cuda129*", "cuda-version=12.9"]
    assert "Verified: the rules" in result.err and "Unverified" not in result.err


def test_numpy_is_held_back_where_that_is_the_whole_cure(mirror, solved):
    mirror.wheel("torch 2.2.2", "numpy", *TORCH_NEEDS)
    mirror.wheel("numpy 1.26.4")
    mirror.wheel("numpy 2.2.6")
    assert specs(solved(["python=3.12"], ["torch==2.2.2"], **ADA))[-2:] == ["torch==2.2.2", "numpy<2"]


def test_a_file_that_does_not_solve_for_another_reason_is_refused_with_it(mirror, solved):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    result = solved(["python=3.12"], ["torch==2.8.0", "no-such-thing"], **ADA)
    assert (result.status, result.out) == (1, "") and "no-such-thing was not found" in result.err


def test_a_framework_that_a_solve_pulls_in_gets_its_gpu_build(mirror, env):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    mirror.wheel("torchvision 0.23.0", "torch==2.8.0")
    mirror.wheel("segmenter 1.0")
    mirror.wheel("segmenter 3.0", "torchvision", "filters")
    mirror.source("filters 1.0")
    pip = YAML(typ="safe").load(env("segmenter", solve=True, **ADA).out)["dependencies"][-1]["pip"]
    assert set(pip) == {"segmenter==3.0", "torch==2.8.0", "torchvision==0.23.0", TORCH_NEEDS[0]}
    assert {"torch==2.8.0+cu126", "torchvision==0.23.0+cu126"} <= set(specs(env("segmenter", solve=True)))


def test_the_libraries_of_a_stand_in_are_not_held_against_the_build_that_was_meant(mirror, solved):
    mirror.wheel("torch 2.14.1", "nvidia-cudnn-cu13")
    mirror.wheel("nvidia-cudnn-cu13 9.24.0.43")
    assert specs(solved(["python=3.12"], ["torch"], driver="580"))[-1] == "torch==2.14.1+cu126"


def test_an_extra_that_does_not_exist_is_not_verified(mirror, env):
    mirror.wheel("tool 1.0")
    result = env("tool[nn-gpu]", solve=True, **ADA)
    assert result.status == 1 and "no extra named nn-gpu" in result.err


def test_an_open_dependency_that_has_moved_on_is_held_back(mirror, solved):
    mirror.conda("pytorch 2.8.0 cuda129_0")
    mirror.wheel("diffusers 0.28.0", "huggingface-hub")
    for release in ("0.25.2", "0.36.2"):
        mirror.wheel(f"huggingface-hub {release}")
    assert "huggingface-hub<0.26" in specs(solved(["python=3.12", "pytorch=2.8.0"], ["diffusers==0.28.0"], **ADA))


def test_the_build_of_a_part_speaks_for_its_package(mirror, solved):
    mirror.conda("jax 0.9.2 pyhd8ed1ab_0", "jaxlib")
    mirror.conda("jaxlib 0.9.2 cuda129_py312_0")
    assert "pass jax 0.9.2 (CUDA 12.9)" in solved(["python=3.12", "jax"], **ADA).err


@pytest.mark.parametrize(
    ("pip", "wanted"), [("pip", "pip<24.1"), ("conda-forge::pip", "conda-forge::pip<24.1"), ("pip=23.3", "pip=23.3")]
)
def test_metadata_that_only_an_earlier_pip_takes_gets_that_pip(mirror, solved, pip, wanted):
    mirror.conda("pytorch 2.5.1 cuda126_py312", "python 3.12.*")
    mirror.conda("pip 23.3 h0")
    mirror.wheel("trainer 1.5.10", "helper (>=1.7.*", "other")
    assert wanted in specs(solved(["python=3.12", "pytorch=2.5.1", pip], ["trainer==1.5.10"], **ADA))


def test_a_known_pair_is_held_though_condas_channel_is_out_of_reach(mirror, env):
    mirror.wheel("diffusers 0.25.0", "huggingface-hub")
    for version in ("0.25.2", "1.0.0"):
        mirror.wheel(f"huggingface-hub {version}")
    lines = ["python=3.10", "pytorch=2.1.0", "pytorch-cuda=11.8", "pip"]
    Path("base.yml").write_text(file_of(lines, ["diffusers==0.25.0"], ["pytorch", "nvidia"]))
    assert "huggingface-hub<0.26" in specs(env("--base", "base.yml", "--default-indexes-only", solve=True, **ADA))


def test_an_open_library_that_has_left_an_old_torch_behind_is_held_back(mirror, solved):
    mirror.wheel("torch 2.4.1", *TORCH_NEEDS)
    for release in ("diffusers 0.36.0", "diffusers 0.37.0"):
        mirror.wheel(release)
    assert specs(solved(["python=3.12"], ["torch==2.4.1", "diffusers"], **ADA))[-1] == "diffusers<0.37"


def test_a_move_that_leaves_an_open_line_only_an_empty_release_is_refused(mirror, solved):
    mirror.wheel("torch 1.9.1")
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    mirror.wheel("trainer 1.4", "torch<2")
    mirror.wheel("trainer 0.0.1")
    result = solved(["python=3.9"], ["torch==1.9.1", "trainer"], **BLACKWELL)
    assert "no: trainer 1.4 does not go with the new lines" in result.err and "torch==2.7.1" not in result.out


def test_a_tensorflow_that_only_came_along_is_left_alone(mirror, solved):
    mirror.wheel("jax 0.6.2", "jax-cuda12-plugin==0.6.2")
    mirror.wheel("jax-cuda12-plugin 0.6.2")
    mirror.wheel("tensorflow 2.9.3")
    mirror.wheel("loader 1.0", "tensorflow")
    result = solved(["python=3.12"], ["jax[cuda12]==0.6.2", "loader"], **BLACKWELL)
    assert "Unchanged" in result.err and "tensorflow 2.9.3 needs CUDA 11" in result.err


def test_a_flavour_that_was_given_up_is_pinned_where_another_package_asks_for_it(mirror, solved):
    for release in ("cudatoolkit 11.2.2", "cudnn 8.1.0"):
        mirror.conda(f"{release} h0")
    for release in ("tensorflow 2.6.5", "tensorflow-gpu 2.6.5"):
        mirror.wheel(release)
    mirror.source("tensorflow-gpu 2.12.0")
    mirror.wheel("speech 0.9", "tensorflow-gpu>=2.3")
    result = solved(["python=3.8", "cudatoolkit=11.2", "cudnn=8.1"], ["tensorflow==2.6.5", "speech"], gpu="RTX 3090")
    assert specs(result)[-1] == "tensorflow-gpu==2.6.5"


def test_a_bound_of_ours_that_conda_forge_refuses_is_not_excused_by_another_channel(mirror, env):
    for release in ("numpy 1.26.4", "numpy 2.2.6"):
        mirror.conda(f"{release} h0")
    mirror.conda("rays 1.0 h0", "numpy >=2")
    mirror.wheel("torch 2.2.2", *TORCH_NEEDS)
    text = file_of(["python=3.12", "numpy", "rays"], ["torch==2.2.2"], ["conda-forge", "anaconda"])
    Path("base.yml").write_text(text)
    result = env("--base", "base.yml", solve=True, **ADA)
    assert result.status == 1 and "numpy<2 does not go with the other conda packages" in result.err


@pytest.mark.parametrize("conda", [[], ["numpy=1.19.2"]])
def test_a_move_does_not_carry_a_file_on_to_numpy_2(mirror, solved, conda):
    mirror.conda("numpy 1.19.2 h0")
    mirror.wheel("torch 1.9.1")
    mirror.wheel("torch 2.7.1", "numpy>=1.22", *TORCH_NEEDS)
    for release in ("numpy 1.19.2", "numpy 1.26.4", "numpy 2.0.2"):
        mirror.wheel(release)
    assert "numpy<2" in specs(solved(["python=3.8", *conda], ["torch==1.9.1"], **BLACKWELL))


def test_pip_is_kept_from_a_numpy_2_that_condas_framework_cannot_take(mirror, env):
    for release in ("numpy 1.23.5", "numpy 2.0.2", "vision 1.0"):
        mirror.wheel(release)
    mirror.wheel("vision 2.0", "numpy>=2")
    Path("base.yml").write_text(
        file_of(["python=3.9", "pytorch=2.0.1", "pytorch-cuda=11.8", "numpy=1.23.5"], ["vision"])
    )
    assert specs(env("--base", "base.yml", solve=True, **ADA))[-1] == "numpy==1.23.5.*"


def test_frozen_libraries_are_not_held_against_a_stand_in(mirror, solved):
    mirror.wheel("torch 2.4.0", "nvidia-cublas-cu12==12.1.3.1", *TORCH_NEEDS)
    mirror.wheel("nvidia-cublas-cu12 12.1.3.1")
    mirror.wheel("nvidia-cublas-cu12 12.4.2.65")
    lines = ["torch==2.4.0+cu124", "nvidia-cublas-cu12==12.4.2.65"]
    assert set(lines) <= set(specs(solved(["python=3.12"], lines, **ADA)))


@pytest.mark.parametrize(
    ("pin", "helper", "releases", "bound"),
    [
        ("transformers==4.36.2", "accelerate", ("0.34.2", "1.0.0"), "accelerate<1"),
        ("transformers==4.46.3", "diffusers", ("0.36.0", "0.37.0"), "diffusers<0.37"),
        ("diffusers==0.32.2", "transformers", ("4.57.6", "5.0.0"), "transformers<5"),
    ],
)
def test_an_open_model_library_is_held_to_a_pinned_one(mirror, solved, pin, helper, releases, bound):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    for release in (pin.replace("==", " "), *(f"{helper} {each}" for each in releases)):
        mirror.wheel(release)
    assert bound in specs(solved(["python=3.12"], ["torch==2.8.0", pin, helper], **ADA))


def test_a_build_of_our_choice_that_conda_forge_lacks_is_not_excused_by_another_channel(mirror, env):
    mirror.conda("pytorch 2.5.1 cuda126_0")
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    Path("base.yml").write_text(file_of(["python=3.12", "pytorch=2.5.1"], channels=["conda-forge", "bioconda"]))
    assert "torch==2.7.1+cu128" in specs(env("--base", "base.yml", solve=True, **BLACKWELL))


def test_a_conda_package_named_for_a_framework_that_left_is_warned_of_where_no_solver_spoke(repair):
    result = repair(
        file_of(["python=3.10", "pytorch=1.13.1", "pytorch-cuda=11.7", "scipy=1.10", "openmm-torch"]), **BLACKWELL
    )
    assert "which torch conda brings for openmm-torch" in result.err


def test_an_open_framework_that_others_hold_back_is_pinned_in_a_file_that_changes(mirror, solved):
    for release in ("torch 2.2.1", "torch 2.2.2", "torch 2.8.0"):
        mirror.wheel(release, *TORCH_NEEDS, "numpy")
    for release in ("numpy 1.26.4", "numpy 2.2.6"):
        mirror.wheel(release)
    mirror.wheel("speech 1.0", "torch<2.3")
    assert {"torch==2.2.2", "numpy<2"} <= {*specs(solved(["python=3.12"], ["torch", "speech"], **ADA))}


@pytest.mark.parametrize("helper", ["transformers 4.57.1", "tensorflow-probability 0.25.0"])
def test_a_move_to_keras_3_brings_the_tf_keras_of_that_tensorflow(mirror, solved, helper):
    for release in ("tensorflow 2.19.0", "tf-keras 2.19.0", "tf-keras 2.22.0", helper):
        mirror.wheel(release)
    line = helper.replace(" ", "==")
    assert "tf-keras==2.19.*" in specs(solved(["python=3.12"], ["tensorflow==2.19.0", line], **ADA))
    result = solved(["python=3.12"], ["tensorflow[and-cuda]==2.19.0", line], **ADA)
    assert "Unchanged" in result.err and "tf-keras" in result.err


def test_a_pip_part_with_no_line_that_uv_can_read_is_not_called_verified(mirror, solved):
    mirror.conda("pytorch 2.8.0 cuda129_0")
    said = solved(["python=3.12", "pytorch=2.8.0"], ["-e ."], **ADA).err
    assert "Verified: the conda packages" in said and "Verified: the pip" not in said
