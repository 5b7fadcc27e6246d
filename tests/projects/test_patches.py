"""What `fix` writes into a project's files."""

import re
from pathlib import Path

import pytest

from tests.helpers import write
from tests.projects.helpers import INDEX, NEW_CARD, WINDOWS, hardware, patched

EXTENSION = """FROM nvidia/cuda:{}-devel-ubuntu22.04
ENV TORCH_CUDA_ARCH_LIST="{}" FORCE_CUDA=1 CUDA_HOME=/usr/local/cuda-{}
RUN pip install torch=={} --index-url https://download.pytorch.org/whl/{}
RUN pip install git+https://github.com/facebookresearch/detectron2.git
"""


@pytest.mark.parametrize(
    ("name", "machine", "before", "after"),
    [
        (
            "requirements.txt", NEW_CARD,
            f"-i {INDEX}cu118\ntorch==2.7.1  # the paper's\ntorchvision==0.22.1\n",
            f"-i {INDEX}cu128\ntorch==2.7.1  # the paper's\ntorchvision==0.22.1\n",
        ),
        (
            "requirements.txt", WINDOWS,
            "torch==2.5.1\ntorchvision==0.20.1\n",
            f"--extra-index-url {INDEX}cu124\ntorch==2.5.1+cu124\ntorchvision==0.20.1+cu124\n",
        ),
        (
            "requirements.txt", NEW_CARD,
            "nvidia-cudnn-cu12==8.9.2.26\nnvidia-ml-py==12.535.77\nsympy==1.12\ntorch==2.2.1\ntriton==2.2.0\n",
            f"nvidia-ml-py==12.535.77\nsympy>=1.13.3,<2\n--extra-index-url {INDEX}cu128\ntorch==2.7.1+cu128\ntriton==3.3.1\n",
        ),
        (
            "requirements.txt", hardware("RTX 3090", "470.256.02"),
            "torch>=2.8.0,<2.9.0\n",
            f"--extra-index-url {INDEX}cu118\ntorch<=2.7.1\n",
        ),
        (
            "requirements.txt", WINDOWS,
            f"-i {INDEX}cu121\ntorch==2.2.1\ntriton==2.2.0\n",
            f'-i {INDEX}cu121\ntorch==2.2.1\ntriton==2.2.0; sys_platform == "linux"\n',
        ),
        ("requirements.txt", hardware(), "tensorflow==2.15.0\n", "tensorflow[and-cuda]==2.15.1\n"),
        (
            "install.sh", hardware("GTX 1080"),
            "pip install torch lightning\n",
            f'pip install --extra-index-url {INDEX}cu126 "torch<=2.13.0" lightning\n',
        ),
        (
            "pyproject.toml", NEW_CARD,
            '[project]\nname = "a"\ndependencies = ["torch==2.6.0"]\n',
            '[project]\nname = "a"\ndependencies = ["torch==2.8.0"]\n',
        ),
        (
            "Dockerfile", NEW_CARD,
            EXTENSION.format("11.8.0", "8.6", "11.8", "2.0.1", "cu118"),
            EXTENSION.format("12.8.1", "8.6;12.0", "12.8", "2.7.1", "cu128"),
        ),
        (
            "install.sh", NEW_CARD,
            f"CUDA=118\npip install torch==2.7.1 --index-url {INDEX}cu$CUDA\n",
            f"CUDA=128\npip install torch==2.7.1 --index-url {INDEX}cu$CUDA\n",
        ),
        (
            "Dockerfile", NEW_CARD,
            f"FROM python:3.11\nARG TORCH=2.5.1\nRUN pip install torch==${{TORCH}} -i {INDEX}cu124\n",
            f"FROM python:3.11\nARG TORCH=2.7.1\nRUN pip install torch==${{TORCH}} -i {INDEX}cu128\n",
        ),
        (
            "Dockerfile", NEW_CARD,
            f"FROM python:3.11\nENV TORCH torch==2.5.1\nRUN pip install $TORCH -i {INDEX}cu124\n",
            f"FROM python:3.11\nENV TORCH torch==2.7.1\nRUN pip install $TORCH -i {INDEX}cu128\n",
        ),
        (
            "Dockerfile", hardware(),
            "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\nRUN nvcc -arch=sm_89 a.cu\n",
            "FROM nvidia/cuda:12.4.1-devel-ubuntu22.04\nRUN nvcc -arch=sm_89 a.cu\n",
        ),
    ],
)  # fmt: skip
def test_the_patch_is_the_smallest(cli, name, machine, before, after):
    write(".", {name: before})
    assert cli("fix", name, *machine, "--apply", "--yes").status == 0
    assert Path(name).read_text() == after


def test_a_pin_that_suits_is_not_loosened(cli):
    write(".", {"requirements.txt": "torch==2.14.1\ntorchaudio==2.11.0\n"})
    cli("fix", "requirements.txt", *WINDOWS, "--apply", "--yes")
    assert "torchaudio==2.11.0" in Path("requirements.txt").read_text()


def test_the_makers_index_can_be_left_out(cli):
    write(".", {"requirements.txt": "torch==2.5.1\n"})
    cli("fix", "requirements.txt", *NEW_CARD, "--no-torch-index", "--apply", "--yes")
    assert Path("requirements.txt").read_text() == "torch==2.8.0\n"


def test_a_line_that_is_added_keeps_the_marker_of_the_one_that_needs_it(cli):
    write(".", {"requirements.txt": 'onnxruntime-gpu==1.26.0; sys_platform != "darwin"\n'})
    cli("fix", "requirements.txt", *hardware("GTX 1080", "570.133.07"), "--apply", "--yes")
    lines = Path("requirements.txt").read_text().splitlines()
    assert len(lines) > 1 and all("darwin" in line for line in lines)


def test_a_pin_with_no_library_for_the_frameworks_cuda_is_raised(cli, check):
    assert (
        patched(cli, {"requirements.txt": "torch==2.8.0\nbitsandbytes==0.45.1\n"}, *NEW_CARD).split()[1]
        == "bitsandbytes>=0.45.3"
    )
    assert not check({"requirements.txt": "torch==2.1.2\nbitsandbytes==0.41.1\n"}).faults


WITH_NVCC = """channels: [pytorch, conda-forge]
dependencies:
  - python=3.8
  - cudatoolkit=11.6
  - cudatoolkit-dev=11.6
  - pytorch=1.12.1
  - pip
  - pip:
    - submodules/rasterizer
"""


@pytest.mark.parametrize("gpu", ["RTX 4090", "H100"])
def test_no_patch_parts_a_source_build_from_its_nvcc_or_its_framework(cli, gpu):
    assert patched(cli, {"environment.yml": WITH_NVCC}, *hardware(gpu, "550.54.14")) == WITH_NVCC


def test_a_plan_names_the_fault_that_its_patch_only_excuses(cli):
    write(".", {"requirements.txt": "torch==2.5.1\ntensorflow==2.12.0\n"})
    assert "does not cure this: tensorflow 2.12.0" in cli("fix", "requirements.txt", *WINDOWS).out


@pytest.mark.parametrize("source", [f"--extra-index-url {INDEX}cu118", f"-f {INDEX}cu118/torch_stable.html"])
def test_a_tagged_pin_is_given_an_index_that_has_it(cli, source):
    text = patched(cli, {"install.sh": f"pip install torch==2.0.1+cu118 numpy==1.26.4 {source}\n"})
    assert "torch==2.7.1+cu128" in text and f"--extra-index-url {INDEX}cu128" in text and "cu128/" not in text


@pytest.mark.parametrize(
    ("line", "is_held"),
    [("jax[cuda12]==0.6.2", True), ("tensorflow[and-cuda]==2.20.0", True), ("tensorflow[and-cuda]==2.19.0", False)],
)
def test_an_extra_that_leaves_cudnn_open_gets_a_pin_for_an_old_card(cli, line, is_held):
    text = patched(cli, {"requirements.txt": line + "\nnumpy==2.1.3\n"}, *hardware("V100"))
    assert text == "nvidia-cudnn-cu12==9.10.2.21\n" * is_held + line + "\nnumpy==2.1.3\n"


@pytest.mark.parametrize(
    ("name", "text", "cure"),
    [
        (
            "Dockerfile",
            "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\nRUN pip install cupy-cuda12x==13.4.1\n",
            ":12.8.1",
        ),
        ("environment.yml", "channels:\n- conda-forge\ndependencies:\n- cuda-version=12.6\n- cupy\n", "version>=12.8"),
    ],
)
def test_a_run_time_compiler_older_than_the_card_moves(cli, name, text, cure):
    assert cure in patched(cli, {name: text})


def test_uv_is_told_to_look_beyond_an_added_index(cli):
    text = patched(cli, {"install.sh": "uv pip install torch==2.4.1 requests==2.32.3\n"})
    assert text.startswith("uv pip install --index-strategy unsafe-best-match --extra-index-url")


@pytest.mark.parametrize(
    ("later", "after"),
    [
        ("bitsandbytes", "torch==2.1.0 bitsandbytes"),
        ("bitsandbytes==0.43.1", "bitsandbytes==0.43.1"),
        ("bitsandbytes torchvision==0.16.0", "bitsandbytes torchvision==0.16.0"),
    ],
)
def test_an_open_line_is_kept_from_replacing_an_earlier_steps_framework(cli, later, after):
    first = 'FROM python:3.11\nRUN pip install torch==2.1.0 torchvision==0.16.0 "numpy<2"\nRUN pip install '
    assert patched(cli, {"Dockerfile": first + later}, *hardware()) == first + after


def test_a_patch_says_that_an_image_which_clones_the_project_will_not_see_it(cli):
    steps = "FROM python:3.11\nRUN git clone https://example.org/tool.git .\nRUN pip install -r requirements.txt\n"
    write(".", {"tool/Dockerfile": steps, "tool/requirements.txt": "torch==2.4.1\n"})
    assert "clones the project" in cli("fix", "tool", *NEW_CARD, "--format", "json").json["steps"][0]["summary"]


@pytest.mark.parametrize(
    ("framework", "own", "machine"),
    [("torch==2.6.0", "cuda-bindings==12.9.0", NEW_CARD), ("torch==2.5.1", "nvidia-cudnn-cu12==9.1.0.70", WINDOWS)],
)
def test_a_wheel_of_nvidias_stays_that_the_framework_does_not_bring(cli, framework, own, machine):
    text = patched(cli, {"requirements.txt": f"{framework}\n{own}\n"}, *machine)
    assert own in text and "+cu12" in text


def test_a_range_stays_a_range_where_an_extra_is_the_cure(cli):
    steps = 'FROM python:3.12\nRUN pip install "jax>=0.2.26"\n'
    assert '"jax[cuda13]>=0.2.26"' in patched(cli, {"Dockerfile": steps})


def test_a_plan_names_what_was_not_checked(cli):
    write(".", {"requirements.txt": "torch==2.5.1\nspconv-cu120\n"})
    assert "Not checked: spconv-cu120" in cli("fix", ".", *NEW_CARD).out


def test_of_two_flavours_of_a_framework_the_one_for_the_cpu_goes(cli):
    text = patched(cli, {"requirements.txt": "torch==2.7.1\nonnxruntime\nonnxruntime-gpu==1.22.0\n"}, *hardware())
    assert text == "torch==2.7.1\nonnxruntime-gpu==1.22.0\n"


def test_of_two_lines_for_one_package_a_garbled_one_for_another_system_stays(cli):
    for_macs = f'torch; --index-url {INDEX}cpu; sys_platform == "darwin"\n'
    text = patched(cli, {"requirements.txt": f'torch; sys_platform != "darwin"\n{for_macs}'}, *hardware("GTX 1080"))
    assert text.endswith(for_macs) and 'torch<=2.13.0; sys_platform != "darwin"' in text


def test_a_plan_says_which_file_it_leaves_at_the_earlier_release(cli):
    conda = "dependencies:\n- python=3.7\n- cudatoolkit=10.1\n- cudnn=7.6\n- pip\n- pip:\n  - tensorflow-gpu==2.3.1\n"
    write(".", {"environment.yml": conda, "requirements.txt": "tensorflow==2.3.1\n"})
    assert "requirements.txt still pins tensorflow 2.3" in cli("fix", ".", *hardware()).out


def test_what_a_list_frozen_on_windows_has_only_for_it_gets_a_marker(cli):
    text = patched(cli, {"requirements.txt": "pywin32==304\ntorch==2.6.0\n"}, *hardware())
    assert text == 'pywin32==304; sys_platform == "win32"\ntorch==2.6.0\n'


def test_an_open_line_gets_only_the_extra_and_the_other_pins_stay(cli):
    write(".", {"requirements.txt": "jax>=0.4.26\nnumpy==1.26.4\n", ".python-version": "3.12"})
    plan = cli("fix", ".", *hardware(), "--format", "json").json
    assert "+jax[cuda12]>=0.4.26" in plan["patch"] and "+numpy" not in plan["patch"]


def test_every_file_with_the_same_failing_build_is_patched_and_one_for_other_cards_is_not(cli):
    files = {f"requirements/{name}.txt": "torch==2.4.1\n" for name in ("requirements", "atari", "mujoco")}
    write(".", {**files, "requirements/cu118.txt": f"-i {INDEX}cu118\ntorch==2.4.1\n"})
    cli("fix", ".", *NEW_CARD, "--apply", "--yes")
    assert all("2.7.1" in Path(file).read_text() for file in files)
    assert "2.4.1" in Path("requirements/cu118.txt").read_text()


def test_a_cpu_build_gets_the_extra_of_its_own_release_where_that_runs(cli):
    assert patched(cli, {"requirements.txt": "jax==0.4.26\n"}, *hardware()) == "jax[cuda12]==0.4.26\n"


BOTH = "numpy==1.24.3\ntensorflow==2.15.0\njax==0.4.20\n"


def test_no_patch_adds_a_cudnn_that_an_extra_rules_out(cli):
    text = patched(cli, {"requirements.txt": BOTH}, *hardware())
    assert "jax[cuda12]==0.4.30" in text and "cudnn" not in text


def test_advice_says_why_it_is_no_patch_and_no_helper_is_held_for_a_release_that_must_go(cli):
    write(".", {"requirements.txt": BOTH})
    said = " ".join(cli("fix", ".", *NEW_CARD).out.split())
    assert "Not offered as a patch: " in said and "ml-dtypes" in said and "jaxlib" not in said
    assert "can carry out 0" in said  # the GPU for TensorFlow alone would only hide the error


def test_an_extra_that_limits_the_python_is_said_to_and_a_narrower_pin_stays(cli):
    write(".", {"requirements.txt": "numpy==1.24.3\ntensorflow==2.15.0\n"})
    said = cli("fix", ".", *hardware("GTX 1080", "470.82")).out
    assert "(with Python 3.10)" in said and "-numpy" not in said


def test_an_open_companion_whose_later_releases_have_no_tie_is_pinned(cli):
    files = {"requirements.txt": "torch\ntorchaudio\n", ".python-version": "3.9"}
    assert patched(cli, files, *hardware("GTX 1080")).endswith("torch==2.8.0+cu126\ntorchaudio==2.8.0+cu126\n")


def test_a_pre_release_gives_way_to_its_final_one(cli):
    assert "tensorflow-gpu==2.1.0\n" in patched(
        cli, {"requirements.txt": "tensorflow-gpu==2.1.0rc1\n"}, *hardware("V100")
    )


def test_a_list_frozen_on_linux_keeps_nvidias_wheels_for_linux(cli):
    lines = "nvidia-cudnn-cu12==8.9.2.26\nnvidia-nccl-cu12==2.19.3\ntriton==2.2.0\ntorch==2.2.1\n"
    text = patched(cli, {"requirements.txt": lines}, *hardware("RTX 3060"), "--platform", "win-64")
    assert text.count('; sys_platform == "linux"') == 3 and "torch==2.2.1+cu121" in text


def test_a_list_that_hatch_takes_for_the_projects_dependencies_gets_no_index(cli):
    manifest = '[project]\nname = "lab"\nversion = "1"\ndynamic = ["dependencies"]\n'
    manifest += '[tool.hatch.metadata.hooks.requirements_txt]\nfiles = ["requirements.in"]\n'
    text = patched(cli, {"requirements.in": "torch>=2.3.1\n", "pyproject.toml": manifest}, *hardware("V100", "535"))
    assert "index-url" not in text and "<=" in text


def test_a_later_step_that_repeats_the_old_pin_moves_too(cli):
    steps = "".join(f"RUN pip install {pin}\n" for pin in ("xformers==0.0.22", "torch==2.0.1", "torchaudio==2.0.2"))
    text = patched(cli, {"Dockerfile": f"FROM python:3.10\n{steps}"})
    assert re.findall(r"\btorch==([\d.]+)", text) == ["2.9.1", "2.9.1"]


def test_a_list_that_setup_py_reads_gets_no_tag_from_an_images_index(cli):
    script = "from setuptools import setup\nsetup(name='a', install_requires=open('requirements.txt').readlines())\n"
    image = f"FROM python:3.11\nCOPY . .\nRUN pip install -r requirements.txt --extra-index-url {INDEX}cu121\n"
    text = patched(cli, {"requirements.txt": "torch==2.4.1\n", "setup.py": script, "Dockerfile": image})
    assert text == "torch==2.8.0\n"


def test_a_plan_names_no_image_that_a_later_step_replaces(cli):
    image = "FROM pytorch/pytorch:2.0.1-cuda11.7-cudnn8-runtime"
    write(".", {"Dockerfile": f"{image}\nRUN pip install torch==2.7.1 deepspeed==0.15.1\n"})
    steps = cli("fix", ".", *hardware(), "--format", "json").json["steps"]
    (edit,) = (edit for step in steps for edit in step["edits"] if edit["line"] == 1)
    assert edit["old"] == [image] and "cuda12" in edit["new"][0] and "devel" in edit["new"][0]


def test_a_patch_takes_the_later_patch_release_where_the_pinned_one_has_a_known_bug(cli):
    files = {"requirements.txt": "torch==2.4.0\ntorchvision==0.19.0\nnumpy==1.26.4\n"}
    assert {"torch==2.4.1+cu124", "torchvision==0.19.1+cu124"} <= {*patched(cli, files, *WINDOWS).split()}
    files = {"requirements.txt": f"--extra-index-url {INDEX}cu121\ntorch==2.4.0+cu121\nnumpy==1.26.4\n"}
    assert "torch==2.4.1+cu12" in patched(cli, files, *WINDOWS)


@pytest.mark.parametrize(
    ("more", "verdict"), [("voice @ git+https://example.invalid/a/voice.git@v1", "unknown"), ("", "ok")]
)
def test_a_patch_promises_nothing_of_a_package_from_an_address_that_may_hold_the_old_release(cli, more, verdict):
    write(".", {"requirements.txt": f"torch<2.7\n{more}\n"})
    assert cli("fix", ".", *NEW_CARD, "--format", "json").json["verdict_after"] == verdict
    assert ("an address: voice." in " ".join(cli("fix", ".", *NEW_CARD).out.split())) == bool(more)


def test_a_patch_promises_nothing_of_an_image_that_installs_what_could_not_be_read(cli):
    clone = "git clone https://example.invalid/a/other.git && cd other && pip install -e ."
    write(".", {"Dockerfile": f"FROM pytorch/pytorch:2.4.0-cuda12.4-cudnn9-devel\nRUN {clone}\n"})
    plan = cli("fix", ".", *NEW_CARD, "--format", "json").json
    assert plan["patch"] and plan["verdict_after"] == "unknown"
