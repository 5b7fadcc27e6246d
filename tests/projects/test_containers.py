"""Dockerfiles and Compose files: whether the container starts, and whether CUDA runs in it."""

import pytest

from tests.helpers import write
from tests.projects.helpers import builds, errors, hardware

RUNTIME, DEVEL = (f"FROM nvidia/cuda:12.1.1-{flavour}-ubuntu22.04\n" for flavour in ("runtime", "devel"))
OLD_TORCH = "torch==1.10.2"  # its default build ends at Turing
RESERVED = "deploy: {resources: {reservations: {devices: [{driver: nvidia, %s}]}}}"
IMAGE = "image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime"


def service(*lines):
    return "services:\n  job:\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize(
    "text",
    [
        f"FROM python:3.9\nRUN pip install {OLD_TORCH}",
        f"FROM python:3.9\nRUN python -mpip install {OLD_TORCH}",
        f"FROM python:3.9\nRUN python3 -Im pip install {OLD_TORCH}",
        f"from python:3.9 as app\nrun python3 -m pip install --no-cache-dir \\\n  # the paper's\n  {OLD_TORCH} \\\n\n && echo done",
        f'FROM python:3.9\nRUN ["pip", "install", "{OLD_TORCH}"]',
        f"FROM python:3.9\nRUN <<EOF\nset -e\npip install {OLD_TORCH}\nEOF",
        f"# escape=`\nFROM python:3.9\nRUN pip install `\n  {OLD_TORCH}",
        "ARG V=1.10.2\nFROM python:3.9\nARG V\nRUN pip install torch==$V",
        "FROM python:3.9\nENV V 1.10.2\nRUN pip install torch==${V:-2.5.1}",
        "FROM python:3.9\nWORKDIR /app\nCOPY pins.txt r.txt\nRUN pip install -r r.txt",
        "FROM python:3.9\nCOPY . /app\nRUN cd /app && uv pip install --system -r pins.txt",
        "FROM python:3.9\nRUN --mount=type=bind,source=pins.txt,target=/r.txt pip install -r /r.txt",
        f"FROM python:3.9 AS base\nRUN pip install {OLD_TORCH}\nFROM node:20 AS web\nFROM base\nCOPY --from=web /a /a",
        f"FROM python:3.9 AS b\nRUN python -m venv /opt/venv && /opt/venv/bin/pip install {OLD_TORCH}\nFROM python:3.9-slim\nCOPY --from=b /opt/venv /opt/venv",
        f"FROM pytorch/pytorch:1.12.1-cuda11.3-cudnn8-runtime\nRUN pip install {OLD_TORCH}",
    ],
)
def test_an_install_is_followed(check, text):
    result = check({"Dockerfile": text, "pins.txt": OLD_TORCH})
    assert errors(result)[:1] == ["no-kernel-for-gpu"] and builds(result)["torch"][0].startswith("1.10.2")


@pytest.mark.parametrize(
    "text",
    [
        "FROM registry.example.invalid/team/base:4\nRUN pip install torch",
        "ARG BASE\nFROM ${BASE}",
        "FROM ubuntu AS b\nRUN mamba env create -p /venv -f made.yml\nFROM ubuntu\nCOPY --from=b /venv /venv",
        "FROM pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime\nRUN git clone https://example.invalid/a/b && pip install -r b/pins.txt",
        "FROM python:3.11\nARG V\nRUN pip install torch==$V",
        f"FROM python:3.9\nRUN if [ -e /old ]; then pip install {OLD_TORCH}; else pip install torch==2.5.1; fi",
        "FROM python:3.9\nCOPY pins.txt .\nRUN sed -i s/1.10.2/2.5.1/ pins.txt && pip install -r pins.txt",
    ],
)
def test_what_the_text_leaves_open_is_not_checked(check, text):
    result = check({"Dockerfile": text, "pins.txt": OLD_TORCH})
    assert (result.status, errors(result)) == (3, [])


@pytest.mark.parametrize(
    ("text", "machine", "cause"),
    [
        ("FROM nvidia/cuda:12.8.1-base-ubuntu22.04", {"driver": "535.183.01"}, "driver-too-old"),
        ("FROM nvidia/cuda:12.8.1-base-ubuntu22.04", {"driver": "535.183.01", "gpu": "A100"}, None),
        ("FROM nvidia/cuda:12.8.1-base-ubuntu22.04\nENV NVIDIA_DISABLE_REQUIRE=1", {"driver": "535.183.01"}, None),
        (RUNTIME + "RUN nvcc -o a a.cu", {}, "nvcc-missing"),
        (RUNTIME + "RUN apt-get install -y cuda-nvcc-12-1 && nvcc -arch=sm_89 -o a a.cu", {}, None),
        (RUNTIME + "RUN pip install torch==2.3.1", {}, None),
        (DEVEL + "RUN nvcc -arch=sm_120 -o a a.cu", {}, "toolkit-lacks-arch"),
        (DEVEL + "RUN nvcc -gencode arch=compute_75,code=sm_75 -o a a.cu", {}, "no-kernel-for-gpu"),
        (DEVEL + "RUN cmake -B b -DCMAKE_CUDA_ARCHITECTURES=90", {}, "no-kernel-for-gpu"),
        (DEVEL + "RUN cmake -B b -DCMAKE_CUDA_ARCHITECTURES='75;86'", {}, None),
        (RUNTIME + "RUN pip install tensorflow==2.15.0", {}, "library-missing"),
        (RUNTIME + "RUN pip install 'tensorflow[and-cuda]==2.17.0'", {}, None),
        ("FROM python:3.11-alpine\nRUN pip install torch==2.5.1", {}, "platform-unsupported"),
        ("FROM tensorflow/tensorflow:2.15.0", {}, "cpu-only-build"),
        (RUNTIME + "ENV NVIDIA_DRIVER_CAPABILITIES=utility\nRUN pip install torch==2.3.1", {}, "gpu-hidden"),
    ],
)
def test_the_image_and_its_builds_are_judged(check, text, machine, cause):
    assert errors(check({"Dockerfile": text}, **machine))[:1] == ([cause] if cause else [])


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["gpus: all"], None),
        (["runtime: nvidia"], None),
        (["devices: [nvidia.com/gpu=all]"], None),
        ([RESERVED % "count: 1, capabilities: [gpu]"], None),
        ([RESERVED % "capabilities: [compute, utility]"], None),
        ([], "gpu-hidden"),
        ([RESERVED % "capabilities: [gpu, utility]"], "gpu-hidden"),
        ([RESERVED % "device_ids: ['3'], capabilities: [gpu]"], "gpu-hidden"),
        (["gpus: all", "environment: {CUDA_VISIBLE_DEVICES: ''}"], "gpu-hidden"),
        (["runtime: nvidia", "environment: [NVIDIA_VISIBLE_DEVICES=void]"], "gpu-hidden"),
    ],
)
def test_a_service_must_be_given_a_card(check, lines, cause):
    assert errors(check({"compose.yaml": service(IMAGE, *lines)}))[:1] == ([cause] if cause else [])


def test_a_service_overrides_the_arguments_of_its_build(check):
    files = {
        "compose.yaml": service("gpus: all", "build: {context: app, args: {V: '${TORCH:-2.5.1}'}}"),
        "app/Dockerfile": "FROM python:3.9\nARG V=2.4.1\nRUN pip install torch==$V",
    }
    assert builds(check(files))["torch"][0].startswith("2.5.1")
    result = check(files | {".env": "TORCH=1.10.2\n"})
    assert errors(result)[:1] == ["no-kernel-for-gpu"]
    edits = {edit["file"]: edit["new"] for edit in result.json["findings"][0]["remedies"][0]["edits"]}
    assert edits[".env"] == ["TORCH=1.10.2+cu113"] and "compose.yaml" not in edits


def test_on_windows_a_container_gets_linux_wheels(check):
    result = check({"Dockerfile": "FROM python:3.11\nRUN pip install torch==2.5.1"}, platform="win-64", driver="566.36")
    assert (result.status, builds(result)["torch"][1]) == (0, "12.4")


def test_a_manifest_that_is_copied_alone_is_installed(check):
    manifest = f'[project]\nname = "lab"\nversion = "1"\noptional-dependencies.gpu = ["{OLD_TORCH}"]\n'
    text = "FROM python:3.9\nWORKDIR /app\nCOPY pyproject.toml .\nRUN pip install .[gpu]"
    assert errors(check({"Dockerfile": text, "pyproject.toml": manifest})) == ["no-kernel-for-gpu"]
    text = "FROM pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime\nCOPY . .\nRUN pip install --no-deps .[gpu]"
    assert check({"Dockerfile": text}).status == 0


@pytest.mark.parametrize(
    ("config", "status"),
    [
        ('[core]\n\tbare = false\n[remote "origin"]\n\turl = git@example.invalid:a/lab.git\n', 1),
        ('[remote "origin"]\n\tfetch = x\n\turl = https://example.invalid/a/Lab/\n', 1),
        ('[remote "origin"]\n\tfetch = x\n[submodule "lab"]\n\turl = https://example.invalid/a/Lab\n', 3),
    ],
)
def test_a_clone_in_a_folder_of_another_name_is_known_by_its_remote(check, config, status):
    text = "FROM python:3.9\nRUN git clone https://example.invalid/a/Lab.git\nRUN pip install -r Lab/pins.txt"
    assert check({"mine/Dockerfile": text, "mine/pins.txt": OLD_TORCH, "mine/.git/config": config}).status == status


def test_an_image_that_clones_its_own_project_gets_its_files(check):
    text = "FROM python:3.9\nRUN git clone --depth 1 https://example.invalid/a/Lab.git\nRUN cd Lab && pip install -r pins.txt"
    assert errors(check({"lab/Dockerfile": text, "lab/pins.txt": OLD_TORCH, "lab/.git/HEAD": ""})) == [
        "no-kernel-for-gpu"
    ]


@pytest.mark.parametrize(
    ("more", "verdict"),
    [
        ({}, "unknown"),
        ({"Makefile": "all:\n\tnvcc -arch=sm_$(SM) a.cu\n"}, "unknown"),
        ({"Makefile": "all:\n\tcc a.c\n"}, "ok"),
    ],
)
def test_what_a_makefile_may_compile_for_the_gpu_is_not_passed(check, more, verdict):
    lines = "FROM nvidia/cuda:11.8.0-devel-ubi8\nCOPY . .\nRUN make SM=75\n"
    assert check({"Dockerfile": lines, **more}).json["verdict"] == verdict


def test_a_compose_file_that_another_extends_is_judged_too_if_it_asks_for_a_card(cli):
    own = "services:\n  app:\n    image: nvidia/cuda:12.6.3-runtime-ubuntu24.04\n    gpus: all\n"
    other = "services:\n  app:\n    extends: {file: compose.cuda.yaml, service: app}\n    image: nvidia/cuda:12.2.2-runtime-ubuntu22.04\n"
    write(".", {"compose.cuda.yaml": own, "compose.old.yaml": other})
    said = cli("check", ".", *hardware("RTX 3060", "535")).out
    assert "is predicted to run here, but" in said and "Docker will refuse" in said


@pytest.mark.parametrize(("option", "found"), [("--frozen", ["no-kernel-for-gpu"]), ("--no-sync", [])])
def test_uv_run_installs_the_project_when_the_container_starts(check, option, found):
    files = {
        "Dockerfile": f'FROM python:3.11\nWORKDIR /app\nCOPY . /app\nENTRYPOINT ["uv", "run", "{option}", "-m", "server"]\n',
        "pyproject.toml": '[project]\nname = "x"\nversion = "1"\ndependencies = ["torch==2.9.1"]\n',
    }
    assert errors(check(files, gpu="GTX 1080")) == found


@pytest.mark.parametrize(
    ("other", "faults"),
    [("", ["platform-unsupported"]), ("RUN apt-get install -y python3.11\n", []), ("RUN sh Miniconda3.sh -b\n", [])],
)
def test_the_systems_python_counts_where_no_other_is_brought(check, other, faults):
    start = "FROM nvidia/cuda:12.4.1-runtime-ubuntu20.04\nRUN apt-get install -y python3-pip\n"
    assert errors(check({"Dockerfile": f"{start}{other}RUN pip3 install torch==2.9.1\n"})) == faults


def test_a_dockerfile_is_found_whose_name_runs_on(check):
    result = check({"GPUDockerfile": "FROM python:3.11\nRUN pip install torch==2.4.1\n"}, path=".", gpu="RTX 5090")
    assert errors(result) == ["no-kernel-for-gpu"]


def test_the_capability_video_brings_cuda_along(check):
    steps = (
        "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\nENV NVIDIA_DRIVER_CAPABILITIES={}\nRUN pip install torch==2.5.1\n"
    )
    assert [errors(check({"Dockerfile": steps.format(each)})) for each in ("video", "utility")] == [[], ["gpu-hidden"]]


def test_an_open_companion_is_one_that_is_built_for_the_images_python(check):
    assert (
        builds(check({"Dockerfile": "FROM python:3.8\nRUN pip install torch torchaudio\n"}))["torchaudio"][0] == "2.4.1"
    )


def test_a_file_copied_to_a_folder_of_every_image_is_found_in_it(check):
    text = "FROM python:3.9\nCOPY pins.txt /root\nRUN pip install -r /root/pins.txt"
    assert errors(check({"Dockerfile": text, "pins.txt": OLD_TORCH})) == ["no-kernel-for-gpu"]


def test_files_that_one_command_installs_together_are_judged_together(check):
    files = {
        "Dockerfile": "FROM python:3.10\nCOPY . .\nRUN pip install -r requirements_base.txt -r requirements_app.txt\n",
        "requirements_base.txt": "torch==2.1.0\ntorchvision==0.16.0\n",
        "requirements_app.txt": "numpy==1.26.4\ntimm==1.0.7\nonnxruntime==1.18.1\n",
    }
    result = check(files, path=".", driver="575.57")
    assert [each["file"] for each in result.json["setups"]] == ["Dockerfile"]
    assert not result.faults


def test_a_setup_script_that_is_copied_alone_is_followed(check):
    files = {
        "Dockerfile": 'FROM python:3.11\nWORKDIR /app\nCOPY setup.py ./\nRUN pip install -e ".[gpu]"\n',
        "setup.py": "from setuptools import setup\nsetup(name='x', extras_require={'gpu': ['torch==2.5.1']})\n",
    }
    assert ("error", "no-kernel-for-gpu") in check(files, gpu="RTX 5090").faults


@pytest.mark.parametrize(
    ("verb", "causes"), [("install", ["no-kernel-for-gpu"]), ("develop", ["no-kernel-for-gpu"]), ("build", [])]
)
def test_a_setup_script_that_installs_brings_what_it_asks_for(check, verb, causes):
    image = f"FROM python:3.11\nRUN pip install torch==2.8.0\nCOPY . /app\nRUN cd /app && python setup.py {verb}\n"
    script = "from setuptools import setup\nsetup(name='x', install_requires=['torch==2.5.1'])\n"
    assert errors(check({"Dockerfile": image, "setup.py": script}, gpu="RTX 5090")) == causes


@pytest.mark.parametrize(("guard", "causes"), [("", ["toolkit-lacks-arch"]), ("newer = torch.version.cuda\n", [])])
def test_the_architectures_that_a_setup_script_spells_out_are_held_against_nvcc(check, guard, causes):
    image = (
        "FROM pytorch/pytorch:2.3.1-cuda12.1-cudnn8-devel\nCOPY . /app\nRUN pip install --no-build-isolation /app/ext\n"
    )
    flags = ["-gencode=arch=compute_89,code=sm_89", "-gencode=arch=compute_120,code=sm_120"]
    script = f"{guard}setup(name='ext', ext_modules=[CUDAExtension('ext', extra_compile_args={flags})])\n"
    assert errors(check({"Dockerfile": image, "ext/setup.py": script})) == causes


def test_an_open_library_that_has_left_an_images_torch_behind_is_warned_of(check):
    result = check({"Dockerfile": "FROM pytorch/pytorch:2.3.1-cuda12.1-cudnn8-devel\nRUN pip install transformers\n"})
    assert result.faults == [("warning", "package-mismatch")]


def test_a_way_that_may_crash_is_not_said_to_run_beside_one_that_fails(cli):
    conda = "channels: [pytorch, nvidia]\ndependencies: [python=3.10, pytorch=2.2.2, pytorch-cuda=11.8, mkl=2023]\n"
    write(".", {"environment.yml": conda, "tools/requirements.txt": "torch==2.1.2\nnumpy<2\n"})
    assert cli("check", ".", *hardware("RTX 5090")).out.startswith("WARNING: GPU work may fail with one way")


def test_an_error_in_the_usual_file_names_the_image_that_works(cli):
    image = "FROM pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime\n"
    write(".", {"requirements.txt": "torch==2.5.1\n", "docker/Dockerfile": image})
    assert "docker/Dockerfile is predicted to run" in " ".join(cli("check", ".", *hardware("RTX 5090")).out.split())


@pytest.mark.parametrize(
    ("gpu", "driver", "more", "warns"),
    [
        ("RTX 3090", "535", "", True),
        ("RTX 3090", "550", "", False),
        ("A100", "535", "", False),
        ("RTX 3090", "535", "RUN rm -rf /usr/local/cuda/compat\n", False),
    ],
)
def test_an_images_newer_libcuda_may_be_loaded_on_a_geforce(check, gpu, driver, more, warns):
    result = check({"Dockerfile": f"FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\n{more}"}, gpu=gpu, driver=driver)
    assert (("warning", "wrong-libcuda") in result.faults) is warns


def test_no_patch_ends_at_the_image_that_it_left(cli):
    image = "FROM nvidia/cuda:12.4.1-cudnn-devel-ubuntu22.04\nRUN pip install onnxruntime-gpu==1.23.2\n"
    write(".", {"Dockerfile": image})
    steps = cli("fix", "Dockerfile", *hardware("GTX 1080", "535.104"), "--format", "json").json["steps"]
    assert steps and not any("Start from nvidia/cuda:12.4.1" in step["summary"] for step in steps)


@pytest.mark.parametrize(
    ("before", "installer", "reaches_it"),
    [
        ("true", "pip", False),
        ("python -m venv other", "python -m pip", False),
        ("true", "uv pip", True),
        ("uv venv --seed", "pip", True),
        ("python -m venv .venv", "pip", True),
    ],
)
def test_pip_does_not_install_into_the_environment_that_uv_sync_makes(check, before, installer, reaches_it):
    steps = f"COPY . .\nRUN {before}\nRUN uv sync\nRUN {installer} install 'jax[cuda12]==0.6.2'\n"
    manifest = '[project]\nname = "a"\nversion = "1"\ndependencies = ["jax==0.6.2"]\n'
    result = check({"Dockerfile": f"FROM python:3.12\n{steps}", "pyproject.toml": manifest})
    assert errors(result) == ([] if reaches_it else ["cpu-only-build"])
    assert ("has no pip" in result.out) != reaches_it


def test_on_windows_the_system_stays_windows_and_a_note_names_wsl(check):
    report = check({"Dockerfile": "FROM python:3.11\nRUN pip install torch==2.4.1\n"}, platform="win-64").json
    assert (report["verdict"], report["facts"]["os"]) == ("ok", "windows")
    assert any("as in WSL2" in note for note in report["notes"])
