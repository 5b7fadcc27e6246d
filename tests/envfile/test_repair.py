"""`env --base` with no solver: the smallest change that the matrix predicts to work."""

import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from envdoctor.matrix.rows import Card
from envdoctor.model.requirement import name_of
from envdoctor.sources.assumed import naming_options
from tests.envfile.helpers import ADA, BLACKWELL, CU118, file_of, specs
from tests.helpers import MATRIX, machine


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


def test_tensorflow_1_moves_with_a_warning(repair):
    result = repair(file_of(["python=3.7", "cudatoolkit=10.0", "tensorflow-gpu==1.15"]), **ADA)
    assert "tensorflow==2.4.4" in specs(result) and "TensorFlow 1 will break" in result.err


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


def test_a_build_whose_kernels_are_not_known_is_called_unverified(repair):
    text = file_of(["python=3.8", "jax=0.3.16", "jaxlib=0.3.15=*cuda*", "cudatoolkit=11.3"], (), ["conda-forge"])
    assert "Unverified: which build of jax" in repair(text, **BLACKWELL).err


def test_a_cpu_build_that_is_named_beside_another_framework_stays(repair):
    result = repair("jax==0.4.30\ntensorflow-cpu==2.16.1\n", "--python", "3.11", **ADA)
    assert "jax[cuda12]==0.4.30" in result.out and "\ntensorflow-cpu==2.16.1\n" in result.out


def test_a_build_in_doubt_is_not_said_to_pass(repair):
    result = repair(file_of(["python>=3.8", "pytorch>=2.0.1", "cudatoolkit=11.1"]), platform="win-64", **ADA)
    assert "`check` pass" not in result.err and "Unverified: " in result.err


def test_a_release_that_conda_forge_passed_over_comes_from_where_it_exists(repair):
    lines = ["python=3.10", "pytorch=2.2"]
    result = repair(file_of(lines, channels=["conda-forge"]), **ADA)
    assert "torch==2.2.2" in specs(result) and "conda-forge never had torch 2.2" in result.err
    assert "Unchanged" in repair(file_of(lines, channels=["conda-forge", "pytorch"]), **ADA).err


@pytest.mark.parametrize(("pin", "cuda"), [("2.4", "12.0"), ("2.6", "12.6"), ("1.13", "11.2")])
def test_conda_forges_build_is_for_the_cuda_that_it_was_really_made_with(repair, pin, cuda):
    assert f"(CUDA {cuda})" in repair(file_of(["python=3.10", f"pytorch={pin}"], channels=["conda-forge"]), **ADA).err


def test_a_framework_keeps_near_its_pin_though_its_part_has_none(repair):
    result = repair(file_of(["python=3.10", "jaxlib", "jax=0.4.26"], channels=["conda-forge"]), **BLACKWELL)
    assert "jax[cuda12]==0.6.2" in specs(result) and "JAX moved from 0.4.26" in result.err


def test_a_file_whose_gpu_side_is_not_known_is_not_called_sound(repair):
    assert "is not known" in repair(file_of(["cupy=12.3.0"], channels=["rapidsai", "conda-forge"]), **BLACKWELL).err


@pytest.mark.parametrize(("line", "is_changed"), [("tensorflow=2.4.1", True), ("tensorflow-gpu=2.4.1", False)])
def test_anacondas_tensorflow_is_for_the_cpu_unless_a_line_says_otherwise(repair, line, is_changed):
    result = repair(file_of(["python=3.8", line], channels=["defaults"]))
    assert ("built without CUDA" in result.err) == is_changed


def test_a_gpu_build_that_the_matrix_lacks_is_named_as_unverified(repair):
    assert "Unverified: gpu4pyscf-cuda12x" in repair("torch==2.7.1\ngpu4pyscf-cuda12x==1.7.3\n", **ADA).err


def test_a_framework_is_seen_behind_a_package_that_comes_as_source(repair):
    assert any(spec.startswith("torch") for spec in specs(repair(file_of(["python=3.11"], ["openai-whisper"]))))


def test_a_range_of_pythons_is_settled_at_one_that_the_other_pins_have_builds_for(repair):
    conda = ["python>=3.8", "pillow=8.3.1", "matplotlib=3.4.2", "pytorch=1.11.0", "cudatoolkit=11.1"]
    lines = specs(repair(file_of(conda), gpu="H100", driver="550"))
    assert "python=3.9" in lines and "matplotlib=3.4.2" in lines


def test_a_cuda_that_the_makers_channel_never_had_gives_way_to_one_that_it_has(repair):
    result = repair(file_of(["python=3.10", "pytorch>=2.0", "torchvision>=0.15", "pytorch-cuda=12.8"]), **ADA)
    assert {"pytorch-cuda=12.4", "torchvision>=0.15"} <= set(specs(result))


def test_a_parts_build_string_settles_the_cuda_of_every_framework_from_conda_forge(repair):
    lines = ["python=3.10", "jax=0.4.23", "jaxlib=0.4.23=cuda120*", "pytorch"]
    said = repair(file_of(lines, channels=["conda-forge"]), **ADA).err
    assert "jax 0.4.23 (CUDA 12.0)" in said and "CUDA 13" not in said


@pytest.mark.parametrize("pip", [[], ["flash-attn==2.8.3"]])
def test_a_release_after_the_makers_channel_stopped_comes_from_elsewhere(repair, pip):
    result = repair(file_of(["python=3.12", "pytorch=2.8.0", "pytorch-cuda=12.8"], pip), **ADA)
    assert "never published" in result.err and "pytorch-cuda=12.8" not in specs(result), result.out


def test_a_companions_pin_stands_for_a_framework_that_has_no_line(repair):
    text = file_of(["python=3.9", "torchvision=0.12.0", "cudatoolkit=11.3"])
    assert "torch 1.11.0 (CUDA 11.3)" in repair(text).err
    assert any("torch=2.7" in spec.replace("==", "=") for spec in specs(repair(text, **BLACKWELL)))


def test_a_line_of_pips_with_condas_equals_sign_is_respelled(repair):
    lines = ["torch==2.8.0", "ml_collections=0.1.0", "rich = 13.4"]
    result = repair(file_of(["python=3.12"], lines, ["conda-forge"]), **ADA)
    assert specs(result)[-2:] == ["ml_collections==0.1.0", "rich==13.4.*"]


def test_a_build_that_is_tagged_for_the_cpu_stays_beside_another_framework(repair):
    lines = ["--extra-index-url https://download.pytorch.org/whl/cpu", "torch==2.3.0+cpu", "jax[cuda12]==0.6.2"]
    assert "torch==2.3.0+cpu" in specs(repair(file_of(["python=3.12"], lines, ["conda-forge"]), **ADA))


def test_tensorflow_addons_follows_its_framework(repair):
    lines = ["tensorflow==2.3.1", "tensorflow-addons==0.11.2"]
    result = repair(file_of(["python=3.8", "cudatoolkit=10.1"], lines, ["conda-forge"]), **ADA)
    assert {"tensorflow==2.4.4", "tensorflow-addons==0.12.*"} <= set(specs(result))


def test_a_move_settles_an_open_python_that_pips_lines_depend_on(repair):
    conda = ["python>=3.9", "pytorch=1.11.0", "cudatoolkit=11.3", "numpy=1.19.2"]
    assert "python=3.9" in specs(repair(file_of(conda, ["transformers==4.19.2"]), **BLACKWELL))


@pytest.mark.parametrize("own", [[], ["setuptools=65"]])
def test_the_setuptools_that_conda_brings_unseen_is_held_back_after_a_move(repair, own):
    conda = ["python=3.10", "pytorch=1.13.0", "pytorch-cuda=11.7", *own]
    result = repair(file_of(conda, ["pytorch-lightning==1.8.4"]), **BLACKWELL)
    assert [spec for spec in specs(result) if "setuptools" in spec] == (own or ["setuptools<81"])


def test_beside_many_conda_pins_that_no_solver_sees_the_framework_moves_by_pip(repair):
    conda = ["python=3.9", "pytorch=1.12.1", "cudatoolkit=11.6", *(f"tool{number}=1.0" for number in range(15))]
    assert "torch==2.7.1+cu128" in specs(repair(file_of(conda), **BLACKWELL))


def test_an_open_companion_stands_for_its_framework(repair):
    result = repair(file_of(["torchvision"], channels=["pytorch", "conda-forge"]), **ADA)
    assert result.status == 0 and "which build of torch 2.5.1 it gets" in result.err


def test_where_no_solver_spoke_a_refusal_says_so(repair):
    assert "Of the solvers: --no-verify was given" in repair(file_of(["pytorch-lightning"]), **ADA).err


def test_condas_build_says_nothing_once_pip_brings_the_part_with_the_gpu_code(repair):
    result = repair(file_of(["jax=0.4.26"], ["jaxlib==0.4.20+cuda11.cudnn86"], ["conda-forge"]), **ADA)
    assert "since pip brings jaxlib" in result.err and "rules of `check` pass" not in result.err


def test_a_known_bug_is_not_fled_to_a_release_that_breaks_another_package(repair):
    conda = ["python=3.10", "pytorch=1.11.0", "cudatoolkit=10.2", "pytorch-lightning=1.6.3"]
    assert "pytorch=1.11.0=*cuda11.3*" in specs(repair(file_of(conda), **ADA))


def test_condas_cuda_that_a_wheel_no_longer_uses_is_pointed_out(repair):
    result = repair(file_of(["python=3.7", "cudatoolkit=10.1", "cudnn=7.6"], ["tensorflow-gpu==2.3.0"]), **BLACKWELL)
    assert "does not use cudatoolkit=10.1 or cudnn=7.6" in result.err
    assert "its CUDA's libraries predate the card" in result.err


def test_condas_cuda_stays_for_an_old_gpu_package_though_the_file_has_nvcc(repair):
    conda = ["python=3.9", "cudatoolkit=11.3.1", "cuda-nvcc=11.3.122", "openmm=7.7.0"]
    result = repair(file_of(conda, ["torch==1.12.1"], ["conda-forge"]), **BLACKWELL)
    assert set(conda) <= set(specs(result)) and "conda's CUDA stays as it is, for openmm" in result.err


@pytest.mark.parametrize(("python", "timm"), [("3.10", "timm==0.6.12"), ("3.11", "timm==0.6.13")])
def test_a_pin_that_cannot_be_imported_takes_the_patch_release_that_can(repair, python, timm):
    assert timm in specs(repair(file_of([f"python={python}"], ["torch==2.5.1", "timm==0.6.12"]), **ADA))


def test_a_companion_that_is_held_only_to_its_major_follows_its_framework(repair):
    conda = ["python=3.10", "pytorch=2.*", "torchvision=0.*", "pytorch-cuda=12.1"]
    assert "Unchanged" in repair(file_of(conda), **ADA).err


@pytest.mark.parametrize(("own", "wanted"), [("pip=19", "pip>=21.3"), ("pip=22.1", "pip=22.1")])
def test_a_pip_that_would_not_see_the_new_wheels_moves_too(repair, own, wanted):
    text = file_of(["python=3.7", own], ["tensorflow==2.2.0"]).replace("  - pip\n", "")
    assert wanted in specs(repair(text, **BLACKWELL))


def test_a_known_bug_is_not_fled_to_an_earlier_release(repair):
    result = repair(file_of(["python=3.8"], ["torch==1.10.0"]), **ADA)
    assert "torch==1.9" not in result.out and "torch==" in result.out


def test_condas_cudnn_is_not_held_against_a_torch_that_has_its_own(repair):
    conda = ["python=3.9", "cudnn=9.14.0.64", "pytorch=2.5.1=py3.9_cuda12.1_cudnn9_0", "pytorch-cuda=12.1"]
    assert "Unchanged" in repair(file_of(conda), gpu="GTX 1080", driver="580").err


def test_a_conda_pin_that_is_tied_to_the_earlier_torch_follows(repair):
    conda = ["python=3.9", "cudatoolkit=11.3.1", "pytorch=1.12.1", "torchdata=0.4.1"]
    lines = specs(repair(file_of(conda), **BLACKWELL))
    assert "torchdata==0.7.1" in lines and "torchdata=0.4.1" not in lines


def test_a_changed_file_whose_gpu_side_is_not_known_says_so(repair):
    text = file_of(["python=3.9", "jax=0.3.22", "jaxlib=0.3.22=*cuda*"], ["tqdm=4.66"], ["conda-forge"])
    assert "suit GeForce RTX 5090 is not known" in repair(text, **BLACKWELL).err


def test_a_protobuf_that_tensorflow_admits_and_cannot_load_is_raised(repair):
    text = file_of(["python=3.11"], ["tensorflow[and-cuda]==2.20.0", "protobuf==5.28.0", "numpy<2.6"])
    assert "protobuf==5.28.3" in specs(repair(text, **ADA))


def test_with_no_solver_a_moved_framework_comes_as_a_wheel_beside_old_conda_pins(repair):
    lines = ["python=3.9", "pytorch=1.7.0", "torchvision=0.8.1", "cudatoolkit=10.1"]
    assert any(spec.startswith("pytorch") for spec in specs(repair(file_of(lines), **BLACKWELL)))
    beside = specs(repair(file_of([*lines, "pillow=8.0.1"]), **BLACKWELL))
    assert "pillow=8.0.1" in beside and any(spec.startswith("torch==2.7.1") for spec in beside)


def test_headers_of_the_earlier_cuda_are_pointed_out(repair):
    text = file_of(["python=3.12", "cuda-version=12.6", "cuda-cudart-dev"], ["torch==2.14.1+cu126"], ["conda-forge"])
    assert "headers stay at cuda-version=12.6" in " ".join(repair(text, **BLACKWELL).err.split())


def test_numpy_follows_torch_as_far_as_its_tensorboard_writer_needs(repair):
    text = file_of(["python=3.9"], ["torch==1.7.1", "numpy==1.19.3", "tensorboard==2.2.1"], ["conda-forge"])
    assert "numpy>=1.20,<1.21" in specs(repair(text, **BLACKWELL))


def test_an_advised_command_is_for_the_hardware_that_was_named(cli):
    Path("base.yml").write_text(file_of(["python=3.10", "pytorch=2.1", "pytorch-cuda=11.8"]))
    result = cli("env", "--base", "base.yml", "-o", "-", "--no-verify", "--gpu", "RTX 4090", "--driver", "580.65")
    assert re.search(r"envdoctor env torch --base base.yml --gpu .RTX 4090. --driver 580.65", result.err)


def test_python_moves_for_tensorflow_1_before_the_framework_leaves_its_major(repair):
    result = repair(file_of(["python=3.5", "numpy=1.13.1"], ["tensorflow-gpu==1.3.0"], ["defaults"]))
    assert {"python=3.6", "tensorflow-gpu==1.15.5", "numpy=1.13.1"} <= {*specs(result)}


@pytest.mark.parametrize(("lines", "is_slow"), [("2.9.0 0.0.33", False), ("2.9.1 0.0.33.post2", True)])
def test_an_xformers_with_only_ptx_for_the_card_is_told_before_it_is_installed(repair, lines, is_slow):
    result = repair("torch=={}\nxformers=={}\n".format(*lines.split()), **BLACKWELL)
    assert "Unchanged" in result.err and ("only by compiling its kernels" in result.err) == is_slow


@pytest.mark.parametrize(("cuda", "card", "stays"), [("11.8", "RTX 5090", True), ("13.0", "GTX 1080", False)])
def test_a_floor_on_a_part_of_the_toolkit_stays_unless_cuda_goes_back(repair, cuda, card, stays):
    conda = ["python=3.11", f"cuda-version={cuda}", f"cuda-nvcc>={cuda}", "pytorch>=2.1"]
    lines = specs(repair(file_of(conda, channels=["conda-forge"]), gpu=card, driver="580"))
    assert (f"cuda-nvcc>={cuda}" if stays else "cuda-nvcc") in lines


@pytest.mark.parametrize(("card", "is_warned"), [("GTX 1080", True), ("RTX 4090", False)])
def test_a_gpu_package_with_no_profile_is_held_against_its_known_bugs(repair, card, is_warned):
    said = repair("cupy-cuda12x[ctk]==14.1.1\ngpu4pyscf-cuda12x==1.7.3\n", gpu=card, driver="580").err
    assert ("has no kernels for Maxwell or Pascal" in said) == is_warned


def test_a_warning_of_a_known_bug_gives_a_command_that_can_be_pasted_and_cures_it(repair):
    text = file_of(["python=3.9", "pytorch=1.12.1", "cudatoolkit=11.3"])
    assert 'envdoctor env "torch>=1.13" --base base.yml --default-indexes-only' in repair(text, **ADA).err
    assert "Ada target" not in repair(text, "torch>=1.13", **ADA).err.partition("Warning")[2]


def test_every_card_is_found_again_by_the_name_in_an_advised_command():
    for card in (card for card in MATRIX.rows(Card) if card.capability):
        again = naming_options(machine(card.name))[1]
        assert machine(again).gpus[0].compute_capability == card.capability
