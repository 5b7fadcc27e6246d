"""What `fix` writes into a project's files."""

from pathlib import Path

import pytest

from tests.helpers import write
from tests.projects.helpers import hardware

INDEX = "https://download.pytorch.org/whl/"
NEW_CARD, WINDOWS = hardware("RTX 5090"), hardware("RTX 3060", "566.36", "win-64")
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


def test_hashes_are_left_to_the_tool_that_made_them(cli):
    write(".", {"requirements.txt": "torch==2.5.1 --hash=sha256:00\n"})
    plan = cli("fix", "requirements.txt", *NEW_CARD, "--format", "json").json
    assert not plan["patch"] and [step["safety"] for step in plan["steps"]] == ["manual"]


def test_the_makers_index_can_be_left_out(cli):
    write(".", {"requirements.txt": "torch==2.5.1\n"})
    cli("fix", "requirements.txt", *NEW_CARD, "--no-torch-index", "--apply", "--yes")
    assert Path("requirements.txt").read_text() == "torch==2.8.0\n"


def test_no_framework_is_pinned_where_its_application_rules_that_out(cli):
    write(".", {"requirements.txt": "faster-whisper==1.1.1\n"})
    assert not cli("fix", "requirements.txt", *hardware("RTX 3090", "470.256.02"), "--format", "json").json["patch"]


def test_a_line_that_is_added_keeps_the_marker_of_the_one_that_needs_it(cli):
    write(".", {"requirements.txt": 'onnxruntime-gpu==1.26.0; sys_platform != "darwin"\n'})
    cli("fix", "requirements.txt", *hardware("GTX 1080", "570.133.07"), "--apply", "--yes")
    lines = Path("requirements.txt").read_text().splitlines()
    assert len(lines) > 1 and all("darwin" in line for line in lines)


def patched(cli, files, *machine):
    write(".", files)
    cli("fix", ".", *(machine or NEW_CARD), "--apply", "--yes")
    return Path(next(iter(files))).read_text()


def test_no_patch_brings_the_wheels_of_a_second_cuda(cli):
    text = patched(cli, {"requirements.txt": "torch==2.2.2\nonnxruntime-gpu==1.18.0\n"})
    assert "+cu128" in text and "[cuda,cudnn]==1.28" not in text


def test_a_patch_keeps_to_the_python_that_the_project_names(cli):
    files = {"requirements.txt": "onnxruntime-gpu==1.18.0\n", ".python-version": "3.10.14\n"}
    assert "1.28" not in patched(cli, files)
    assert Path(".python-version").read_text() == "3.10.14\n"


def test_what_a_framework_pins_moves_with_it_though_the_line_is_for_another_system(cli):
    text = """[project]
name = "x"
version = "1"
dependencies = [
    "torch==2.6.0",
    "triton==3.2.0; sys_platform == 'linux'",
]
[tool.uv]
"""
    windows = ("--gpu", "RTX 5090", "--driver", "580", "--platform", "win-64")
    after = patched(cli, {"pyproject.toml": text}, *windows)
    assert '"torch==2.7.1"' in after and "triton==3.3.1; sys_platform == 'linux'" in after


def test_what_a_framework_pins_moves_with_it_in_a_later_step(cli):
    after = patched(cli, {"install.sh": "pip install torch==2.3.0\npip install triton==3.1.0\n"}, *NEW_CARD)
    assert after.splitlines()[1] == "pip install triton==3.3.1"


def test_a_framework_that_borrows_its_libraries_follows_their_lender_to_another_cuda(cli):
    text = "--extra-index-url https://download.pytorch.org/whl/cu118\ntorch==2.3.0\nonnxruntime-gpu==1.18.0\n"
    assert patched(cli, {"requirements.txt": text}, *NEW_CARD).splitlines()[1:] == [
        "torch==2.7.1+cu128",
        "onnxruntime-gpu==1.19.2",
    ]


def test_a_release_is_passed_over_whose_follower_has_a_known_bug_on_the_card(cli):
    after = patched(cli, {"requirements.txt": "torch==2.2.2\nxformers==0.0.25.post1\n"}, *NEW_CARD)
    assert after.split() == ["torch==2.9.1", "xformers==0.0.33.post2"]


def test_a_pin_with_no_library_for_the_frameworks_cuda_is_raised(cli, check):
    assert (
        patched(cli, {"requirements.txt": "torch==2.8.0\nbitsandbytes==0.45.1\n"}, *NEW_CARD).split()[1]
        == "bitsandbytes>=0.45.3"
    )
    assert not check({"requirements.txt": "torch==2.1.2\nbitsandbytes==0.41.1\n"}).faults


def test_a_compiling_framework_from_before_the_matrix_is_not_passed(check):
    lines = "FROM nvidia/cuda:11.1.1-cudnn8-runtime-ubuntu18.04\nRUN pip install jax==0.2.14 jaxlib==0.1.69+cuda111 -f https://example.invalid/j\n"
    assert check({"Dockerfile": lines}, gpu="RTX 4090", driver="535").json["verdict"] == "unknown"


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


def test_no_patch_names_a_python_that_another_framework_has_no_wheel_for(cli):
    write(".", {"requirements.txt": "torch==2.0.1\nonnxruntime-gpu==1.15.0\n"})
    plan = cli("fix", ".", *NEW_CARD).out
    assert "torch 2.7.1" in plan and "Python 3.12" not in plan


def test_a_lock_files_commands_move_what_the_framework_pins_too(check):
    manifest = '[project]\nname = "x"\nversion = "1"\ndependencies = ["torch==2.6.0", "triton==3.2.0"]\n'
    lock = 'version = 1\n[[package]]\nname = "torch"\nversion = "2.6.0"\nsource = { registry = "https://example.invalid" }\n'
    finding = check({"uv.lock": lock, "pyproject.toml": manifest}, gpu="RTX 5090").json["findings"][0]
    assert "triton==3.3.1" in finding["remedies"][0]["commands"][0]


def test_a_companion_that_would_not_follow_by_itself_is_pinned(cli):
    after = patched(cli, {"requirements.txt": "torch==2.2.2\ntorchaudio\ntorchvision\n"}, *NEW_CARD)
    assert after.splitlines()[1:] == ["torch==2.7.1+cu128", "torchaudio==2.7.1+cu128", "torchvision"]


def test_a_part_moves_with_its_framework(cli):
    text = "FROM nvidia/cuda:12.2.2-cudnn8-runtime-ubuntu22.04\nRUN pip install jax==0.4.26 jaxlib==0.4.26+cuda12.cudnn89 -f https://example.invalid/j\n"
    assert "jax[cuda12]==0.6.2 jaxlib==0.6.2 -f" in patched(cli, {"Dockerfile": text}, *NEW_CARD)


def test_a_file_that_adds_to_the_main_one_moves_with_it(cli):
    files = {"requirements-train.txt": "xformers==0.0.28\n", "requirements.txt": "torch==2.4.1\n"}
    assert patched(cli, files, *NEW_CARD) == "xformers==0.0.33.post2\n"
    assert Path("requirements.txt").read_text() == "torch==2.9.1\n"


def test_a_cap_stays_below_the_release_whose_companion_would_come_for_another_cuda(cli):
    after = patched(cli, {"requirements.txt": "torch\nfacexlib\n"}, *hardware("GTX 1080"))
    assert after.splitlines()[:2] == ["--extra-index-url https://download.pytorch.org/whl/cu126", "torch<=2.13.0"]


def test_a_capped_follower_moves_on_where_pip_would_take_it_back_by_years(cli):
    after = patched(cli, {"requirements.txt": "vllm<=0.6.3\n"}, *NEW_CARD)
    assert {"torch==2.7.1+cu128", "vllm==0.10.1.1"} < set(after.split())


def test_a_slow_start_is_no_reason_to_patch_in_another_release(cli):
    text = "pip install tensorflow-gpu==2.9.1 numpy==1.23.5\n"
    assert patched(cli, {"install.sh": text}, *hardware("H100", "550")) == text
    assert "Install tensorflow 2.16.2" in cli("fix", ".", *hardware("H100", "550")).out


def test_a_pin_in_another_step_that_the_new_release_rules_out_moves(cli):
    after = patched(cli, {"install.sh": "pip install torch==2.6.0\npip install sympy==1.13.1\n"}, *NEW_CARD)
    assert after.splitlines()[1] == 'pip install "sympy>=1.13.3,<2"'


def test_advice_with_no_patch_names_what_must_follow(check):
    text = "torch==2.2.1 --hash=sha256:0\ntorch-scatter==2.1.2 --hash=sha256:0\n"
    finding = check({"requirements.txt": text}, gpu="RTX 5090").json["findings"][0]
    assert "with the builds of torch-scatter made for it" in finding["remedies"][0]["summary"]


def test_an_images_companions_move_with_the_framework_that_a_patch_replaces(cli):
    image = "FROM pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime\nCOPY . .\nRUN pip install -r requirements.txt\n"
    files = {"requirements.txt": "torch==2.6.0\ntransformers==4.49.0\n", "Dockerfile": image}
    assert "torchvision==0.22.1+cu128" in patched(cli, files, *NEW_CARD)


def test_no_other_python_is_named_where_the_earlier_one_will_do(cli):
    write(".", {"requirements.txt": "torch==2.1.2\nnumpy<2\n"})
    assert "with Python" not in cli("fix", ".", *NEW_CARD).out


def test_every_step_that_pins_the_framework_moves(cli):
    steps = f"pip install torch==2.4.0 torchvision==0.19.0 -i {INDEX}cu124\npip install xformers==0.0.28.post1\n"
    first = patched(cli, {"install.sh": steps}, *NEW_CARD).splitlines()[0]
    assert first == f"pip install torch==2.9.1 torchvision==0.24.1 -i {INDEX}cu128"


def test_a_follower_moves_whose_own_release_the_matrix_lacks(cli):
    steps = f"pip install torch==2.1.0 -i {INDEX}cu118\npip install xformers==0.0.22.post4 -i {INDEX}cu118\n"
    assert f"xformers==0.0.33.post2 -i {INDEX}cu128" in patched(cli, {"install.sh": steps}, *NEW_CARD)


def test_a_manifest_stops_admitting_a_python_that_the_new_release_lacks(cli):
    manifest = '[project]\nname = "x"\nrequires-python = ">=3.8,<3.11"\ndependencies = ["torch==2.4.1"]\n[tool.uv]\n'
    assert '">=3.9,<3.11"' in patched(cli, {"pyproject.toml": manifest}, *NEW_CARD)


def test_an_image_whose_own_python_is_too_old_moves_to_a_later_system(cli):
    steps = "\nRUN apt-get install -y python3-pip\nRUN pip3 install torch==2.9.1\n"
    text = patched(cli, {"Dockerfile": "FROM nvidia/cuda:12.4.1-runtime-ubuntu20.04" + steps}, *NEW_CARD)
    assert text == "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04" + steps


def test_a_plan_names_the_fault_that_its_patch_only_excuses(cli):
    write(".", {"requirements.txt": "torch==2.5.1\ntensorflow==2.12.0\n"})
    assert "does not cure this: tensorflow 2.12.0" in cli("fix", "requirements.txt", *WINDOWS).out


def test_no_later_step_gets_a_pin_on_a_wheel_that_the_framework_pins(cli):
    steps = "FROM python:3.11\nRUN pip install torch==2.8.0\nRUN pip install onnxruntime-gpu==1.17.1\n"
    write(".", {"Dockerfile": steps})
    assert "nvidia-" not in cli("fix", "Dockerfile", *NEW_CARD, "--format", "json").json["patch"]


@pytest.mark.parametrize("source", [f"--extra-index-url {INDEX}cu118", f"-f {INDEX}cu118/torch_stable.html"])
def test_a_tagged_pin_is_given_an_index_that_has_it(cli, source):
    text = patched(cli, {"install.sh": f"pip install torch==2.0.1+cu118 numpy==1.26.4 {source}\n"})
    assert "torch==2.7.1+cu128" in text and f"--extra-index-url {INDEX}cu128" in text and "cu128/" not in text


def test_what_a_follower_asks_for_moves_with_it(cli):
    assert "transformers>=4.55" in patched(cli, {"requirements.txt": "vllm<=0.6.3\ntransformers<4.48\n"})


def test_the_image_follows_for_an_extension_that_is_always_compiled(cli):
    start = "FROM nvidia/cuda:11.8.0-devel-ubuntu22.04\nRUN pip install torch==2.0.1 -i {INDEX}cu118\n"
    steps = start.format(INDEX=INDEX) + "RUN pip install git+https://github.com/NVlabs/tiny-cuda-nn.git\n"
    assert "FROM nvidia/cuda:12.8" in patched(cli, {"Dockerfile": steps})


def test_an_earlier_steps_companions_follow_with_its_framework(cli):
    first = f"pip install torch==2.7.1 torchvision torchaudio==2.7.1 -i {INDEX}cu128\n"
    files = {"install.sh": first + "pip install torch==2.11.0 torchaudio==2.11.0\n"}
    assert "2.7.1" not in patched(cli, files, *hardware("GTX 1080"))


def test_no_patch_for_one_way_to_install_shuts_out_another(cli):
    manifest = '[project]\nname = "x"\ndependencies = [\n"torch",\n]\noptional-dependencies.new = ["torch==2.9.1"]\n'
    assert "<=2.7.1" not in patched(cli, {"pyproject.toml": manifest}, *hardware("GTX 1080"))


def test_a_later_pin_that_overruled_the_framework_already_stays(cli):
    steps = f"pip install torch==2.13.0 -i {INDEX}cu130\npip install setuptools==69.5.1\n"
    assert patched(cli, {"install.sh": steps}, *hardware("GTX 1080")) == steps.replace("cu130", "cu126")


def test_no_command_is_renamed_to_a_python_that_nothing_installs(cli):
    assert "python3.9" not in patched(cli, {"install.sh": "python3.7 -m pip install torch==2.7.1\n"})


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


def test_an_exports_python_moves_without_its_build_string(cli):
    export = (
        "channels:\n- conda-forge\ndependencies:\n- python=3.8.5=h11_9\n- pip:\n  - torch==2.0.1\n  - sympy==1.12\n"
    )
    lines = [line.partition("  #")[0] for line in patched(cli, {"environment.yml": export}).splitlines()]
    assert "- python=3.9" in lines and "  - sympy>=1.13.3,<2" in lines


def test_the_image_follows_for_a_package_that_compiles_while_it_runs(cli):
    steps = "FROM nvidia/cuda:12.1.1-devel-ubuntu22.04\nRUN pip install torch==2.8.0 deepspeed\n"
    assert patched(cli, {"Dockerfile": steps}) == steps.replace("12.1.1", "12.8.1")


def test_a_range_stays_a_range_where_an_extra_is_the_cure(cli):
    steps = 'FROM python:3.12\nRUN pip install "jax>=0.2.26"\n'
    assert '"jax[cuda13]>=0.2.26"' in patched(cli, {"Dockerfile": steps})


def test_a_plan_names_what_was_not_checked(cli):
    write(".", {"requirements.txt": "torch==2.5.1\nspconv-cu120\n"})
    assert "Not checked: spconv-cu120" in cli("fix", ".", *NEW_CARD).out


@pytest.mark.parametrize(("follower", "is_named"), [("xformers", True), ("vllm", False)])
def test_a_lock_files_commands_take_from_the_frameworks_index_only_what_it_has(check, follower, is_named):
    entry = '[[package]]\nname = "{}"\nversion = "{}"\nsource = {{ registry = "https://example.invalid" }}\n'
    version = "0.0.29.post3" if is_named else "0.8.5"
    lock = "version = 1\n" + entry.format("torch", "2.6.0+cu118") + entry.format(follower, version)
    manifest = f'[project]\nname = "x"\nversion = "1"\ndependencies = ["torch", "{follower}"]\n'
    for remedy in check({"uv.lock": lock, "pyproject.toml": manifest}, gpu="RTX 5090").json["findings"][0]["remedies"]:
        commands = " ".join(remedy["commands"])
        assert (follower in commands) == is_named and "cu128" in commands


def test_no_image_moves_to_a_system_whose_python_is_closed_to_pip(cli):
    steps = (
        "FROM nvidia/cuda:12.8.1-base-ubuntu22.04\nRUN apt-get install python3-pip\nRUN pip3 install torch==2.16.0\n"
    )
    assert "24.04" not in patched(cli, {"Dockerfile": steps})


def test_of_two_flavours_of_a_framework_the_one_for_the_cpu_goes(cli):
    text = patched(cli, {"requirements.txt": "torch==2.7.1\nonnxruntime\nonnxruntime-gpu==1.22.0\n"}, *hardware())
    assert text == "torch==2.7.1\nonnxruntime-gpu==1.22.0\n"


def test_pins_with_no_wheel_for_the_python_that_a_patch_needs_move_as_little_as_will_do(cli):
    before = "torch==1.4.0\nnumpy==1.17.4\nscipy==1.5.2\nmatplotlib~=3.1.3\npillow==8.0.1\nsix==1.12.0\n"
    *_, numpy, scipy, matplotlib, pillow, six = patched(cli, {"requirements.txt": before}, *NEW_CARD).split()
    assert (numpy, scipy, matplotlib) == ("numpy==1.19.*", "scipy==1.5.*", "matplotlib==3.3.*")
    assert (pillow, six) == ("pillow==8.0.1", "six==1.12.0")


def test_a_pin_that_must_rise_goes_no_further_than_it_must(cli):
    text = patched(cli, {"requirements.txt": "jax[cuda12]==0.4.26\nnumpy==1.24.3\npandas==2.0.3\n"}, *NEW_CARD)
    assert "numpy==1.26.*" in text


def test_no_patch_is_offered_that_another_frameworks_pin_rules_out(cli):
    write(".", {"requirements.txt": "numpy~=1.19.5\njax~=0.2.12\ntensorflow-cpu~=2.6.0\n"})
    plan = cli("fix", "requirements.txt", *NEW_CARD, "--format", "json").json
    assert not plan["patch"] and plan["verdict_after"] == "error"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch==2.5.1\ntransformers>=4.31\n", "torch==2.5.1\ntransformers>=4.31,<5.19\n"),
        ("diffusers==0.24.0\ntorch==2.6.0\n", "huggingface-hub<0.26\ndiffusers==0.24.0\ntorch==2.6.0\n"),
    ],
)
def test_an_open_helper_that_would_break_another_package_is_held_back(cli, before, after):
    assert patched(cli, {"requirements.txt": before}, *hardware()) == after


def test_of_two_lines_for_one_package_a_garbled_one_for_another_system_stays(cli):
    for_macs = f'torch; --index-url {INDEX}cpu; sys_platform == "darwin"\n'
    text = patched(cli, {"requirements.txt": f'torch; sys_platform != "darwin"\n{for_macs}'}, *hardware("GTX 1080"))
    assert text.endswith(for_macs) and 'torch<=2.13.0; sys_platform != "darwin"' in text


def test_a_plan_says_which_file_it_leaves_at_the_earlier_release(cli):
    conda = "dependencies:\n- python=3.7\n- cudatoolkit=10.1\n- cudnn=7.6\n- pip\n- pip:\n  - tensorflow-gpu==2.3.1\n"
    write(".", {"environment.yml": conda, "requirements.txt": "tensorflow==2.3.1\n"})
    assert "requirements.txt still pins tensorflow 2.3" in cli("fix", ".", *hardware()).out


def test_a_patch_says_what_a_companions_new_interface_costs(cli):
    write(".", {"requirements.txt": "torch==2.0.1\ntorchaudio==2.0.2\nxformers==0.0.22\n"})
    assert "need torchcodec" in cli("fix", ".", *NEW_CARD, "--format", "json").json["steps"][0]["summary"]


def test_a_compose_file_for_other_cards_is_left_alone_while_its_twin_works(cli):
    service = "services:\n  app:\n    gpus: all\n    image: pytorch/pytorch:{}-cudnn9-runtime\n"
    files = {"compose-cu128.yaml": service.format("2.8.0-cuda12.8"), "compose.yaml": service.format("2.5.1-cuda12.1")}
    assert patched(cli, files, *hardware("GTX 1080")) == files["compose-cu128.yaml"]


def test_what_a_list_frozen_on_windows_has_only_for_it_gets_a_marker(cli):
    text = patched(cli, {"requirements.txt": "pywin32==304\ntorch==2.6.0\n"}, *hardware())
    assert text == 'pywin32==304; sys_platform == "win32"\ntorch==2.6.0\n'


def test_an_open_line_gets_only_the_extra_and_the_other_pins_stay(cli):
    write(".", {"requirements.txt": "jax>=0.4.26\nnumpy==1.26.4\n", ".python-version": "3.12"})
    plan = cli("fix", ".", *hardware(), "--format", "json").json
    assert "+jax[cuda12]>=0.4.26" in plan["patch"] and "+numpy" not in plan["patch"]


def test_an_exports_compiler_libraries_may_follow_a_later_cuda(cli):
    pins = ["cudatoolkit=10.2.89=h1_1", "libstdcxx-ng=9.1.0=h1_0", "python=3.7.10", "pytorch=1.8.1=py3.7_cuda10.2_0"]
    export = "channels: [pytorch, conda-forge]\ndependencies:\n" + "".join(f"- {pin}\n" for pin in pins)
    text = patched(cli, {"environment.yml": export}, *hardware())
    assert "- cudatoolkit=11.1" in text and "- libstdcxx-ng>=9.1.0" in text


def test_a_companion_from_a_page_of_links_keeps_its_release_and_gets_the_tag(cli):
    line = f"pip install torch==1.9.0+cu102 torchvision==0.10.0+cu102 numpy==1.23.5 -f {INDEX}torch_stable.html\n"
    assert "torchvision==0.10.0+cu111" in patched(cli, {"install.sh": line}, *hardware())


def test_a_cap_on_a_helper_is_repeated_where_a_later_install_would_undo_it(cli):
    text = patched(cli, {"install.sh": "pip install torch==2.2.2 tqdm\npip install opencv-python\n"}, *hardware())
    assert text.count('"numpy<2"') == 2


def test_an_old_jax_gets_a_cap_on_the_jaxlib_that_its_libraries_bring(cli):
    text = "jax==0.4.20\nchex==0.1.85\nnumpy==1.24.3\nscipy<1.13\ntorch==2.6.0\n"
    assert patched(cli, {"requirements.txt": text}, *hardware()) == "jaxlib<=0.4.20\n" + text


def test_no_patch_moves_a_framework_past_the_last_release_that_its_add_on_takes(cli):
    text = "dependencies:\n- python=3.6\n- cudatoolkit=10.1\n- cudnn=7\n- pip:\n  - tensorflow==2.3.1\n  - tensorflow-addons==0.11.2\n"
    assert "==2.2" not in patched(cli, {"environment.yml": text})


def test_a_manifest_that_is_patched_for_an_images_sake_gets_its_floor_and_the_image_its_python(cli):
    image = "FROM nvidia/cuda:11.4.3-runtime-ubuntu20.04\nRUN apt-get install python3-pip && pip install uv\n"
    manifest = '[project]\nname = "x"\nrequires-python = ">=3.8,<3.11"\ndependencies = ["torch==2.4.1"]\n[tool.uv]\n'
    write(".", {"Dockerfile": image + "COPY . .\nRUN uv pip install --system .\n", "pyproject.toml": manifest})
    cli("fix", ".", *NEW_CARD, "--apply", "--yes")
    assert ">=3.9,<3.11" in Path("pyproject.toml").read_text() and "ubuntu22.04" in Path("Dockerfile").read_text()


def test_every_file_with_the_same_failing_build_is_patched_and_one_for_other_cards_is_not(cli):
    files = {f"requirements/{name}.txt": "torch==2.4.1\n" for name in ("requirements", "atari", "mujoco")}
    write(".", {**files, "requirements/cu118.txt": f"-i {INDEX}cu118\ntorch==2.4.1\n"})
    cli("fix", ".", *NEW_CARD, "--apply", "--yes")
    assert all("2.7.1" in Path(file).read_text() for file in files)
    assert "2.4.1" in Path("requirements/cu118.txt").read_text()
