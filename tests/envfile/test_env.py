"""New files, for packages that are named."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from envdoctor.model.snapshot import Load
from tests.envfile.helpers import specs
from tests.helpers import machine, needs, saved, torch_files, venv_on_disk


@pytest.mark.parametrize(
    ("words", "target", "expected"),
    [
        (["torch", "torchvision"], {}, ["pytorch=*=cuda12*", "torchvision=*=cuda*", "cudnn<=9.10.2.21"]),
        (["torch", "--to", "requirements"], {}, ["whl/cu126", "torch==2.14.1+cu126"]),
        (
            ["tensorflow==2.10"],
            {"platform": "win-64"},
            ["python=3.10", "cudatoolkit=11.2", "cudnn=8.1", "tensorflow==2.10.1", "numpy<2"],
        ),
        (["jax"], {}, ["jax[cuda12]", "nvidia-cudnn-cu12==9.10.2.21"]),
        (["tensorflow"], {"gpu": "RTX 5090", "driver": "580"}, ["CUDA_CACHE_MAXSIZE"]),
        (["sleap==1.4.1", "--python", "3.7"], {}, ["python=3.7", "sleap==1.4.1", "cudatoolkit=11"]),
        (["sleap==1.4.1"], {}, ["opencv-python-headless", "albumentations"]),
        (["sleap==1.3"], {}, ["sleap[pypi]==1.3.4"]),
        (["sleap"], {}, ["sleap[nn]==1.6.6", "torch==2.14.1+cu126", "torchvision==0.29.1+cu126"]),
        (["sleap==1.5.2"], {}, ["sleap[nn]==1.5.2"]),
        (["cellpose[gui]"], {"platform": "win-64"}, ["cellpose[gui]==4.2.1.1", "torch==2.14.1+cu126"]),
        (["cellpose", "--python", "3.8"], {}, ["cellpose==3.1.1.2", "torch==2.4.1"]),
        (["deeplabcut"], {"gpu": "RTX 5090", "driver": "580"}, ["deeplabcut==3.0.2", "torch==2.16.0"]),
        (["faster-whisper"], {}, ["faster-whisper==1.2.1", "ctranslate2==4.9.5", "cuda-libraries"]),
        (["faster-whisper"], {"driver": "470"}, ["faster-whisper==0.10.1", "ctranslate2==3.24.0", "cudatoolkit=11"]),
        (["vllm"], {"gpu": "RTX 4090", "driver": "580"}, ["vllm==0.35.0", "torch==2.14.0"]),
        (["vllm"], {"gpu": "V100"}, ["vllm==0.19.1", "torch==2.10.0"]),
        (
            ["flash-attn"],
            {"gpu": "RTX 5090", "driver": "580"},
            ["torch==2.8.0", "cu12torch2.8cxx11abiTRUE-cp312-cp312"],
        ),
        (["torch", "jax", "pandas"], {"gpu": "RTX 4090", "driver": "580"}, ["cuda13*", "jax[cuda13]", "pandas"]),
        (
            ["torch", "tensorflow==2.21"],
            {"gpu": "RTX 4090", "driver": "580"},
            ["cuda12*", "tensorflow[and-cuda]==2.21"],
        ),
        (["build"], {"driver": "580"}, ["cuda-nvcc", "<12.10", "gxx<15"]),
        (["--to", "requirements"], {"packages": ["torch==2.14.1+cu130"]}, ["torch==2.14.1+cu126"]),
    ],
)
def test_what_gets_pinned(env, words, target, expected):
    result = env(*words, **target)
    assert result.status == 0 and [pin for pin in expected if pin not in result.out] == []
    assert "Unverified" in result.err and (
        "requirements" in words or YAML(typ="safe").load(result.out)["channels"] == ["conda-forge"]
    )


@pytest.mark.parametrize(
    ("words", "target", "nearest"),
    [
        (["torch==2.16"], {}, "torch==2.14.1+cu126"),
        (["jax"], {"platform": "win-64"}, "WSL2"),
        (["tensorflow==2.10", "numpy>=2", "--to", "requirements", "--python", "3.10"], {}, "NumPy"),
        (["vllm"], {}, "No release of vllm"),
        (["vllm"], {"gpu": "RTX 4090", "platform": "win-64"}, "WSL2"),
    ],
)
def test_impossible_requests_write_nothing(env, words, target, nearest):
    result = env(*words, **target)
    assert (result.status, result.out) == (1, "") and nearest in result.err


def test_an_existing_file_needs_force(cli):
    Path("environment.yml").write_text("mine")
    words = ("env", "torch", "--example", "healthy", "--no-verify")
    assert cli(*words).status == 2 and Path("environment.yml").read_text() == "mine"
    assert cli(*words, "--force").status == 0 and "pytorch" in Path("environment.yml").read_text()


@needs("micromamba")
def test_unreachable_is_not_unsolvable(env, monkeypatch, tmp_path):
    for name in ("CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS", "UV_DEFAULT_INDEX"):
        monkeypatch.setenv(name, "http://127.0.0.1:9")
    for name, value in {
        "MAMBA_ROOT_PREFIX": tmp_path,
        "CONDA_PKGS_DIRS": tmp_path / "packages",  # an index that another test cached would be enough to solve
        "UV_CACHE_DIR": tmp_path / "uv",
        "UV_HTTP_RETRIES": 0,
        "MAMBA_MAX_RETRIES": 0,
    }.items():
        monkeypatch.setenv(name, str(value))
    result = env("jax", solve=True)
    assert result.status == 0 and result.err.count("could not reach an index") == 2


@needs("micromamba")
@pytest.mark.parametrize("words", [["torch"], ["tensorflow==2.21"]])
def test_micromamba_and_conda_accept_the_file(env, lab, words):
    conda, result = lab("tools") / "bin/conda", env(*words, solve=True)
    assert result.status == 0 and "Unverified" not in result.err
    Path("environment.yml").write_text(result.out)
    variables = {**os.environ, "CONDA_OVERRIDE_CUDA": "12.2"}
    for command in (["micromamba", "create", "-y"], [conda, "env", "create"]):
        done = subprocess.run(
            [*command, "-p", "./made", "--dry-run", "--json", "-f", "environment.yml"],
            env=variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and "python" in json.dumps(done.stdout), done.stdout + done.stderr


def test_a_prediction_is_never_called_verified(env):
    result = env("torch")
    assert "Predicted: " in result.err and "Verified" not in result.err


def test_the_drivers_folder_stays_on_a_library_path_that_conda_replaces(cli):
    libcuda = Load("libcuda.so.1", "/usr/local/nvidia/lib64/libcuda.so.1", "LD_LIBRARY_PATH")
    result = cli("env", "sleap==1.4.1", "--from", saved(machine(libcuda=libcuda)), "--no-verify", "-o", "-")
    variables = YAML(typ="safe").load(result.out)["variables"]
    assert variables["LD_LIBRARY_PATH"] == "$ORIGIN/../lib:/usr/local/nvidia/lib64"


def test_a_copy_keeps_those_of_nvidias_packages_that_programs_import(cli):
    names = ["torch-2.8.0", "cuda_core-1.2.0", "nvidia_ml_py-13.580.82", "nvidia_cublas_cu12-12.8.4.1"]
    files = {f"{name}.dist-info/REQUESTED": "" for name in names} | torch_files("2.8.0+cu128", "12.8")
    venv = venv_on_disk(Path("old").resolve(), names, files)
    written = cli("env", "--env", venv, "--gpu", "RTX 4090", "--driver", "580", "--no-verify", "-o", "-").out
    assert "cuda-core==1.2.0" in written and "nvidia-ml-py==" in written and "cublas" not in written


@pytest.mark.parametrize(("card", "folder"), [("GTX 1080", "cublas"), ("RTX 4090", "cu13")])
def test_wheels_that_would_need_preloading_go_on_the_path_before_condas_libraries(env, card, folder):
    folders = YAML().load(env("onnxruntime", gpu=card, driver="580").out)["variables"]["LD_LIBRARY_PATH"].split(":")
    assert {folder, "cudnn"} <= {each.split("/")[-2] for each in folders} and folders[-1] == "$ORIGIN/../lib"


def test_a_release_that_is_not_offered_is_not_said_to_be_unfit(env):
    result = env("jax==0.4.23", gpu="RTX 4090", driver="580")
    assert result.status == 1 and "only on its makers' page" in result.err and "0.4.30" in result.err


@pytest.mark.parametrize(("card", "status"), [("RTX 4090", 0), ("RTX 5090", 1)])
def test_strict_fails_on_a_warning_and_still_gives_the_file(env, card, status):
    result = env("tensorflow", "--strict", gpu=card, driver="580")
    assert result.status == status and any(spec.startswith("tensorflow") for spec in specs(result))
    assert env("tensorflow", gpu=card, driver="580").status == 0
