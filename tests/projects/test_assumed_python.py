"""The Python that is assumed where the files name none."""

import pytest

from tests.projects.helpers import builds


@pytest.mark.parametrize(
    ("pin", "torch"),
    [("numpy==1.19.5", "2.8.0"), ("numpy==1.19.*", "2.8.0"), ("numpy<1.20", "2.8.0"), ("scipy==1.4.1", "2.4.1")],
)
def test_an_old_pin_on_numpy_or_scipy_tells_the_python(check, pin, torch):
    assert builds(check({"requirements.txt": f"{pin}\ntorch\n"}))["torch"][0] == torch


def test_a_cap_on_a_companion_tells_the_python(check):
    notes = check({"requirements.txt": "torch>=1.8\ntorchaudio<2.1\n"}).json["notes"]
    assert any("2.0.1 is what an installer would take today for Python 3.11" in note for note in notes)


def test_one_python_runs_all_the_steps_of_a_script(check):
    notes = check({"install.sh": "pip install torch\npip install numpy==1.19.5\n"}).json["notes"]
    assert any("for Python 3.9" in note for note in notes)


def test_a_compatible_release_clause_tells_the_python(check):
    assert any("for Python 3.10" in note for note in check({"requirements.txt": "tensorflow~=2.8.0\n"}).json["notes"])


@pytest.mark.parametrize(
    ("packages", "link", "python"),
    [
        ("python3-pip", "ln -s /usr/bin/python3 /usr/bin/python", "3.10"),
        ("python3.10 python3-pip", "update-alternatives --install /usr/bin/python python /usr/bin/python3 1", "3.10"),
        ("python3.9 python3-pip", "ln -sf /usr/bin/python3.9 /usr/bin/python3", "3.9, which is assumed"),
    ],
)
def test_a_link_to_python_keeps_what_is_known_of_it(check, packages, link, python):
    steps = f"RUN apt-get install -y {packages} && {link}\nRUN python -m venv /opt/venv\nRUN pip install torch\n"
    notes = check({"Dockerfile": f"FROM nvidia/cuda:12.6.0-runtime-ubuntu22.04\n{steps}"}).json["notes"]
    assert any(f"for Python {python}, unless" in note for note in notes)


def test_a_conda_file_with_a_range_gets_a_python_that_its_framework_was_built_for(check):
    conda = ["python>=3.8", "pytorch=1.9.1", "cudatoolkit=11.1", "scipy=1.7.1", "pip:\n  - timm==0.4.12"]
    file = "channels: [pytorch, nvidia]\ndependencies:\n" + "".join(f"- {line}\n" for line in conda)
    assert ("error", "driver-too-old") not in check({"environment.yml": file}, driver="550").faults


def test_an_image_of_no_known_python_gets_one_that_its_framework_was_built_for(check):
    file = "FROM tensorflow/tensorflow:2.5.0-gpu\nRUN pip install onnxruntime-gpu\n"
    notes = " ".join(check({"Dockerfile": file}).json["notes"])
    assert "for Python 3.9" in notes


def test_an_environment_that_a_script_makes_only_if_it_is_missing_tells_the_python(check):
    script = "if ! conda env list | grep -q lab; then\n  conda create -n lab python=3.9 -y\nfi\npip install torch\n"
    assert builds(check({"install.sh": script}))["torch"][0] == "2.8.0"


@pytest.mark.parametrize(("pin", "python"), [("transformers==4.19.2", "3.10"), ("tokenizers==0.13.3", "3.11")])
def test_an_old_tokenizers_tells_the_python_also_through_what_caps_it(check, pin, python):
    assert f"for Python {python}, which is assumed" in check({"requirements.txt": f"torch\n{pin}\n"}).out
