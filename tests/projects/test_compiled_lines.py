"""Lines of a plain list that pip compiles with nvcc."""

import pytest

from envdoctor.model.snapshot import Toolkit
from tests.helpers import machine, saved, write
from tests.projects.helpers import errors

ENVIRONMENT = """channels: [pytorch, nvidia]
dependencies:
  - python=3.10
  - pytorch=2.3.1
  - pytorch-cuda=11.8
  - pip:
      - submodules/rasterizer
"""
EXTENSION = {"submodules/rasterizer/setup.py": "setup(ext_modules=[CUDAExtension('r', ['r.cu'])])\n"}


@pytest.mark.parametrize(("nvcc", "causes"), [(None, ["nvcc-missing"]), ("12.4", ["nvcc-mismatch"]), ("11.8", [])])
def test_an_extension_is_held_against_the_machines_nvcc(cli, nvcc, causes):
    write(".", {"environment.yml": ENVIRONMENT, **EXTENSION})
    toolkits = (Toolkit(nvcc, nvcc="nvcc", used_for_builds=True),) if nvcc else ()
    result = cli("check", "environment.yml", "--from", saved(machine(toolkits=toolkits)), "--format", "json")
    assert result.faults == [("warning", cause) for cause in causes]


def test_for_assumed_hardware_it_says_which_nvcc_is_needed(check):
    result = check({"environment.yml": ENVIRONMENT, **EXTENSION})
    assert result.status == 0 and "it must be of CUDA 11" in result.out


def test_an_image_with_no_nvcc_cannot_create_that_environment(check):
    dockerfile = "FROM nvidia/cuda:11.8.0-runtime-ubuntu22.04\nCOPY . .\nRUN conda env create -f environment.yml\n"
    assert errors(check({"Dockerfile": dockerfile, "environment.yml": ENVIRONMENT, **EXTENSION})) == ["nvcc-missing"]


def test_a_submodule_that_was_not_fetched_is_named_as_such(check, tmp_path):
    (tmp_path / "submodules" / "rasterizer").mkdir(parents=True)
    assert "git submodule update" in check({"environment.yml": ENVIRONMENT}).out
