"""What pip, run after conda, would replace or bring a second time."""

from pathlib import Path

import pytest

from tests.envfile.helpers import ADA, BLACKWELL, file_of, specs
from tests.helpers import needs
from tests.mirror import TORCH_NEEDS

pytestmark = needs("micromamba")


def test_pip_is_kept_from_replacing_condas_framework(mirror, solved):
    mirror.conda("pytorch 2.5.1 cuda126_py312", "python 3.12.*")
    for release in ("torch 2.5.1", "torch 2.8.0"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.wheel("addon 1.0", "torch")
    assert "Unchanged" in solved(["python=3.12", "pytorch"], ["addon"], **ADA).err
    mirror.wheel("addon 2.0", "torch>=2.8")
    assert specs(solved(["python=3.12", "pytorch"], ["addon"], **ADA))[-1] == "torch==2.5.1.*"


def test_a_companion_that_conda_brings_in_an_unknown_version_does_not_draw_in_another_framework(mirror, env):
    for torch, vision in (("2.0.1", "0.15.2"), ("2.8.0", "0.23.0")):
        mirror.wheel(f"torch {torch}", *TORCH_NEEDS)
        mirror.wheel(f"torchvision {vision}", f"torch=={torch}")
    mirror.wheel("models 1.0", "torchvision", "torch")
    Path("base.yml").write_text(file_of(["python=3.10", "pytorch", "torchvision", "pytorch-cuda=11.7"], ["models"]))
    assert "Unchanged" in env("--base", "base.yml", solve=True).err


@pytest.mark.parametrize(("release", "is_taken"), [("4.12.0", True), ("4.6.0", False)])
def test_conda_stands_in_for_two_opencv_wheels_only_where_pip_takes_it_for_both(env, mirror, release, is_taken):
    mirror.conda(f"py-opencv {release} h0")
    mirror.wheel(f"opencv-python {release}.66")
    mirror.wheel(f"opencv-python-headless {release}.66")
    mirror.wheel("tracker 1.0", "opencv-python", "opencv-python-headless")
    result = env("tracker", "--python", "3.12", solve=True)
    assert any(spec.startswith("py-opencv") for spec in specs(result)) == is_taken


@pytest.mark.parametrize("line", ["toolbox-utils==21.0", "toolbox==2.0", "toolbox-extra==22.0"])
def test_an_export_may_list_under_pip_what_conda_installs(env, mirror, line):
    mirror.conda("toolbox 2.0 h0")
    mirror.wheel("toolbox 3.0")
    mirror.wheel("toolbox-extra 1.4")
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    text = file_of(["python=3.12", "toolbox=2.0"], ["torch==2.8.0", line], ["conda-forge"])
    Path("base.yml").write_text(text)
    result = env("--base", "base.yml", solve=True, **ADA)
    assert result.out == text and "Unless a conda package brings that" in result.err


def test_pips_framework_never_replaces_one_that_a_conda_package_was_compiled_against(mirror, solved):
    mirror.conda("pytorch 2.5.1 cuda126_py312", "python 3.12.*")
    mirror.conda("inner 1.0 h0", "pytorch >=2.5.1,<2.6")
    mirror.conda("compiled 1.0 h0", "inner")
    mirror.conda("torchvision 0.20.1 cuda126_py312", "pytorch >=2.5.1,<2.6")
    mirror.conda("plain 1.0 h0", "pytorch >=2", "torchvision")
    mirror.wheel("torchvision 0.22.1", "torch==2.7.1")
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    refused = solved(["python=3.12", "pytorch=2.5.1", "compiled"], **BLACKWELL)
    assert refused.status == 1 and "conda's compiled is built for another torch" in refused.err
    result = solved(["python=3.12", "pytorch=2.5.1", "plain"], **BLACKWELL)
    assert {"torch==2.7.1+cu128", "torchvision==0.22.1+cu128"} <= set(specs(result))
    assert "conda brings its own torch for plain" in result.err


@pytest.mark.parametrize("target", [ADA, BLACKWELL])
def test_a_line_that_neither_the_index_nor_conda_has_becomes_a_comment(mirror, solved, target):
    mirror.conda("tqdm 4.1 h0")
    for release in ("torch 2.3.1", "torch 2.7.1"):
        mirror.wheel(release, *TORCH_NEEDS)
    result = solved(["python=3.12", "tqdm"], ["torch==2.3.1", "share==1.0.4"], **target)
    assert "# - share==1.0.4" in result.out and "share==1.0.4 is left out" in result.err


def test_pip_may_replace_an_open_conda_framework_only_with_one_that_runs(mirror, env):
    for release in ("torch 2.5.1", "torch 2.8.0"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.wheel("torchvision 0.20.0", "torch==2.5.1")
    mirror.wheel("torchvision 0.23.0", "torch==2.8.0")
    mirror.wheel("addon 1.0", "torchvision")
    mirror.wheel("addon 2.0", "torch>=2.8", "torchvision")
    Path("base.yml").write_text(file_of(["python=3.12", "pytorch", "pytorch-cuda=12.4"], ["addon"]))
    runs = env("--base", "base.yml", solve=True, **ADA)
    assert "Unchanged" in runs.err and "pip would replace conda's torch 2.5.1" in runs.err
    assert "for the sake of addon" in " ".join(runs.err.split())
    Path("base.yml").write_text(file_of(["python=3.12", "pytorch", "torchvision", "pytorch-cuda=12.4"], ["addon"]))
    assert "torch==2.5.1.*" in specs(env("--base", "base.yml", solve=True, **ADA))  # conda's torchvision would stay
    held = env("--base", "base.yml", solve=True, gpu="GTX 1080", driver="580")
    assert specs(held) == [
        "python=3.12",
        "pytorch",
        "torchvision",
        "pytorch-cuda=12.4",
        "pip",
        "addon",
        "torch==2.5.1.*",
    ]


@pytest.mark.parametrize("is_on_the_index", [True, False])
def test_a_dependency_that_no_line_names_is_kept_from_replacing_condas_framework(mirror, solved, is_on_the_index):
    mirror.conda("pytorch 2.5.1 cuda126_py312", "python 3.12.*")
    mirror.wheel("torch 2.8.0", "algebra==2.0", *TORCH_NEEDS)
    if is_on_the_index:
        mirror.wheel("torch 2.5.1", "algebra==1.0", *TORCH_NEEDS)
    for wheel in (["algebra 1.0"], ["algebra 2.0"], ["trainer 1.0", "torch", "metrics"], ["metrics 1.0", "torch"]):
        mirror.wheel(*wheel)
    lines = ["python=3.12", "pytorch=2.5.1"], ["trainer==1.0"]
    assert "Unchanged" in solved(*lines, **ADA).err
    mirror.wheel("metrics 2.0", "torch>=2.8")
    assert specs(solved(*lines, **ADA))[-1] == "torch==2.5.1.*"


def test_a_pin_that_was_handed_to_pip_may_give_way_there(mirror, env):
    for release in ("torch 2.2.0", "torch 2.7.1"):
        mirror.wheel(release, *TORCH_NEEDS)
    mirror.wheel("torchmetrics 1.0.0", "torch<2.3")
    mirror.wheel("torchmetrics 1.1.0", "torch")
    lines = ["python=3.12", "libgcc-ng=11.2.0", "pytorch=2.2.0", "pytorch-cuda=12.1", "torchmetrics=1.0.0"]
    Path("base.yml").write_text(file_of(lines))
    assert "torchmetrics==1.1.0" in specs(env("--base", "base.yml", solve=True, **BLACKWELL))


def test_a_release_that_only_uv_would_take_changes_no_file(mirror, solved):
    mirror.wheel("torch 2.2.2", "numpy", "board", *TORCH_NEEDS)
    for wheel in (
        ["numpy 1.26.4"],
        ["numpy 2.2.6"],
        ["board 1.0", "numpy"],
        ["board 2.0", "zlimit"],
        ["zlimit 1.0", "numpy<2"],
    ):
        mirror.wheel(*wheel)
    result = solved(["python=3.12"], ["torch==2.2.2"], **ADA)
    assert "Unchanged" in result.err and "pip may or may not take" in result.err


def test_condas_open_companion_is_taken_to_suit_its_framework(mirror, env):
    for torch, vision in (("2.5.0", "0.20.0"), ("2.5.1", "0.20.1"), ("2.8.0", "0.23.0")):
        mirror.wheel(f"torch {torch}", *TORCH_NEEDS)
        mirror.wheel(f"torchvision {vision}", f"torch=={torch}")
    mirror.wheel("addon 1.0", "torch", "torchvision")
    Path("base.yml").write_text(file_of(["python=3.12", "pytorch", "torchvision", "pytorch-cuda=12.4"], ["addon"]))
    result = env("--base", "base.yml", solve=True, **ADA)
    assert "Unchanged" in result.err and "would replace" not in result.err


def test_conda_gets_the_bound_to_which_pip_takes_a_shared_package_back(mirror, solved):
    mirror.conda("shared 1.0 h0")
    mirror.conda("shared 2.0 h0")
    mirror.conda("client 2.0 h0", "shared >=2")
    for release in ("shared 1.0", "shared 2.0", "torch 2.5.1"):
        mirror.wheel(release, *TORCH_NEEDS if "torch" in release else ())
    mirror.wheel("torch 2.7.1", "shared<2", *TORCH_NEEDS)
    mirror.wheel("torch 2.8.0", "shared<2", *TORCH_NEEDS)
    lines = ["python=3.12", "client"], ["torch==2.5.1"]
    assert specs(solved(*lines, **BLACKWELL))[-1].startswith("torch==2.9")  # no client goes with the nearer ones
    mirror.conda("client 1.0 h0", "shared >=1")
    assert "shared<=1.0" in specs(solved(*lines, **BLACKWELL))


def test_no_framework_is_moved_for_a_package_that_the_channel_lacks(mirror, solved):
    mirror.conda("pytorch 2.5.1 cuda126_py312", "python 3.12.*", "absent-library")
    result = solved(["python=3.12", "pytorch=2.5.1", "kalpy>=0.10"], **ADA)
    assert result.status == 1 and "kalpy" in result.err and "Trying" not in result.err


def test_a_tagged_pin_replaces_condas_cpu_build_of_the_same_release(mirror, solved):
    mirror.conda("pytorch 2.7.1 cpu_py312", "python 3.12.*")
    mirror.conda("addon 1.0 h0", "pytorch")
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    pip = ["--extra-index-url https://download.pytorch.org/whl/cu128", "torch==2.7.1+cu128"]
    assert "Unchanged" in solved(["python=3.12", "addon"], pip, **BLACKWELL).err


@pytest.mark.parametrize("folder", [".", "..", "./tools"])
def test_a_bare_folder_keeps_no_other_line_from_the_solver(mirror, solved, folder):
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    assert "Verified: the pip packages" in solved(["python=3.12"], ["torch==2.8.0", folder], **ADA).err


@pytest.fixture
def two_cudnns(mirror):
    """The index's torch pins a cuDNN that the newer of another package's releases does not take."""
    mirror.wheel("torch 2.5.1", "nvidia-cudnn-cu12==9.1.0.70")
    mirror.wheel("torch 2.8.0", *TORCH_NEEDS)
    mirror.wheel("nvidia-cudnn-cu12 9.1.0.70")
    mirror.wheel("solver 1.0", "nvidia-cudnn-cu12", "torch")
    mirror.wheel("solver 2.0", "nvidia-cudnn-cu12>=9.8", "torch")


def test_condas_framework_asks_for_none_of_nvidias_wheels(mirror, two_cudnns, solved):
    mirror.conda("pytorch 2.5.1 cuda126_py312", "python 3.12.*")
    assert "Unchanged" in solved(["python=3.12", "pytorch"], ["solver"], **ADA).err


@pytest.mark.parametrize("line", ["torch==2.5.1+cpu", "torch==2.5.1"])
def test_nor_does_a_build_for_the_cpu(mirror, two_cudnns, solved, line):
    mirror.wheel("nvidia-cudnn-cu12 9.29.0.40")
    mirror.wheel("jax 0.6.2", "jax-cuda12-plugin; extra == 'cuda12'")
    mirror.wheel("jax-cuda12-plugin 0.6.2", "nvidia-cudnn-cu12>=9.8")
    lines = ["python=3.12"], ["--extra-index-url https://download.pytorch.org/whl/cpu", line, "jax[cuda12]==0.6.2"]
    assert "Unchanged" in solved(*lines, **ADA).err
    assert "nvidia-cudnn-cu12==9.10.2.21" in specs(solved(*lines, gpu="GTX 1080", driver="580"))


@needs("micromamba")
def test_condas_ffmpeg_is_held_to_one_that_pips_decoder_has_a_library_for(mirror, solved):
    for version in ("2.8.6", "8.0.1", "9.0.2"):
        mirror.conda(f"ffmpeg {version} h0")
    mirror.wheel("torch 2.9.1", *TORCH_NEEDS)
    mirror.wheel("torchcodec 0.9.1")
    assert "ffmpeg=8.0.1" in specs(solved(["python=3.12", "ffmpeg"], ["torch==2.9.1", "torchcodec==0.9.1"], **ADA))


def test_so_does_a_tensorflow_that_no_line_names(mirror, solved):
    mirror.conda("numpy 1.26.4 h0")
    for release in ("numpy 1.26.4", "numpy 2.2.6"):
        mirror.wheel(release)
    for version in ("2.21.0", "2.22.1"):
        mirror.wheel(f"tensorflow {version}", "numpy>=1.26")
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    mirror.wheel("toolbox 1.0", "tensorflow")
    result = solved(["python=3.12", "numpy=1.26.4"], ["torch==2.7.1", "toolbox"], **ADA)
    assert {"numpy=1.26.4", "tensorflow<2.22"} <= {*specs(result)}


@pytest.mark.parametrize(
    ("qt", "first"), [(["pyqt6-qt6"], "/python3.9/site-packages/PyQt6/Qt6/lib:$ORIGIN/../lib"), ([], "")]
)
def test_our_library_path_keeps_pips_qt_before_condas(mirror, solved, qt, first):
    for release in ("cudatoolkit 11.2.2 h0", "cudnn 8.1.0 h0", "qt6-main 6.12.0 h0"):
        mirror.conda(release)
    for release in ("tensorflow 2.10.1", "pyqt6-qt6 6.12.2"):
        mirror.wheel(release)
    result = solved(["python=3.9", "cudatoolkit=11.2", "cudnn=8.1", "qt6-main"], ["tensorflow==2.10.1", *qt], **ADA)
    assert result.out.count("LD_LIBRARY_PATH") == 1 and f'LD_LIBRARY_PATH: "$ORIGIN/../lib{first}"' in result.out


def test_two_qts_of_pips_beside_our_library_path_get_a_warning(mirror, solved):
    for release in ("cudatoolkit 11.2.2 h0", "cudnn 8.1.0 h0", "qt6-main 6.12.0 h0"):
        mirror.conda(release)
    for release in ("tensorflow 2.10.1", "pyqt6-qt6 6.12.2", "pyside6-essentials 6.12.2"):
        mirror.wheel(release)
    conda = ["python=3.9", "cudatoolkit=11.2", "cudnn=8.1", "qt6-main"]
    assert "keep only one" in solved(conda, ["tensorflow==2.10.1", "pyqt6-qt6", "pyside6-essentials"], **ADA).err


def test_a_file_for_which_the_channels_in_reach_have_no_solution_is_not_said_to_be_well(mirror, env):
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    Path("base.yml").write_text(file_of(["python=3.12", "rare"], ["torch==2.7.1"], ["nvidia", "conda-forge"]))
    assert "whether base.yml solves is not known" in env("--base", "base.yml", solve=True, **ADA).err


@pytest.mark.parametrize(("release", "is_warned"), [("4.9.5", True), ("4.6.0", False)])
def test_a_borrower_that_does_not_import_its_lender_gets_the_warning_of_check(repair, release, is_warned):
    text = file_of(["python=3.12"], ["torch==2.8.0", f"ctranslate2=={release}"], ["conda-forge"])
    assert ("only if torch is imported first" in repair(text, **ADA).err) == is_warned
