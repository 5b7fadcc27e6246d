"""`env --base` with no solver: the smallest change that the matrix predicts to work."""

import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from envdoctor.model.requirement import name_of
from envdoctor.model.snapshot import Library, Toolkit
from tests.helpers import machine, saved

ADA, BLACKWELL = ({"gpu": gpu, "driver": "580"} for gpu in ("RTX 4090", "RTX 5090"))
CU118 = "--extra-index-url https://download.pytorch.org/whl/cu118"


def file_of(conda, pip=(), channels=("pytorch", "nvidia")):
    lines = ["name: lab", "channels:", *(f"  - {each}" for each in channels), "dependencies:"]
    lines += [f"  - {spec}" for spec in (*conda, *(["pip", "pip:"] if pip else []))]
    return "\n".join([*lines, *(f"      - {spec}" for spec in pip), ""])


@pytest.fixture
def repair(env):
    def run(text, *words, **target):
        name = "base.yml" if "dependencies" in text else "base.txt"
        Path(name).write_text(text)
        return env("--base", name, *words, **target)

    return run


def specs(result):
    *conda, last = YAML(typ="safe").load(result.out)["dependencies"]
    return [*conda, *last["pip"]] if isinstance(last, dict) else [*conda, last]


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (file_of(["python=3.10", "cuda", "cuda-nvcc=12.4", "pytorch=2.5.1", "pytorch-cuda=12.4"], ["flash-attn"]), ADA),
        (file_of(["python >= 3.8", "pytorch >= 1.13", "pytorch-cuda=11.7"]), ADA),
        (file_of(["python='3.10'", "pytorch=2.0.1=py3.10_cuda11.8_cudnn8.7.0_0"], ["torch==2.0.1"]), {}),
        (file_of(["python=3.12.8"], [CU118, "torch==2.2.1+cu118"]), {**ADA, "platform": "win-64"}),
        (file_of(["python=3.11"], [CU118, "torch==2.2.1"]), {**ADA, "platform": "win-64"}),
        (file_of(["python=3.10", "cudatoolkit=11.2", "cudnn=8.1"], ["tensorflow==2.10.1"]), {"platform": "win-64"}),
        ("channels: [conda-forge]\ndependencies: [python=3.12, pytorch=2.8]  # short\n", BLACKWELL),
        ("torch (==2.6.0)\ntensorflow==2.19.1  # for tensorboard\n", ADA),
        ("torch~=2.5.0 ; python_version >= '3.9'\ntorch==1.13.1; python_version < '3.9'\n", ADA),
        ("jax[cuda12,k8s]==0.6.2\n", ADA),
        ("ctranslate2==4.4.0\nnvidia-cublas-cu12==12.4.5.8\nnvidia-cudnn-cu12==8.9.7.29\n", ADA),
        ("torch==2.6.0\npaddlepaddle-gpu==2.6.1.post120\n", ADA),
        ("https://example.org/torch-2.7.1%2Bcu128-cp312-cp312-linux_x86_64.whl\n", BLACKWELL),
    ],
    ids=range(13),
)
def test_a_file_that_works_comes_back_as_it_was(repair, text, target):
    result = repair(text, **target)
    assert (result.status, result.out) == (0, text) and "Unchanged" in result.err


def test_in_place_a_file_that_works_needs_no_force_and_one_that_does_not_is_kept(cli):
    text = file_of(["python=3.10", "pytorch=2.5.1", "pytorch-cuda=12.4"])
    Path("environment.yml").write_text(text)
    words = ("env", "--base", "environment.yml", "--no-verify", "--driver", "580", "--platform", "win-64", "--gpu")
    result = cli(*words, "RTX 4090")
    assert result.status == 0 and "To leave it: envdoctor env torch --base" in result.out
    assert cli(*words, "RTX 5090").status == 2 and Path("environment.yml").read_text() == text


@pytest.mark.parametrize(
    ("conda", "pip", "target", "expected"),
    [
        (["python=3.10", "pytorch=2.5.1", "pytorch-cuda=12.4"], [], BLACKWELL, ["python=3.10", "pytorch=2.7.*=cuda129*"]),
        (["python=3.8", "pytorch=1.9.1", "cudatoolkit=11.1", "scipy=1.7.1"], [], BLACKWELL, ["python=3.9", "scipy=1.7.1"]),
        (["python=3.8", "pytorch=1.8.1", "torchvision=0.9.1", "cudatoolkit=10.2"], [], ADA, ["cudatoolkit=11.1", "torchvision=0.9.1"]),
        (["python=3.7.6=h03_2", "pytorch=1.2.0=py3.7_cuda10.0.130_0", "torchvision=0.4.0=py37_cu100"], [], BLACKWELL, ["python=3.9"]),
        (["python=3.7", "pytorch"], [], BLACKWELL, ["python=3.9"]),
        (["python=3.11", "pytorch=2.5.1", "cpuonly"], [], ADA, ["pytorch=2.5.1=*cuda12.4*", "pytorch-cuda=12.4"]),
        (["python=3.12.8"], ["torch==2.2.1", "torchvision==0.17.1"], {**ADA, "platform": "win-64"}, ["python=3.12.8", "torch==2.2.1+cu121", "torchvision==0.17.1+cu121"]),
        (["python=3.10"], [CU118, "torch==2.0.1+cu118"], {**BLACKWELL, "platform": "win-64"}, ["torch==2.7.1+cu128"]),
        (["python=3.12"], ["torch", "torchvision"], {"driver": "580"}, ["torch==2.14.1+cu126", "torchvision==0.29.1+cu126"]),
        (["python=3.10"], ["torch==2.0.1", "xformers==0.0.22"], BLACKWELL, ["torch==2.9.1", "xformers==0.0.33.post2"]),
        (["python=3.10"], ["torch==2.1.2", "numpy==2.1"], ADA, ["torch==2.1.2", "numpy==2.1"]),
        (["python=3.10"], ["tensorflow[and-cuda]==2.15.1", "numpy==2.1"], ADA, ["tensorflow[and-cuda]==2.15.1", "numpy<2"]),
        (["python=3.12"], ["onnxruntime-gpu==1.22.0"], ADA, ["onnxruntime-gpu==1.22.0", "cuda-libraries", "cudnn>=9.0,<10"]),
        (["python=3.11"], ["tensorflow==2.19.1"], ADA, ["tensorflow[and-cuda]==2.19.1"]),
        (["python=3.11"], ["jax==0.6.2", "jaxlib==0.6.2"], ADA, ["jax[cuda12]==0.6.2"]),
        (["python=3.10", "cuda-nvcc=11.8", "cuda-python"], ["torch==2.0.1", "nvidia-cutlass"], BLACKWELL, ["cuda-nvcc", "cuda-version=12.8", "cuda-python", "nvidia-cutlass"]),
    ],
)  # fmt: skip
def test_the_smallest_change(repair, conda, pip, target, expected):
    result = repair(file_of(conda, pip), **target)
    names = [name_of(spec) for spec in specs(result)]
    assert [spec for spec in expected if spec not in specs(result)] == [] and len(set(names)) == len(names)


def test_what_was_compiled_against_torch_moves_with_it_or_is_told_how(repair):
    pip = ["-f https://example.org/dist/cu118/torch2.0/index.html", "mmcv==2.0.1", "torch-scatter==2.1.1+pt20cu118"]
    conda = ["python=3.9", "pytorch=2.0.1", "pytorch-cuda=11.8", "pytorch3d=0.7.4"]
    result = repair(file_of(conda, [*pip, "flash-attn==2.5.6"]), **BLACKWELL)
    assert {"-f https://data.pyg.org/whl/torch-2.7.0+cu128.html", "torch-scatter"} <= set(specs(result))
    assert "cu12torch2.7cxx11abiTRUE-cp39-cp39" in str(specs(result)) and not set(pip) & set(specs(result))
    assert all(f"--no-build-isolation {pin}" in result.err for pin in ("mmcv==2.0.1", "pytorch3d==0.7.4"))


def test_tensorflow_1_moves_with_a_warning(repair):
    result = repair(file_of(["python=3.7", "cudatoolkit=10.0", "tensorflow-gpu==1.15"]), **ADA)
    assert "tensorflow==2.4.4" in specs(result) and "TensorFlow 1 will break" in result.err


def test_the_machines_own_cuda_is_enough(cli):
    Path("r.txt").write_text("tensorflow==2.12.1\n")
    cudnn = (Library("8.6.0", "/usr/lib/libcudnn.so.8", origin="system"),)
    target = saved(machine("A100", python="3.10", toolkits=(Toolkit("11.8"),), cudnn=cudnn))
    assert cli("env", "--base", "r.txt", "--from", target, "--no-verify", "-o", "-").out == "tensorflow==2.12.1\n"


def test_an_export_from_the_other_system_loses_only_what_is_that_systems(repair):
    conda = ["python=3.11.4=h123_0  # the cluster's", "libblas=*=*mkl", "pytorch=2.5.1", "pytorch-cuda=12.4", "vc=14.2"]
    result = repair(file_of(conda))
    assert specs(result) == ["python=3.11.4", "libblas=*=*mkl", "pytorch=2.5.1", "pytorch-cuda=12.4"]
    assert "# the cluster's; was python=3.11.4=h123_0" in result.out and "# - vc=14.2" in result.out


def test_another_systems_line_is_left_to_that_system(repair):
    windows = 'torch==2.1.2; sys_platform == "win32"'
    lines = repair(f'# ours\ntorch==2.6.0; sys_platform == "linux"\n{windows}\n', **BLACKWELL).out.splitlines()
    assert lines[2].startswith('torch==2.7.1+cu128 ; sys_platform == "linux"') and lines[::3] == ["# ours", windows]


def test_a_framework_from_an_address_is_replaced_only_when_asked(env):
    Path("base.txt").write_text("jax @ git+https://example.org/lab/jax.git@fork")
    assert env("--base", "base.txt").status == 2 and "jax[cuda12]==" in env("jax", "--base", "base.txt").out


CONDA = [
    "pytorch=1.12.1",
    "pytorch",
    "torchvision",
    "cudatoolkit=11.3",
    "cuda-nvcc=11.7",
    "scipy=1.7.1",
    "pyg",
    "cpuonly",
]
PIP = [
    "torch==2.0.1",
    "xformers",
    "mmcv==2.0.1",
    "numpy",
    "tensorflow==2.10.1",
    "nvidia-cublas-cu11==11.10.3.66",
    "-e .",
]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(CONDA), unique_by=lambda spec: spec.partition("=")[0]),
    st.lists(st.sampled_from(PIP), unique=True),
    st.sampled_from([{}, ADA, BLACKWELL, {**ADA, "platform": "win-64"}]),
)
def test_nothing_is_lost_every_change_has_its_reason_and_a_second_repair_finds_nothing(repair, conda, pip, target):
    text = file_of(["python=3.9", *conda], pip)
    result = repair(text, **target)
    assert result.status in (0, 1, 2)
    if result.status == 0:
        assert all(re.search(rf"(?<![\w-]){re.escape(spec)}(?![\w-])", result.out) for spec in (*conda, *pip))
        assert all(
            "  # " in line or line.endswith(":") for line in set(result.out.splitlines()) - set(text.splitlines())
        )
        assert repair(result.out, **target).out == result.out


def test_beside_a_build_that_holds_condas_cuda_the_framework_moves_by_pip(repair):
    result = repair(file_of(["python=3.9", "pytorch=1.9", "cudatoolkit=11.1", "dgl-cuda11.1"]), **BLACKWELL)
    assert {"cudatoolkit=11.1", "torch==2.7.1+cu128"} <= set(specs(result))


def test_a_move_goes_to_a_cuda_whose_libraries_know_the_card(repair):
    text = file_of(["python=3.7", "cudatoolkit=10.0"], ["tensorflow-gpu==1.15.5"], ["conda-forge"])
    assert "tensorflow[and-cuda]==2.22.0" in specs(repair(text, **BLACKWELL))


def test_a_build_whose_kernels_are_not_known_is_called_unverified(repair):
    text = file_of(["python=3.8", "jax=0.3.16", "jaxlib=0.3.15=*cuda*", "cudatoolkit=11.3"], (), ["conda-forge"])
    assert "Unverified: which build of jax" in repair(text, **BLACKWELL).err


def test_a_cpu_build_that_is_named_beside_another_framework_stays(repair):
    result = repair("jax==0.4.30\ntensorflow-cpu==2.16.1\n", "--python", "3.11", **ADA)
    assert "jax[cuda12]==0.4.30" in result.out and "\ntensorflow-cpu==2.16.1\n" in result.out


def test_a_framework_that_stays_still_needs_its_libraries(repair):
    result = repair("torch==2.3.1\nonnxruntime-gpu==1.18.0\n", "--python", "3.11", **BLACKWELL)
    assert "\nonnxruntime-gpu==1.18.0\n" not in result.out or "nvidia-cudnn-cu11" in result.out


def test_a_build_in_doubt_is_not_said_to_pass(repair):
    result = repair(file_of(["python>=3.8", "pytorch>=2.0.1", "cudatoolkit=11.1"]), platform="win-64", **ADA)
    assert "`check` pass" not in result.err and "Unverified: " in result.err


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


def test_a_library_that_cannot_be_imported_beside_the_new_release_moves_with_it(repair):
    result = repair("jax==0.4.13\ndm-haiku==0.0.9\n", "--python", "3.11", **ADA)
    pins = [line.partition("  #")[0] for line in result.out.splitlines()]
    assert pins[:2] == ["jax[cuda12]==0.4.30", "dm-haiku==0.0.11"]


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


def test_a_library_that_imports_but_cannot_build_a_model_moves_further(repair):
    assert "flax==0.10.0" in repair("jax[cuda12]==0.4.30\nflax==0.8.5\n", "--python", "3.11", **BLACKWELL).out


def test_cuda_12_is_asked_for_by_the_name_that_it_has(repair):
    result = repair(file_of(["python=3.11", "cudatoolkit=12.1"], ["torch==2.5.1"], ["conda-forge"]), **ADA)
    assert "cuda-version=12.1  # was cudatoolkit=12.1" in result.out
    assert "torch==2.5.1\n" in result.out


def test_the_compiler_of_cuda_11_8_is_taken_from_where_it_exists(repair):
    conda = ["python=3.7", "cudatoolkit=11.6", "cudatoolkit-dev=11.6", "pytorch=1.12.1"]
    result = repair(file_of(conda, ["./rasterizer"], ["pytorch", "conda-forge"]), gpu="H100", driver="550")
    assert "nvidia/label/cuda-11.8.0::cuda-toolkit" in result.out
    assert "--no-build-isolation" in result.err


def test_a_release_that_conda_forge_passed_over_comes_from_where_it_exists(repair):
    lines = ["python=3.10", "pytorch=2.2"]
    result = repair(file_of(lines, channels=["conda-forge"]), **ADA)
    assert "torch==2.2.2" in specs(result) and "conda-forge never had torch 2.2" in result.err
    assert "Unchanged" in repair(file_of(lines, channels=["conda-forge", "pytorch"]), **ADA).err


@pytest.mark.parametrize(("pin", "cuda"), [("2.4", "12.0"), ("2.6", "12.6"), ("1.13", "11.2")])
def test_conda_forges_build_is_for_the_cuda_that_it_was_really_made_with(repair, pin, cuda):
    assert f"(CUDA {cuda})" in repair(file_of(["python=3.10", f"pytorch={pin}"], channels=["conda-forge"]), **ADA).err


def test_helpers_that_no_solver_has_seen_are_bounded_after_a_move_and_otherwise_warned_of(repair):
    lines = ["python=3.10", "pytorch=1.12.1", "torchvision"]
    assert {"numpy<2", "mkl<2024.1"} <= set(specs(repair(file_of([*lines, "cudatoolkit=10.2"]), gpu="RTX 3090")))
    said = repair(file_of([*lines, "cudatoolkit=11.3"]), gpu="RTX 3090").err
    assert "Unchanged" in said and "`numpy<2`" in said and "`mkl<2024.1`" in said
    assert "numpy<2" not in repair(file_of([*lines, "cudatoolkit=11.3", "scipy=1.9"]), gpu="RTX 3090").err


def test_a_numpy_that_the_framework_bounds_itself_is_no_cause_for_a_warning(repair):
    conda = ["python=3.10", "cudatoolkit=11.8", "cudnn=8.8"]
    assert "NumPy" not in repair(file_of(conda, ["tensorflow==2.13.1"], ["conda-forge"]), **ADA).err


def test_what_stands_on_a_framework_follows_it_from_conda_to_pip(repair):
    conda = ["python=3.10", "pytorch=2.0.1", "pytorch-cuda=11.8", "timm=0.9.16"]
    result = specs(repair(file_of(conda, ["xformers==0.0.22"]), **BLACKWELL))
    assert "timm==0.9.16.*" in result and "timm=0.9.16" not in result


def test_a_pin_with_no_library_for_the_new_cuda_is_raised(repair):
    result = repair("torch==2.1.2\nbitsandbytes==0.45.1\n", "--python", "3.11", **BLACKWELL)
    assert "\nbitsandbytes>=0.45.3  # was" in result.out


def test_a_pin_that_cannot_be_imported_beside_the_new_torch_moves_and_otherwise_stays(repair):
    text = "torch==2.2.2\nnumpy<2\ne3nn==0.4.4\n"
    assert "\ne3nn==0.5.0  # was e3nn==0.4.4" in repair(text, "--python", "3.11", **BLACKWELL).out
    assert repair(text, "--python", "3.11", **ADA).out == text


def test_an_exports_abi_follows_python_and_its_blas_stays(repair):
    conda = [
        "python=3.8",
        "python_abi=3.8=2_cp38",
        "blas=1.0=openblas",
        "libblas=3.9.0=12_linux64_mkl",
        "zlib=1.2.11=h36c2ea0_1013",
    ]
    result = specs(repair(file_of(conda, ["torch==1.9.1"], ["conda-forge"]), **BLACKWELL))
    assert result[:5] == ["python=3.9", "python_abi=3.9", "blas=1.0=openblas", "libblas=3.9.0=*mkl", "zlib=1.2.11"]


@pytest.mark.parametrize(("before", "after"), [("12.9", "12.9"), ("11.8", "12")])
def test_nvcc_is_not_taken_back_to_the_oldest_cuda_that_a_wheel_runs_on(repair, before, after):
    conda = ["python=3.12", "cuda-nvcc", f"cuda-version={before}"]
    assert f"cuda-version={after}" in specs(
        repair(file_of(conda, ["jax[cuda12]==0.4.30"], ["conda-forge"]), **BLACKWELL)
    )


def test_a_framework_keeps_near_its_pin_though_its_part_has_none(repair):
    result = repair(file_of(["python=3.10", "jaxlib", "jax=0.4.26"], channels=["conda-forge"]), **BLACKWELL)
    assert "jax[cuda12]==0.6.2" in specs(result) and "JAX moved from 0.4.26" in result.err


def test_a_file_whose_gpu_side_is_not_known_is_not_called_sound(repair):
    assert "is not known" in repair(file_of(["cupy=12.3.0"], channels=["rapidsai", "conda-forge"]), **BLACKWELL).err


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


@pytest.mark.parametrize(("line", "is_changed"), [("tensorflow=2.4.1", True), ("tensorflow-gpu=2.4.1", False)])
def test_anacondas_tensorflow_is_for_the_cpu_unless_a_line_says_otherwise(repair, line, is_changed):
    result = repair(file_of(["python=3.8", line], channels=["defaults"]))
    assert ("built without CUDA" in result.err) == is_changed


def test_condas_pins_follow_python_though_no_solver_is_asked(repair):
    conda = ["python=3.8", "numpy=1.19.2", "pandas=1.1.3", "tqdm=4.50", "tensorflow-probability=0.11.1"]
    result = repair(file_of(conda, ["tensorflow==2.3.0"], ["conda-forge"]), **BLACKWELL)
    assert specs(result)[:4] == ["python=3.10", "numpy>=1.21,<2", "pandas>=1.3,<2", "tqdm=4.50"]
    assert "tensorflow-probability=0.11.1 was pinned for the earlier TensorFlow" in result.err


@pytest.mark.parametrize("conda", [[], ["cuda-version=12", "cudnn=9.10.2"]])
def test_pips_cudnn_is_held_for_an_old_card_whatever_conda_has(repair, conda):
    result = repair(file_of(["python=3.12", *conda], ["jax[cuda12]==0.6.2"], ["conda-forge"]), driver="580")
    assert "nvidia-cudnn-cu12==9.10.2.21" in specs(result)


def test_only_the_toolkit_moves_for_an_nvrtc_older_than_the_card(repair):
    result = repair(file_of(["python=3.11", "cuda-version=12.6", "cupy=13.4.1"], channels=["conda-forge"]), **BLACKWELL)
    assert specs(result) == ["python=3.11", "cuda-version>=12.8,<13", "cupy=13.4.1"]


def test_a_gpu_build_that_the_matrix_lacks_is_named_as_unverified(repair):
    assert "Unverified: gpu4pyscf-cuda12x" in repair("torch==2.7.1\ngpu4pyscf-cuda12x==1.7.3\n", **ADA).err


def test_a_file_that_changes_anyway_gets_the_bounds_on_helpers_that_no_solver_saw(repair):
    conda = ["python=3.11", "pytorch=2.0.1", "torchvision", "pytorch-cuda=11.7", "cudatoolkit=12"]
    assert "mkl<2024.1" in specs(repair(file_of(conda), **ADA))


def test_an_export_from_a_mac_loses_its_builds(repair):
    export = file_of(["python=3.11.5=hf27a42d_0"], ["torch==2.5.1"], ["defaults"]) + "prefix: /Users/a/envs/lab\n"
    assert specs(repair(export, **ADA))[0] == "python=3.11.5"


def test_a_framework_is_seen_behind_a_package_that_comes_as_source(repair):
    assert any(spec.startswith("torch") for spec in specs(repair(file_of(["python=3.11"], ["openai-whisper"]))))


def test_what_a_moved_conda_companion_breaks_is_told(repair):
    conda = ["python=3.10", "pytorch=1.12.1", "torchvision=0.13.1", "cudatoolkit=11.3"]
    assert "BasicSR 1.4.2 fails" in repair(file_of(conda, ["basicsr==1.4.2"]), **BLACKWELL).err


def test_a_range_of_pythons_is_settled_at_one_that_the_other_pins_have_builds_for(repair):
    conda = ["python>=3.8", "pillow=8.3.1", "matplotlib=3.4.2", "pytorch=1.11.0", "cudatoolkit=11.1"]
    lines = specs(repair(file_of(conda), gpu="H100", driver="550"))
    assert "python=3.9" in lines and "matplotlib=3.4.2" in lines


@pytest.mark.parametrize("target", [ADA, BLACKWELL])
@pytest.mark.parametrize(
    ("conda", "channels"),
    [
        (["python=3.11", "pytorch=2.5.1"], ("pkgs/main", "conda-forge")),
        (["python=3.11", "pytorch=2.5.1"], ("conda-forge", "pkgs/main")),
        (["python=3.10", "pytorch=2.1", "pytorch-cuda=12.1"], ("pytorch", "nvidia")),
    ],
)
def test_channels_given_by_a_mirrors_address_get_the_repair_that_their_names_get(repair, conda, channels, target):
    mirror = "https://mirror.example.invalid/anaconda/"
    by_name = repair(file_of(conda, channels=[each.replace("pkgs/main", "defaults") for each in channels]), **target)
    by_address = repair(file_of(conda, channels=[f"{mirror}{each}/" for each in channels]), **target)
    assert specs(by_address) == specs(by_name)
    listed = [YAML(typ="safe").load(each.out)["channels"] for each in (by_name, by_address)]
    assert len(listed[0]) == len(listed[1]) and {f"{mirror}{each}/" for each in channels} <= set(listed[1])


EXPORT = [
    "libgcc-ng=9.1.0=hdf63c60_0", "openssl=1.1.1g=h7b6447c_0", "python=3.7.10=hdb3f193_0", "matplotlib=3.2.2=0",
    "matplotlib-base=3.2.2=py37hef1b27d_0", "scipy=1.6.2=py37had2a1c9_1", "tqdm=4.60.0=pyhd8ed1ab_0", "cudatoolkit=10.1.243=h6bb024c_0",
    "pytorch=1.4.0=py3.7_cuda10.1.243_cudnn7.6.3_0",
]  # fmt: skip


def test_an_export_from_linux_is_not_a_macs_for_its_prefix(repair):
    text = file_of(EXPORT) + "prefix: /Users/someone/envs/lab\n"
    assert repair(text, gpu="GTX 1080").out == text


def test_with_no_solver_an_export_takes_a_wheel_and_its_pins_may_follow_python(repair):
    lines = specs(repair(file_of(EXPORT), **BLACKWELL))
    assert {"torch==2.7.1+cu128", "libgcc-ng>=9.1.0", "openssl>=1.1.1g", "scipy=1.6.2", "tqdm=4.60.0"} < set(lines)
    assert {"matplotlib>=3.3,<4", "matplotlib-base>=3.3,<4"} < set(lines)


def test_a_tensorflow_with_an_rpath_needs_no_variable_to_find_condas_cuda(repair):
    text = file_of(["python=3.8", "cudatoolkit=11.2", "cudnn=8.1"], ["tensorflow==2.6.5"], ["conda-forge"])
    assert repair(text, gpu="RTX 3090").out == text
    assert "LD_LIBRARY_PATH" in repair(text.replace("2.6.5", "2.7.4"), gpu="RTX 3090").out


def test_a_move_says_what_a_companions_new_interface_costs(repair):
    text = "torch==2.6.0\ntorchaudio==2.6.0\n"
    assert "need torchcodec" in repair(text, "torch==2.9", **BLACKWELL).err
    assert "torchcodec" not in repair(text, **BLACKWELL).err


def test_what_conda_built_for_an_exports_framework_follows_it_to_pip(repair):
    tied = ["pytorch=1.10.1=py3.8_cuda11.3_cudnn8.2.0_0", "pyg=2.0.4=py38_torch_1.10.0_cu113"]
    lines = specs(repair(file_of(["libgcc-ng=11.2.0=h1_0", "python=3.8.13=h1_0", *tied]), **BLACKWELL))
    assert "torch-geometric" in lines and not [line for line in lines if line.startswith("pyg=")]


@pytest.mark.parametrize(
    ("line", "becomes"),
    [
        ("causal-conv1d==1.4.0", '# - causal-conv1d==1.4.0  # afterwards: pip install --no-build-isolation "causal'),
        ("flash-attn", "- flash-attn @ https://"),
        ("torch-scatter==2.1.2", "torch-2.5.0+cu124.html"),
        ("causal-conv1d", None),
    ],
)
def test_a_line_that_imports_pips_framework_to_be_built_gets_a_wheel_or_waits(repair, line, becomes):
    text = file_of(["python=3.11"], ["torch==2.5.1", line], ["conda-forge"])
    result = repair(text, **ADA)
    assert becomes in result.out if becomes else result.out == text


def test_no_move_asks_conda_forge_for_a_companion_that_it_never_had(repair):
    pins = ["torch==1.13.1+cu116", "torchaudio==0.13.1+cu116"]
    assert "torchaudio=*" not in repair(file_of(["python=3.8"], pins, ["conda-forge"]), "torch==1.13", **ADA).out


def test_a_macs_export_loses_its_compilers_libraries(repair):
    text = file_of(["python=3.8.5=h1_0", "libcxx=10.0.0=1", "appnope=0.1.0=py38_1"], ["torch==1.7.1"], ["defaults"])
    assert specs(repair(text + "prefix: /Users/someone/envs/lab\n")) == ["python=3.8.5", "pip", "torch==1.7.1"]


def test_a_companion_that_conda_forge_lacks_may_come_from_a_later_channel(repair):
    text = file_of(
        ["python=3.7", "pytorch=1.10", "torchaudio", "cudatoolkit=10.2"], channels=["conda-forge", "pytorch"]
    )
    assert repair(text).out == text


def test_a_package_that_has_ended_holds_its_framework_back_or_is_left_out(repair):
    assert "torch==2.3.1" in repair("torch\ntorchtext==0.18.0\n", **ADA).out
    result = repair(file_of(["python=3.10", "pytorch=2.2.0", "torchtext=0.17.0", "pytorch-cuda=12.1"]), **BLACKWELL)
    assert "# - torchtext=0.17.0" in result.out and "torchtext ended with torch 2.3, so" in result.err


def test_a_cuda_that_the_makers_channel_never_had_gives_way_to_one_that_it_has(repair):
    result = repair(file_of(["python=3.10", "pytorch>=2.0", "torchvision>=0.15", "pytorch-cuda=12.8"]), **ADA)
    assert {"pytorch-cuda=12.4", "torchvision>=0.15"} <= set(specs(result))


def test_a_parts_build_string_settles_the_cuda_of_every_framework_from_conda_forge(repair):
    lines = ["python=3.10", "jax=0.4.23", "jaxlib=0.4.23=cuda120*", "pytorch"]
    said = repair(file_of(lines, channels=["conda-forge"]), **ADA).err
    assert "jax 0.4.23 (CUDA 12.0)" in said and "CUDA 13" not in said


def test_a_package_with_a_fixed_list_of_architectures_is_held_against_the_card(repair):
    text = "torch==2.7.1+cu128\nmamba-ssm==2.2.2\n"
    assert "mamba-ssm==2.2.6.post3" in repair(text, **BLACKWELL).out and "Unchanged" in repair(text, **ADA).err
    assert "no kernels for Maxwell or Pascal" in repair("torch==2.5.1\nmamba-ssm==2.2.2\n").err


def test_a_decoder_for_cuda_13_is_held_back_beside_a_torch_for_cuda_12(repair):
    assert "torchcodec>=0.12,<0.14" in repair("torch==2.14.1\ntorchcodec==1.0.0\n").out


def test_a_line_that_pip_would_build_against_another_torch_waits_or_is_warned_of(repair):
    text = file_of(["python=3.10", "pytorch=2.4.0", "pytorch-cuda=12.1"], ["mamba-ssm"])
    assert "install it again with --no-build-isolation" in repair(text, **ADA).err
    assert '# - mamba-ssm  # afterwards: pip install --no-build-isolation "mamba-ssm"' in repair(text, **BLACKWELL).out


def test_with_no_solver_common_pins_of_both_kinds_follow_a_move(repair):
    conda = ["python=3.8.5", "cudatoolkit=10.2", "pytorch=1.7.0", "numpy=1.19.2"]
    result = repair(file_of(conda, ["opencv-python==4.1.2.30"], ["pytorch", "defaults"]), **BLACKWELL)
    assert {"python=3.9", "numpy>=1.23,<1.24", "opencv-python==4.4.*"} <= set(specs(result)), result.out
