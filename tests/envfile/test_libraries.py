"""Whether a file brings NVIDIA's libraries and compilers, and where its packages find them."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from envdoctor.model.snapshot import Library, Toolkit
from tests.envfile.helpers import ADA, BLACKWELL, CU118, file_of, specs
from tests.helpers import machine, needs, saved


def test_the_machines_own_cuda_is_enough(cli):
    Path("r.txt").write_text("tensorflow==2.12.1\n")
    cudnn = (Library("8.6.0", "/usr/lib/libcudnn.so.8", origin="system"),)
    target = saved(machine("A100", python="3.10", toolkits=(Toolkit("11.8"),), cudnn=cudnn))
    assert cli("env", "--base", "r.txt", "--from", target, "--no-verify", "-o", "-").out == "tensorflow==2.12.1\n"


def test_a_move_goes_to_a_cuda_whose_libraries_know_the_card(repair):
    text = file_of(["python=3.7", "cudatoolkit=10.0"], ["tensorflow-gpu==1.15.5"], ["conda-forge"])
    assert "tensorflow[and-cuda]==2.22.1" in specs(repair(text, **BLACKWELL))


def test_a_framework_that_stays_still_needs_its_libraries(repair):
    result = repair("torch==2.3.1\nonnxruntime-gpu==1.18.0\n", "--python", "3.11", **BLACKWELL)
    assert "\nonnxruntime-gpu==1.18.0\n" not in result.out or "nvidia-cudnn-cu11" in result.out


def test_a_kepler_card_gets_a_cudnn_that_serves_it(env):
    assert "torch==2.3.1+cu118" in env("torch", "--to", "requirements", gpu="Tesla K80", driver="470").out


def test_a_framework_is_not_written_beside_a_cudnn_that_it_does_not_take(repair):
    result = repair(f"{CU118}\ntorch==2.7.1+cu118\nnvidia-cudnn-cu11==8.*\n")
    lines = [line.partition(" ")[0] for line in result.out.splitlines()]
    assert "needs cuDNN 9" in result.err and not {"torch==2.7.1+cu118", "nvidia-cudnn-cu11==8.*"} <= set(lines)


def test_a_package_whose_cuda_part_is_an_extra_is_told_so(repair):
    said = [repair(f"torch==2.6.0\n{line}\n", **ADA).err for line in ("openmm", "openmm[cuda12]")]
    assert ["openmm has no CUDA part" in each for each in said] == [True, False]


@pytest.mark.parametrize(
    ("line", "gpu", "driver", "expected"),
    [
        ("openmm[cuda13]", "V100", "580", "openmm[cuda12]"),
        ("openmm[cuda13]>=8.5 ; os_name == 'posix'", "A100", "550", "openmm[cuda12]>=8.5 ; os_name == 'posix'"),
        ("openmm", "A100", "580", "openmm[cuda13]"),
        ("openmm==8.3.1", "A100", "580", "openmm[cuda12]==8.3.1"),
        ("openmm[cuda12]", "A100", "580", "openmm[cuda12]"),
    ],
)
def test_the_cuda_extra_of_a_package_that_stands_alone_is_chosen(repair, line, gpu, driver, expected):
    result = repair(f"{line}\n", gpu=gpu, driver=driver)
    assert result.out.partition("  #")[0].strip() == expected


def test_a_framework_that_pins_too_new_an_nvrtc_for_its_neighbour_moves(repair):
    result = repair("openmm[cuda12]==8.6.1\ntorch==2.6.0\n", gpu="A100", driver="535")
    assert "OpenMM would compile with CUDA 12.4" in result.err
    assert "torch==2.6.0\n" not in result.out


def test_a_framework_that_compiles_is_told_of_the_compiler_it_lacks(repair):
    conda = ["python=3.10", "cudatoolkit=11.8", "cudnn=8.8"]
    assert "libdevice" in repair(file_of(conda, ["tensorflow==2.13.1"], ["conda-forge"]), **ADA).err
    assert "libdevice" not in repair(file_of(conda, ["tensorflow==2.10.1"], ["conda-forge"]), **ADA).err


def test_pinned_libraries_older_than_the_card_are_warned_of(repair):
    text = "jax[cuda12]==0.7.2\nnvidia-cublas-cu12==12.4.5.8\n"
    assert "has no code for GeForce RTX 5090" in repair(text, "--python", "3.11", **BLACKWELL).err
    assert "has no code" not in repair(text, "--python", "3.11", **ADA).err


def test_a_pip_build_is_shown_where_condas_libraries_are(repair):
    text = file_of(
        ["python=3.9", "cudatoolkit=11.2", "cudnn=8.1.0", "numpy<2"], ["tensorflow==2.10.0"], ["conda-forge"]
    )
    result = repair(text, **ADA)
    assert result.out.startswith(text) and 'LD_LIBRARY_PATH: "$ORIGIN/../lib"' in result.out
    assert repair(result.out, **ADA).out == result.out
    assert repair(text, **ADA, platform="win-64").out == text


def test_a_second_framework_without_its_libraries_is_not_said_to_pass(repair):
    result = repair("torch==2.7.1\ntensorflow==2.15.1\nnumpy<2\n", "--python", "3.11", **ADA)
    assert "pass torch 2.7.1 (CUDA 12.6) for" in result.err and "envdoctor env tensorflow --base" in result.err


def test_cuda_12_is_asked_for_by_the_name_that_it_has(repair):
    result = repair(file_of(["python=3.11", "cudatoolkit=12.1"], ["torch==2.5.1"], ["conda-forge"]), **ADA)
    assert "cuda-version=12.1  # was cudatoolkit=12.1" in result.out
    assert "torch==2.5.1\n" in result.out


def test_the_compiler_of_cuda_11_8_is_taken_from_where_it_exists(repair):
    conda = ["python=3.7", "cudatoolkit=11.6", "cudatoolkit-dev=11.6", "pytorch=1.12.1"]
    result = repair(file_of(conda, ["./rasterizer"], ["pytorch", "conda-forge"]), gpu="H100", driver="550")
    assert "nvidia/label/cuda-11.8.0::cuda-toolkit" in result.out
    assert "--no-build-isolation" in result.err


@pytest.mark.parametrize(("before", "after"), [("12.9", "12.9"), ("11.8", "12")])
def test_nvcc_is_not_taken_back_to_the_oldest_cuda_that_a_wheel_runs_on(repair, before, after):
    conda = ["python=3.12", "cuda-nvcc", f"cuda-version={before}"]
    assert f"cuda-version={after}" in specs(
        repair(file_of(conda, ["jax[cuda12]==0.4.30"], ["conda-forge"]), **BLACKWELL)
    )


@pytest.mark.parametrize(
    ("conda", "pip", "folder"),
    [
        (["cudatoolkit=11.8"], ["nvidia-cudnn-cu11==8.6.0.163", "tensorflow==2.12.*"], "cudnn"),
        ([], ["tensorflow==2.21.0"], "cusolver"),
        ([], ["ctranslate2==4.6.0", "nvidia-cublas-cu12", "nvidia-cudnn-cu12==9.*"], "cublas"),
    ],
)
def test_wheels_that_a_framework_overlooks_are_put_on_the_library_path(repair, conda, pip, folder):
    text = repair(file_of(["python=3.10", *conda], pip, ["conda-forge"]), **ADA).out
    folders = YAML(typ="safe").load(text)["variables"]["LD_LIBRARY_PATH"].split(":")
    assert {"$ORIGIN/../lib", f"$ORIGIN/../lib/python3.10/site-packages/nvidia/{folder}/lib"} <= set(folders)


@pytest.mark.parametrize("conda", [[], ["cuda-version=12", "cudnn=9.10.2"]])
def test_pips_cudnn_is_held_for_an_old_card_whatever_conda_has(repair, conda):
    result = repair(file_of(["python=3.12", *conda], ["jax[cuda12]==0.6.2"], ["conda-forge"]), driver="580")
    assert "nvidia-cudnn-cu12==9.10.2.21" in specs(result)


def test_only_the_toolkit_moves_for_an_nvrtc_older_than_the_card(repair):
    result = repair(file_of(["python=3.11", "cuda-version=12.6", "cupy=13.4.1"], channels=["conda-forge"]), **BLACKWELL)
    assert specs(result) == ["python=3.11", "cuda-version>=12.8,<13", "cupy=13.4.1"]


def test_a_tensorflow_with_an_rpath_needs_no_variable_to_find_condas_cuda(repair):
    text = file_of(["python=3.8", "cudatoolkit=11.2", "cudnn=8.1"], ["tensorflow==2.6.5"], ["conda-forge"])
    assert repair(text, gpu="RTX 3090").out == text
    assert "LD_LIBRARY_PATH" in repair(text.replace("2.6.5", "2.7.4"), gpu="RTX 3090").out


def test_libraries_that_predate_the_card_are_named(env):
    assert "predate this card too" in env("tensorflow==2.10", **BLACKWELL).err


def test_a_pinned_ptxas_that_does_not_know_the_card_moves(repair):
    text = file_of(["python=3.12"], ["jax[cuda12]==0.5.3", "nvidia-cuda-nvcc-cu12==12.6.77"], ["conda-forge"])
    assert "nvidia-cuda-nvcc-cu12>=12.8,<12.9" in specs(repair(text, **BLACKWELL))


@pytest.mark.parametrize(("release", "is_set"), [("2.12.1", True), ("2.14.1", False)])
def test_a_wheel_that_loads_the_systems_cxx_runtime_gets_condas_first(repair, release, is_set):
    result = repair(
        file_of(["python=3.12", "scipy"], [f"torch=={release}"], ["conda-forge"]), gpu="GTX 1080", driver="580"
    )
    assert (YAML(typ="safe").load(result.out).get("variables") == {"LD_PRELOAD": "libstdc++.so.6"}) is is_set


def test_so_does_tensorflows(repair):
    result = repair(file_of(["python=3.12", "scipy"], ["tensorflow==2.20.0"], ["conda-forge"]), **ADA)
    assert "tensorflow[and-cuda]==2.20.0" in specs(result) and 'LD_PRELOAD: "libstdc++.so.6"' in result.out


def test_a_file_that_has_such_a_wheel_already_is_only_warned(repair):
    text = file_of(["python=3.12", "scipy"], ["torch==2.12.1"], ["conda-forge"])
    result = repair(text, **ADA)
    assert result.out == text and "LD_PRELOAD" in result.err
    assert "LD_PRELOAD" not in repair(text, platform="win-64", **ADA).err


def test_a_tensorflow_whose_cudnn_conda_lacks_moves_on_and_its_keras_follows(repair):
    text = file_of(["python=3.6"], ["tensorflow-gpu==1.3.0", "keras==2.0.7"], ["conda-forge"])
    assert {"tensorflow-gpu==1.15.5", "keras==2.0.7"} <= set(specs(repair(text)))
    assert {"tensorflow==2.4.4", "keras==2.4.3"} <= set(specs(repair(text, gpu="RTX 4090", driver="580")))


def test_a_bug_that_the_files_variable_cures_is_not_warned_of(repair):
    lines = ["tensorflow[and-cuda]==2.16.1", "nvidia-cudnn-cu12==8.9.7.29"]
    result = repair(file_of(["python=3.11"], lines), **ADA)
    assert "LD_LIBRARY_PATH" in result.out and "Warning: TensorFlow 2.16.1 does not find" not in result.err


def test_a_move_that_the_first_fault_does_not_explain_gets_its_reason(repair):
    result = repair(file_of(["python=3.9"], ["tensorflow==2.10.1"]), **BLACKWELL)
    assert "no other way to install tensorflow 2.10 suits GeForce RTX 5090" in result.err
    tried = [line for line in result.err.splitlines() if line.startswith("Trying")]
    assert len(tried) == len(set(tried))


def test_a_list_of_nvidias_wheels_is_made_whole(repair):
    lines = ["onnxruntime-gpu==1.23.2", "nvidia-cudnn-cu12", "nvidia-cublas-cu12"]
    result = repair(file_of(["python=3.12"], lines), **ADA)
    assert {*specs(result)} >= {f"nvidia-{name}-cu12" for name in ("cuda-runtime", "cufft", "curand")}
    assert "nvidia/cufft/lib" in result.out


def test_a_file_that_changes_anyway_gets_condas_cxx_runtime_first(repair):
    result = repair(file_of(["python=3.12", "scipy"], ["torch==2.12.1", "sklearn"], ["conda-forge"]), **ADA)
    assert "torch==2.12.1" in specs(result) and 'LD_PRELOAD: "libstdc++.so.6"' in result.out


def test_some_of_nvidias_wheels_beside_jax_get_the_rest_by_their_real_names(repair):
    lines = ["jax==0.4.38", "jax-cuda12-plugin==0.4.38", "nvidia-cudnn-cu12", "nvidia-cublas-cu12"]
    assert {"nvidia-cuda-cupti-cu12", "nvidia-cufft-cu12"} <= set(specs(repair(file_of(["python=3.12"], lines), **ADA)))


@pytest.mark.parametrize("is_partial", [False, True])
def test_a_toolkit_stands_in_only_if_it_has_the_libraries_and_that_is_said(cli, is_partial):
    Path("r.txt").write_text("cupy-cuda13x==14.0.1\n")
    target = saved(machine("A100", "580", python="3.12", toolkits=(Toolkit("13.0", lacks_libraries=is_partial),)))
    result = cli("env", "--base", "r.txt", "--from", target, "--no-verify", "-o", "-")
    assert ("[ctk]" in result.out) == is_partial != ("counts on this machine's own CUDA 13" in result.err)


def test_a_file_that_counts_on_the_machines_compiler_says_so(cli):
    Path("base.yml").write_text(file_of(["python=3.10", "tensorflow=2.14.0=cuda118*"], (), ["conda-forge"]))
    target = saved(machine(toolkits=(Toolkit("13.0.88", nvcc="nvcc"),)))
    said = cli("env", "--base", "base.yml", "--from", target, "--no-verify", "-o", "-").err
    assert "none is in sight but this machine's own CUDA 13.0" in said


@needs("micromamba")
def test_a_cudnn_that_dropped_the_card_gets_one_line_and_the_framework_stays_open(mirror, solved):
    for release in ("nvidia-cudnn-cu12 9.10.2.21", "nvidia-cudnn-cu12 9.29.0.40", "jaxlib 0.10.2"):
        mirror.wheel(release)
    mirror.wheel("jax-cuda12-plugin 0.10.2", "nvidia-cudnn-cu12>=9.8")
    mirror.wheel("jax 0.10.2", "jaxlib", "jax-cuda12-plugin; extra == 'cuda12'")
    lines = specs(solved(["python=3.12"], ["jax[cuda12]"], gpu="GTX 1080", driver="580"))
    assert lines[-2:] == ["jax[cuda12]", "nvidia-cudnn-cu12==9.10.2.21"]
