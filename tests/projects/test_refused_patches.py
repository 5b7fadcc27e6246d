"""Patches that `fix` withholds, and the advice in their place."""

import pytest

from tests.helpers import write
from tests.projects.helpers import INDEX, NEW_CARD, hardware, patched


def test_hashes_are_left_to_the_tool_that_made_them(cli):
    write(".", {"requirements.txt": "torch==2.5.1 --hash=sha256:00\n"})
    plan = cli("fix", "requirements.txt", *NEW_CARD, "--format", "json").json
    assert not plan["patch"] and [step["safety"] for step in plan["steps"]] == ["manual"]


def test_no_framework_is_pinned_where_its_application_rules_that_out(cli):
    write(".", {"requirements.txt": "faster-whisper==1.1.1\nav<19\n"})
    assert not cli("fix", "requirements.txt", *hardware("RTX 3090", "470.256.02"), "--format", "json").json["patch"]


def test_no_patch_brings_the_wheels_of_a_second_cuda(cli):
    text = patched(cli, {"requirements.txt": "torch==2.2.2\nonnxruntime-gpu==1.18.0\n"})
    assert "+cu128" in text and "[cuda,cudnn]==1.28" not in text


def test_a_compiling_framework_from_before_the_matrix_is_not_passed(check):
    lines = "FROM nvidia/cuda:11.1.1-cudnn8-runtime-ubuntu18.04\nRUN pip install jax==0.2.14 jaxlib==0.1.69+cuda111 -f https://example.invalid/j\n"
    assert check({"Dockerfile": lines}, gpu="RTX 4090", driver="535").json["verdict"] == "unknown"


def test_a_slow_start_is_no_reason_to_patch_in_another_release(cli):
    text = "pip install tensorflow-gpu==2.9.1 numpy==1.23.5\n"
    assert patched(cli, {"install.sh": text}, *hardware("H100", "550")) == text
    assert "Install tensorflow 2.16.2" in cli("fix", ".", *hardware("H100", "550")).out


def test_no_later_step_gets_a_pin_on_a_wheel_that_the_framework_pins(cli):
    steps = "FROM python:3.11\nRUN pip install torch==2.8.0\nRUN pip install onnxruntime-gpu==1.17.1\n"
    write(".", {"Dockerfile": steps})
    assert "nvidia-" not in cli("fix", "Dockerfile", *NEW_CARD, "--format", "json").json["patch"]


def test_no_patch_for_one_way_to_install_shuts_out_another(cli):
    manifest = '[project]\nname = "x"\ndependencies = [\n"torch",\n]\noptional-dependencies.new = ["torch==2.9.1"]\n'
    assert "<=2.7.1" not in patched(cli, {"pyproject.toml": manifest}, *hardware("GTX 1080"))


def test_no_patch_is_offered_that_another_frameworks_pin_rules_out(cli):
    write(".", {"requirements.txt": "numpy~=1.19.5\njax~=0.2.12\ntensorflow-cpu~=2.6.0\n"})
    plan = cli("fix", "requirements.txt", *NEW_CARD, "--format", "json").json
    assert not plan["patch"] and plan["verdict_after"] == "error"


def test_a_compose_file_for_other_cards_is_left_alone_while_its_twin_works(cli):
    service = "services:\n  app:\n    gpus: all\n    image: pytorch/pytorch:{}-cudnn9-runtime\n"
    files = {"compose-cu128.yaml": service.format("2.8.0-cuda12.8"), "compose.yaml": service.format("2.5.1-cuda12.1")}
    assert patched(cli, files, *hardware("GTX 1080")) == files["compose-cu128.yaml"]


@pytest.mark.parametrize("command", ["uv pip sync --system", "pip install --no-deps -r"])
def test_a_list_that_is_installed_without_dependencies_is_compiled_again_and_not_patched(cli, command):
    image = f"FROM python:3.10\nCOPY . .\nRUN {command} requirements.txt\n"
    write(".", {"Dockerfile": image, "requirements.txt": "torch==1.11.0\ntyping-extensions==4.12.2\n"})
    plan = cli("fix", ".", *NEW_CARD, "--format", "json").json
    assert "+torch" not in plan["patch"] and any("compile it again" in step["summary"] for step in plan["steps"])


def test_two_pins_of_the_authors_off_the_gpu_side_get_advice_and_no_edit(cli):
    text = "torch==2.6.0\ndiffusers==0.29.0\ntransformers==5.2.0\n"
    assert patched(cli, {"requirements.txt": text}, *hardware()) == text
    assert "transformers<5" in cli("fix", ".", *hardware()).out


def test_an_export_of_another_system_gets_advice_and_no_patch(cli):
    pins = ["python=3.10.9=h1_0", "libgcc-ng=11.2.0=h1_1", "pytorch=2.1.0=py3.10_cuda12.1_0", "pytorch-cuda=12.1=h1_5"]
    text = "channels: [pytorch, nvidia]\ndependencies:\n" + "".join(f"- {pin}\n" for pin in pins)
    assert patched(cli, {"environment.yml": text}, *hardware(platform="win-64")) == text
    assert "env --base" in cli("fix", ".", *hardware(platform="win-64")).out


def test_no_helper_is_held_for_a_conda_build_that_has_to_go(cli):
    write(".", {"install.sh": "conda install pytorch=1.12.1 cudatoolkit=10.2 -c pytorch\n"})
    said = cli("fix", ".", *NEW_CARD).out
    assert "no kernels" in said and "mkl" not in said


def test_advice_keeps_the_pinned_patch_release(check):
    script = "from setuptools import setup\nsetup(name='a', install_requires=open('requirements.txt').readlines())\n"
    files = {"requirements.txt": "torch==2.1.0\ntorchvision==0.16.0\n", "setup.py": script}
    (remedy,) = check(files, path=".", platform="win-64").json["findings"][0]["remedies"]
    assert "pip install torch==2.1.0+cu121 " in remedy["commands"][0]


def test_a_followers_pin_does_not_bring_advice_for_a_cuda_that_predates_the_card(check):
    wheels = "https://example.invalid/flash_attn-2.7.4.post1+cu124torch2.6.0cxx11abiFALSE-cp312-cp312-win_amd64.whl\n"
    wheels += f"{INDEX}cu124/torch-2.6.0%2Bcu124-cp312-cp312-win_amd64.whl\n"
    result = check({"requirements.txt": wheels}, gpu="RTX 5090", platform="win-64")
    assert result.status == 1 and "cu128" in result.out and "cu118" not in result.out
