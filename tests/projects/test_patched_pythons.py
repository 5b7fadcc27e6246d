"""Patches that must keep to a Python, or move it."""

from pathlib import Path

import pytest

from tests.helpers import write
from tests.projects.helpers import NEW_CARD, hardware, patched


def test_a_patch_keeps_to_the_python_that_the_project_names(cli):
    files = {"requirements.txt": "onnxruntime-gpu==1.18.0\n", ".python-version": "3.10.14\n"}
    assert "1.28" not in patched(cli, files)
    assert Path(".python-version").read_text() == "3.10.14\n"


def test_no_patch_names_a_python_that_another_framework_has_no_wheel_for(cli):
    write(".", {"requirements.txt": "torch==2.0.1\nonnxruntime-gpu==1.15.0\n"})
    plan = cli("fix", ".", *NEW_CARD).out
    assert "torch 2.7.1" in plan and "Python 3.12" not in plan


def test_no_other_python_is_named_where_the_earlier_one_will_do(cli):
    write(".", {"requirements.txt": "torch==2.1.2\nnumpy<2\n"})
    assert "with Python" not in cli("fix", ".", *NEW_CARD).out


def test_a_manifest_stops_admitting_a_python_that_the_new_release_lacks(cli):
    manifest = '[project]\nname = "x"\nrequires-python = ">=3.8,<3.11"\ndependencies = ["torch==2.4.1"]\n[tool.uv]\n'
    assert '">=3.9,<3.11"' in patched(cli, {"pyproject.toml": manifest}, *NEW_CARD)


def test_an_image_whose_own_python_is_too_old_moves_to_a_later_system(cli):
    steps = "\nRUN apt-get install -y python3-pip\nRUN pip3 install torch==2.9.1\n"
    text = patched(cli, {"Dockerfile": "FROM nvidia/cuda:12.4.1-runtime-ubuntu20.04" + steps}, *NEW_CARD)
    assert text == "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04" + steps


def test_no_command_is_renamed_to_a_python_that_nothing_installs(cli):
    assert "python3.9" not in patched(cli, {"install.sh": "python3.7 -m pip install torch==2.7.1\n"})


def test_an_exports_python_moves_without_its_build_string(cli):
    export = (
        "channels:\n- conda-forge\ndependencies:\n- python=3.8.5=h11_9\n- pip:\n  - torch==2.0.1\n  - sympy==1.12\n"
    )
    lines = [line.partition("  #")[0] for line in patched(cli, {"environment.yml": export}).splitlines()]
    assert "- python=3.9" in lines and "  - sympy>=1.13.3,<2" in lines


def test_no_image_moves_to_a_system_whose_python_is_closed_to_pip(cli):
    steps = (
        "FROM nvidia/cuda:12.8.1-base-ubuntu22.04\nRUN apt-get install python3-pip\nRUN pip3 install torch==2.16.0\n"
    )
    assert "24.04" not in patched(cli, {"Dockerfile": steps})


def test_pins_with_no_wheel_for_the_python_that_a_patch_needs_move_as_little_as_will_do(cli):
    before = "torch==1.4.0\nnumpy==1.17.4\nscipy==1.5.2\nmatplotlib~=3.1.3\npillow==8.0.1\nsix==1.12.0\n"
    *_, numpy, scipy, matplotlib, pillow, six = patched(cli, {"requirements.txt": before}, *NEW_CARD).split()
    assert (numpy, scipy, matplotlib) == ("numpy==1.19.*", "scipy==1.5.*", "matplotlib==3.3.*")
    assert (pillow, six) == ("pillow==8.0.1", "six==1.12.0")


def test_a_manifest_that_is_patched_for_an_images_sake_gets_its_floor_and_the_image_its_python(cli):
    image = "FROM nvidia/cuda:11.4.3-runtime-ubuntu20.04\nRUN apt-get install python3-pip && pip install uv\n"
    manifest = '[project]\nname = "x"\nrequires-python = ">=3.8,<3.11"\ndependencies = ["torch==2.4.1"]\n[tool.uv]\n'
    write(".", {"Dockerfile": image + "COPY . .\nRUN uv pip install --system .\n", "pyproject.toml": manifest})
    cli("fix", ".", *NEW_CARD, "--apply", "--yes")
    assert ">=3.9,<3.11" in Path("pyproject.toml").read_text() and "ubuntu22.04" in Path("Dockerfile").read_text()


@pytest.mark.parametrize("start", ["FROM python:3.10", "FROM ubuntu:22.04\nRUN apt-get install python3.10 && uv venv"])
def test_a_patch_for_windows_breaks_no_image_that_reads_the_same_file(cli, start):
    image = f"{start}\nCOPY requirements.txt .\nRUN pip install -r requirements.txt\n"
    windows = hardware("RTX 3060", "581.15", "win-64")
    assert "torch>=2.0,<=" in patched(cli, {"requirements.txt": "torch>=2.0\n", "Dockerfile": image}, *windows)
    assert Path("Dockerfile").read_text() == image
    assert cli("check", ".", *windows).status == 0


def test_apts_packages_for_python_2_are_renamed_on_a_later_system(cli):
    text = (
        "FROM nvidia/cuda:11.4.2-runtime-ubuntu20.04\nRUN apt-get -y install python3-pip \\\n    python-opengl\n"
        "RUN pip install torch==2.4.1 python-opengl\n"
    )
    after = patched(cli, {"Dockerfile": text})
    assert "ubuntu22.04" in after and "    python3-opengl\n" in after and after.endswith(" python-opengl\n")


def test_a_patch_says_that_it_rules_out_an_early_python_where_the_files_name_none(check):
    finding = check({"requirements.txt": "torch==2.0.1\n"}, gpu="RTX 5090").json["findings"][0]
    assert "which needs Python 3.9 or later" in finding["remedies"][0]["summary"]
