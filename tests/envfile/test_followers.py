"""What must move with a framework, or be put off until it is installed."""

import pytest

from tests.envfile.helpers import ADA, BLACKWELL, file_of, specs
from tests.helpers import needs
from tests.mirror import TORCH_NEEDS


def test_what_was_compiled_against_torch_moves_with_it_or_is_told_how(repair):
    pip = ["-f https://example.org/dist/cu118/torch2.0/index.html", "mmcv==2.0.1", "torch-scatter==2.1.1+pt20cu118"]
    conda = ["python=3.9", "pytorch=2.0.1", "pytorch-cuda=11.8", "pytorch3d=0.7.4"]
    result = repair(file_of(conda, [*pip, "flash-attn==2.5.6"]), **BLACKWELL)
    assert {"-f https://data.pyg.org/whl/torch-2.7.0+cu128.html", "torch-scatter"} <= set(specs(result))
    assert "cu12torch2.7cxx11abiTRUE-cp39-cp39" in str(specs(result)) and not set(pip) & set(specs(result))
    assert all(f"--no-build-isolation {pin}" in result.err for pin in ("mmcv==2.0.1", "pytorch3d==0.7.4"))


def test_a_library_that_cannot_be_imported_beside_the_new_release_moves_with_it(repair):
    result = repair("jax==0.4.13\ndm-haiku==0.0.9\n", "--python", "3.11", **ADA)
    pins = [line.partition("  #")[0] for line in result.out.splitlines()]
    assert pins[:2] == ["jax[cuda12]==0.4.30", "dm-haiku==0.0.11"]


def test_a_library_that_imports_but_cannot_build_a_model_moves_further(repair):
    assert "flax==0.10.0" in repair("jax[cuda12]==0.4.30\nflax==0.8.5\n", "--python", "3.11", **BLACKWELL).out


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


def test_condas_pins_follow_python_though_no_solver_is_asked(repair):
    conda = ["python=3.8", "numpy=1.19.2", "pandas=1.1.3", "tqdm=4.50", "tensorflow-probability=0.11.1"]
    result = repair(file_of(conda, ["tensorflow==2.3.0"], ["conda-forge"]), **BLACKWELL)
    assert specs(result)[:4] == ["python=3.10", "numpy>=1.21,<2", "pandas>=1.3,<2", "tqdm=4.50"]
    assert "tensorflow-probability=0.11.1 was pinned for the earlier TensorFlow" in result.err


def test_a_file_that_changes_anyway_gets_the_bounds_on_helpers_that_no_solver_saw(repair):
    conda = ["python=3.11", "pytorch=2.0.1", "torchvision", "pytorch-cuda=11.7", "cudatoolkit=12"]
    assert "mkl<2024.1" in specs(repair(file_of(conda), **ADA))


def test_what_a_moved_conda_companion_breaks_is_told(repair):
    conda = ["python=3.10", "pytorch=1.12.1", "torchvision=0.13.1", "cudatoolkit=11.3"]
    assert "BasicSR 1.4.2 fails" in repair(file_of(conda, ["basicsr==1.4.2"]), **BLACKWELL).err


def test_a_move_says_what_a_companions_new_interface_costs(repair):
    text = "torch==2.6.0\ntorchaudio==2.6.0\n"
    assert "need torchcodec" in repair(text, "torch==2.9", **BLACKWELL).err
    assert "torchcodec" not in repair(text, **BLACKWELL).err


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


def test_a_companion_that_conda_forge_lacks_may_come_from_a_later_channel(repair):
    text = file_of(
        ["python=3.7", "pytorch=1.10", "torchaudio", "cudatoolkit=10.2"], channels=["conda-forge", "pytorch"]
    )
    assert repair(text).out == text


def test_a_package_that_has_ended_holds_its_framework_back_or_is_left_out(repair):
    assert "torch==2.3.1" in repair("torch\ntorchtext==0.18.0\n", **ADA).out
    result = repair(file_of(["python=3.10", "pytorch=2.2.0", "torchtext=0.17.0", "pytorch-cuda=12.1"]), **BLACKWELL)
    assert "# - torchtext=0.17.0" in result.out and "torchtext ended with torch 2.3, so" in result.err


def test_a_package_with_a_fixed_list_of_architectures_is_held_against_the_card(repair):
    text = "torch==2.7.1+cu128\nmamba-ssm==2.2.2\n"
    assert "mamba-ssm==2.2.6.post3" in repair(text, **BLACKWELL).out and "Unchanged" in repair(text, **ADA).err
    assert "no kernels for Maxwell or Pascal" in repair("torch==2.5.1\nmamba-ssm==2.2.2\n").err


def test_no_one_is_told_to_compile_what_has_no_kernels_for_the_card(repair):
    said = repair(file_of(["python=3.11"], ["torch==2.8.0", "flash-attn==2.8.3"])).err
    assert "flash-attn has no kernels for this card" in said and "--no-build-isolation" not in said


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


def test_a_line_that_is_put_off_keeps_its_warning(repair):
    said = repair(file_of(["python=3.10"], ["torch==2.2.2", "numpy<2", "mamba-ssm==1.1.4", "flash-attn==2.5.6"])).err
    assert "mamba-ssm is left out" in said and "Maxwell or Pascal" in said and "older than Ampere" in said
    assert '--no-build-isolation "flash-attn' not in said


def test_a_flavour_of_no_known_release_does_not_hide_the_one_that_pip_installs(repair):
    text = file_of(["python=3.10", "opencv", "numpy>=2"], ["torch==2.8.0", "opencv-python==4.5.5.64"], ["conda-forge"])
    assert "NumPy 2" in repair(text, **ADA).err


def test_a_line_whose_gpu_code_cannot_be_foreseen_is_said_to_be_unverified(repair):
    said = repair(file_of(["python=3.10", "faiss-gpu=1.7.4"], ["torch==2.8.0"]), **BLACKWELL).err
    assert "Unverified: the GPU code of faiss-gpu" in said


def test_a_line_that_is_put_off_first_moves_to_a_release_with_code_for_the_card(repair):
    result = repair(file_of(["python=3.10"], ["torch==2.8.0", "flash-attn==2.6.3"]), **BLACKWELL)
    assert "flash_attn-2.8.3+cu12torch2.8" in result.out


@needs("micromamba")
@pytest.mark.parametrize(("line", "written"), [("torch", "torch<2.16"), ("torch==2.16.0", "torch==2.16.0")])
def test_a_framework_with_no_pin_steps_back_for_a_line_that_fails_beside_its_newest(mirror, solved, line, written):
    for release in ("torch 2.15.0", "torch 2.16.0"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.wheel("monai 1.6.2", "torch")
    result = solved(["python=3.12"], [line, "monai"], **ADA)
    assert specs(result)[-2:] == [written, "monai"] and "which has no TorchScript" in result.err


@needs("micromamba")
@pytest.mark.parametrize("torch", ["torch==1.11.0", "torch<2"])
def test_a_framework_that_must_rise_for_the_card_does_so_past_a_line_that_only_partly_fails(mirror, solved, torch):
    mirror.wheel("torch 1.11.0")
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    for release in ("pytorch-lightning 1.5.0", "setuptools 80.0"):
        mirror.wheel(release)
    result = solved(["python=3.9"], [torch, "pytorch-lightning==1.5.0"], **BLACKWELL)
    assert "torch==2.7.1+cu128" in specs(result) and "refuses the learning-rate schedulers" in result.err
