"""`check --resolve` and `fix --resolve`, with real micromamba and uv."""

import math
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from envdoctor.envfile.pip_solver import PipSolver
from envdoctor.envfile.solving import Reach
from envdoctor.projects import patching
from tests.envfile.helpers import file_of
from tests.helpers import MATRIX, machine, needs
from tests.mirror import TORCH_NEEDS
from tests.projects.helpers import NEW_CARD, builds, hardware

pytestmark = needs("micromamba")


def test_a_patch_that_the_solver_rejects_is_not_applied(mirror, cli):
    for release in ("torch 2.5.1", "torch 2.7.1", "torch 2.8.0"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.wheel("speech 1.0", "torch<2.6")
    Path("requirements.txt").write_text("torch==2.5.1\nspeech==1.0\n")
    machine = ("--gpu", "RTX 5090", "--driver", "580", "--platform", "linux-64")
    result = cli("fix", "requirements.txt", *machine, "--resolve", "--default-indexes-only", "--apply", "--yes")
    assert result.status == 1 and Path("requirements.txt").read_text() == "torch==2.5.1\nspeech==1.0\n"


def test_a_patch_raises_the_pins_that_hold_the_framework_back(mirror, cli):
    for release in ("torch 2.5.1", "torch 2.7.1"):
        mirror.wheel(release, *TORCH_NEEDS)
    for release, bound in (("1.0", "<2.6"), ("1.1", "<2.7"), ("1.2", "<2.9"), ("2.0", "")):
        mirror.wheel(f"speech {release}", f"torch{bound}")
    Path("requirements.txt").write_text("torch==2.5.1\nspeech==1.0\n")
    machine = ("--gpu", "RTX 5090", "--driver", "580", "--platform", "linux-64")
    cli("fix", "requirements.txt", *machine, "--resolve", "--default-indexes-only", "--apply", "--yes")
    assert Path("requirements.txt").read_text().endswith("speech==1.2\n")


def test_nothing_is_passed_on_a_python_that_its_numpy_has_no_wheel_for(mirror, cli):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    mirror.wheel("numpy 1.23.4", tag="cp38-cp38-manylinux_2_17_x86_64")
    mirror.source("numpy 1.23.4")
    Path("requirements.txt").write_text("torch\nnumpy==1.23.4\n")
    machine = ("--gpu", "RTX 5090", "--driver", "580", "--platform", "linux-64")
    result = cli("check", "requirements.txt", *machine, "--resolve", "--default-indexes-only")
    assert result.status == 3 and ".python-version" in result.out


def test_a_wheel_that_comes_by_its_address_is_left_out_of_the_solve(mirror, cli):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    wheel = "https://example.invalid/speech-1.0+cu128-py3-none-any.whl"
    Path("requirements.txt").write_text(f"torch==2.8.0\n{wheel}\n")
    machine = ("--gpu", "RTX 5090", "--driver", "580", "--platform", "linux-64")
    result = cli("check", "requirements.txt", *machine, "--resolve", "--default-indexes-only")
    assert result.status == 0 and "Left out" in result.out


def test_a_pin_for_what_only_the_solver_brought_goes_into_the_pip_list(mirror, cli):
    mirror.wheel("torch 2.2.2", *TORCH_NEEDS)
    mirror.wheel("numpy 1.26.4")
    mirror.wheel("numpy 2.2.6")
    mirror.wheel("addon 1.0", "numpy")
    Path("environment.yml").write_text(file_of(["python=3.12"], ["addon", "torch==2.2.2"], ["conda-forge"]))
    machine = ("--gpu", "RTX 4090", "--driver", "580", "--platform", "linux-64")
    cli("fix", "environment.yml", *machine, "--resolve", "--default-indexes-only", "--apply", "--yes")
    assert YAML(typ="safe").load(Path("environment.yml"))["dependencies"][-1] == {
        "pip": ["addon", "numpy<2", "torch==2.2.2"]
    }


def test_uvs_overrides_hold_for_what_other_packages_ask(mirror, cli):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    mirror.wheel("speech 1.0", "torch<2.6")
    project = '[project]\nname = "a"\ndependencies = ["speech==1.0"]\n'
    Path("pyproject.toml").write_text(project + '[tool.uv]\noverride-dependencies = ["torch==2.8.0"]\n')
    machine = ("--gpu", "RTX 5090", "--driver", "580", "--platform", "linux-64")
    result = cli("check", "pyproject.toml", *machine, "--resolve", "--default-indexes-only")
    assert result.status == 0 and "2.8.0" in result.out


def test_a_cap_that_leaves_the_solvers_choice_as_it_was_is_no_patch(mirror, cli):
    for release in ("torch 2.5.1", "torch 2.7.1", "torch 2.8.0"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.wheel("speech 1.0", "torch<2.6")
    Path("requirements.txt").write_text("torch\nspeech\n")
    plan = cli("fix", ".", *NEW_CARD, "--resolve", "--default-indexes-only", "--format", "json").json
    assert not plan["patch"]


def test_pins_that_conflict_are_lifted_and_the_image_stays(mirror, cli):
    mirror.wheel("speech 1.0", "words<2")
    mirror.wheel("speech 1.1", "words<3")
    mirror.wheel("words 1.0")
    mirror.wheel("words 2.0")
    image = "FROM pytorch/pytorch:2.2.2-cuda12.1-cudnn8-runtime\nRUN pip install speech==1.0 words==2.0\n"
    Path("Dockerfile").write_text(image)
    cli("fix", ".", *hardware(), "--resolve", "--default-indexes-only", "--apply", "--yes")
    assert Path("Dockerfile").read_text() == image.replace("speech==1.0", "speech==1.1")


def test_the_advice_for_a_lock_starts_with_a_release_that_the_manifest_admits(mirror, cli):
    for release in ("torch 2.6.0", "torch 2.7.1", "torch 2.8.0"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.wheel("speech 1.0", "torch!=2.7.*")
    Path("pyproject.toml").write_text('[project]\nname = "x"\nversion = "1"\ndependencies = ["torch", "speech"]\n')
    Path("uv.lock").write_text(
        'version = 1\n[[package]]\nname = "torch"\nversion = "2.6.0"\nsource = { registry = "x" }\n'
    )
    (step,) = cli("fix", "uv.lock", *NEW_CARD, "--resolve", "--default-indexes-only", "--format", "json").json["steps"]
    assert "torch==2.8.0" in step["commands"][0] and "speech" in step["alternatives"][0]


@pytest.mark.parametrize("is_source", [False, True])
def test_pins_that_rule_each_other_out_are_an_error_and_a_patch_raises_one(mirror, cli, is_source):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    (mirror.source if is_source else mirror.wheel)("speech 1.0", "torch<2.7")
    mirror.wheel("speech 1.1", "torch")
    Path("requirements.txt").write_text("torch==2.8.0\nspeech==1.0\n")
    words = ("requirements.txt", *NEW_CARD, "--resolve", "--default-indexes-only")
    assert cli("check", *words).status == 1
    cli("fix", *words, "--apply", "--yes")
    assert Path("requirements.txt").read_text().endswith("speech==1.1\n")


def test_a_cap_keeps_the_floor_of_its_line(mirror, cli):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    for release in ("numpy 1.26.4", "numpy 2.2.6"):
        mirror.wheel(release)
    mirror.wheel("onnxruntime 1.16.3", "numpy")
    Path("requirements.txt").write_text("torch==2.8.0\nonnxruntime==1.16.3\nnumpy>=1.20\n")
    Path(".python-version").write_text("3.11")
    cli("fix", "requirements.txt", *NEW_CARD, "--resolve", "--default-indexes-only", "--apply", "--yes")
    assert Path("requirements.txt").read_text().endswith("\nnumpy>=1.20,<2\n")


def test_a_patch_holds_a_helper_that_only_the_solvers_own_choice_holds(mirror, cli):
    for release in ("torch 2.5.1", "torch 2.8.0"):
        mirror.wheel(release, *TORCH_NEEDS)
    for release in ("numpy 1.26.4", "numpy 2.2.6", "trainer 1.0"):
        mirror.wheel(release)
    mirror.wheel("trainer 2.0", "numpy<2")
    mirror.wheel("onnxruntime 1.16.3", "numpy")
    Path("requirements.txt").write_text("trainer\ntorch==2.5.1\nonnxruntime==1.16.3\n")
    Path(".python-version").write_text("3.11")
    cli("fix", "requirements.txt", *NEW_CARD, "--resolve", "--default-indexes-only", "--apply", "--yes")
    assert {"numpy<2", "torch==2.8.0"} <= {*Path("requirements.txt").read_text().split()}


def test_the_numpy_that_an_images_framework_came_with_stays(mirror, cli):
    for release in ("numpy 1.26.0", "numpy 2.2.6"):
        mirror.wheel(release)
    mirror.wheel("audio 1.0", "numpy")
    Path("Dockerfile").write_text("FROM tensorflow/tensorflow:2.17.0-gpu\nRUN pip install audio\n")
    assert (
        cli("check", "Dockerfile", *hardware(), "--resolve", "--default-indexes-only", "--format", "json").faults == []
    )


def test_a_patch_is_not_passed_over_for_a_borrower_that_the_next_step_mends(mirror, cli):
    mirror.wheel("torch 2.0.1", "nvidia-cudnn-cu11==8.5.0.96")
    mirror.wheel("nvidia-cudnn-cu11 8.5.0.96")
    mirror.wheel("nvidia-cudnn-cu12 9.10.2.21")
    for release in ("torch 2.7.1", "torch 2.8.0", "torch 2.9.1"):
        mirror.wheel(release, "nvidia-cudnn-cu12==9.10.2.21")
    for release in ("onnxruntime-gpu 1.16.3", "onnxruntime-gpu 1.19.2", "numpy 1.26.4"):
        mirror.wheel(release)
    Path("requirements.txt").write_text("torch==2.0.1\nonnxruntime-gpu==1.16.3\nnumpy==1.26.4\n")
    Path(".python-version").write_text("3.10")
    machine = ("--gpu", "RTX 5090", "--driver", "580", "--platform", "linux-64")
    said = cli("fix", "requirements.txt", *machine, "--resolve", "--default-indexes-only", "--no-torch-index").out
    assert "+torch==2.8.0" in said and "+onnxruntime-gpu==1.19.2" in said


def test_metadata_that_installers_refuse_is_a_warning(mirror, cli):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    mirror.wheel("sampler 0.2.5", "helper (>=1.7.*", "other")
    Path("requirements.txt").write_text("torch==2.8.0\nsampler==0.2.5\n")
    machine = ("--gpu", "RTX 4090", "--driver", "580", "--platform", "linux-64")
    said = cli("check", "requirements.txt", *machine, "--resolve", "--default-indexes-only").out
    assert "pip<24.1" in said and "address: sampler" not in said


def test_a_package_from_a_repository_is_named_as_left_out(mirror, cli):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    Path("requirements.txt").write_text("torch==2.8.0\nspeech @ git+https://example.invalid/fork.git\n")
    machine = ("--gpu", "RTX 4090", "--driver", "580", "--platform", "linux-64")
    said = cli("check", "requirements.txt", *machine, "--resolve", "--default-indexes-only").out
    assert "from an address: speech" in " ".join(said.split())


IMAGE = "FROM python:3.8\nRUN pip install torch==2.4.1 pictures==0.1.0\n"


@pytest.fixture
def two_torches(mirror):
    for release in ("torch 2.4.1", "torch 2.7.1"):
        mirror.wheel(release, *TORCH_NEEDS)


def test_a_pin_that_would_lose_its_wheel_follows_the_images_python(mirror, two_torches, cli):
    mirror.wheel("pictures 0.1.0", tag="cp38-cp38-manylinux_2_17_x86_64")
    mirror.source("pictures 0.1.0")
    for version in ("0.1.1", "0.2.0"):
        mirror.wheel(f"pictures {version}")
    Path("Dockerfile").write_text(IMAGE)
    assert "whether the pins of pictures have wheels" in " ".join(cli("fix", "Dockerfile", *NEW_CARD).out.split())
    cli("fix", "Dockerfile", *NEW_CARD, "--resolve", "--default-indexes-only", "--apply", "--yes")
    assert "pictures==0.1.1" in Path("Dockerfile").read_text()


def test_no_patch_is_offered_untried_once_the_solvers_time_is_up(two_torches, cli, monkeypatch):
    monkeypatch.setattr(patching, "SECONDS_FOR_SOLVERS", -1)
    Path("requirements.txt").write_text("torch==2.4.1\n")
    result = cli("fix", "requirements.txt", *NEW_CARD, "--resolve", "--default-indexes-only", "--apply", "--yes")
    assert Path("requirements.txt").read_text() == "torch==2.4.1\n"
    assert "the solver had used up its time" in " ".join(result.out.split())


def test_past_the_deadline_uv_is_asked_nothing(two_torches):
    def status(deadline):
        solver = PipSolver(machine(), MATRIX.catalog, Reach.DEFAULTS, print, deadline=deadline)
        return solver.solve(["torch==2.4.1"], "3.12", (), None).status

    assert (status(math.inf), status(0)) == ("solved", "unverified")


def test_an_open_framework_is_settled_before_later_lines_as_by_pip(mirror, cli):
    for release in ("tensorflow 2.14.0", "tensorflow 2.15.1", "pictures 1.0"):
        mirror.wheel(release)
    for minor in range(20):  # after that many conflicts, uv changes its order
        mirror.wheel(f"pictures 2.{minor}", "tensorflow<2.15")
    Path(".python-version").write_text("3.10")
    Path("requirements.txt").write_text("tensorflow<2.16\npictures\n")
    result = cli("check", "requirements.txt", *hardware(), "--resolve", "--default-indexes-only", "--format", "json")
    assert builds(result)["tensorflow"][0] == "2.15.1"


@pytest.mark.parametrize("has_a_later_one", [True, False])
def test_a_pin_whose_import_the_new_framework_breaks_rises_or_the_patch_is_withheld(mirror, cli, has_a_later_one):
    for release in ("torch 1.13.1", "torch 2.7.1", "torch 2.8.0"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.wheel("torchgraphs 1.0", files={"torchgraphs.py": "import torch._six"})
    if has_a_later_one:
        mirror.wheel("torchgraphs 1.1", files={"torchgraphs.py": ""})
    Path("requirements.txt").write_text(text := "torch==1.13.1\ntorchgraphs==1.0\n")
    assert "the pinned torchgraphs can be" in " ".join(cli("fix", "requirements.txt", *NEW_CARD).out.split())
    result = cli("fix", "requirements.txt", *NEW_CARD, "--resolve", "--default-indexes-only", "--apply", "--yes")
    if has_a_later_one:
        assert "torchgraphs==1.1" in Path("requirements.txt").read_text()
    else:
        assert Path("requirements.txt").read_text() == text and "uses torch._six" in " ".join(result.out.split())


def test_a_helper_that_only_the_solver_shows_to_break_is_held_in_the_same_patch(mirror, cli):
    for release in ("torch 2.5.1", "torch 2.7.1"):
        mirror.wheel(release, *TORCH_NEEDS, "numpy" if release.endswith("7.1") else "numpy<2")
    for release in ("numpy 1.26.4", "numpy 2.2.6", "opencv-python 4.8.0.76"):
        mirror.wheel(release)
    mirror.wheel("pictures 1.0", "opencv-python")
    Path("requirements.txt").write_text("torch==2.5.1\npictures\n")
    cli("fix", "requirements.txt", *NEW_CARD, "--resolve", "--default-indexes-only", "--apply", "--yes")
    assert {"numpy<2", "torch==2.7.1+cu128"} <= {*Path("requirements.txt").read_text().split()}


@pytest.mark.parametrize("is_brought", [False, True])
def test_the_solver_tells_whether_a_package_gets_the_third_that_it_needs(mirror, check, is_brought):
    mirror.wheel("torch 2.9.1", *TORCH_NEEDS)
    mirror.wheel("torchcodec 0.9.1")
    mirror.wheel("coqui-tts 0.28.0")
    mirror.wheel("voices 1.0", *["torchcodec"] * is_brought)
    result = check({"requirements.txt": "torch==2.9.1\ncoqui-tts\nvoices\n"}, "--resolve", "--default-indexes-only")
    assert result.faults == ([] if is_brought else [("warning", "package-mismatch")])


def test_a_cap_that_several_packages_need_is_written_once(mirror, cli):
    for release in ("torch 2.5.1", "torch 2.7.1"):
        mirror.wheel(release, "setuptools", *TORCH_NEEDS)
    for release in ("setuptools 81.0", "setuptools 82.0"):
        mirror.wheel(release)
    for name in ("one", "two"):
        mirror.wheel(f"{name} 1.0", files={f"{name}.py": "import pkg_resources"})
    Path("requirements.txt").write_text("torch==2.5.1\none==1.0\ntwo==1.0\n")
    cli("fix", "requirements.txt", *NEW_CARD, "--resolve", "--default-indexes-only", "--apply", "--yes")
    assert Path("requirements.txt").read_text().count("setuptools<82") == 1


def test_a_framework_for_the_cpu_follows_the_python_like_any_pin(mirror, two_torches, cli):
    mirror.wheel("onnxruntime 1.6.0", tag="cp38-cp38-manylinux_2_17_x86_64")
    mirror.wheel("onnxruntime 1.7.0")
    Path("requirements.txt").write_text("torch==1.7.0\nonnxruntime==1.6.0\n")
    cli("fix", "requirements.txt", *NEW_CARD, "--resolve", "--default-indexes-only", "--apply", "--yes")
    assert {"torch==2.7.1", "onnxruntime==1.7.0"} <= {
        *Path("requirements.txt").read_text().replace("+cu128", "").split()
    }


def test_a_patch_for_which_no_channel_in_reach_had_a_solution_is_not_called_ok(mirror, cli):
    Path("environment.yml").write_text(file_of(["python=3.9", "pytorch=1.12.1", "cudatoolkit=11.6"]))
    plan = cli("fix", "environment.yml", *NEW_CARD, "--resolve", "--default-indexes-only", "--format", "json").json
    assert plan["patch"] and plan["verdict_after"] == "unknown"


@needs("micromamba")
@pytest.mark.parametrize(("channels", "verdict"), [("conda-forge", "unknown"), ("conda-forge, nodefaults", "error")])
def test_a_package_that_conda_may_find_on_its_defaults_is_no_certain_fault(mirror, cli, channels, verdict):
    mirror.conda("pytorch 2.5.1 cuda126_py312", "python 3.12.*")
    Path("environment.yml").write_text(f"channels: [{channels}]\ndependencies: [python=3.12, pytorch, rare]\n")
    result = cli("check", ".", *hardware(), "--resolve", "--default-indexes-only", "--format", "json")
    assert result.json["verdict"] == verdict
