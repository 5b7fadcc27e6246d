"""The NumPy that a file had, and pip's wish for a later one."""

import pytest

from tests.envfile.helpers import ADA, BLACKWELL, file_of, specs
from tests.helpers import needs
from tests.mirror import CUPYS_PARTS, TORCH_NEEDS

pytestmark = needs("micromamba")


def test_pip_is_kept_from_replacing_condas_numpy(mirror, solved):
    mirror.conda("numpy 1.26.4 h0")
    mirror.wheel("torch 2.2.2", "numpy", *TORCH_NEEDS)
    for wheel in (["numpy 1.26.4"], ["numpy 2.2.6"], ["addon 1.0", "images"], ["images 1.0", "numpy"]):
        mirror.wheel(*wheel)
    lines = ["python=3.12", "numpy=1.26"], ["torch==2.2.2", "addon"]
    assert "Unchanged" in solved(*lines, **ADA).err
    mirror.wheel("images 2.0", "numpy>=2")
    result = solved(*lines, **ADA)
    assert specs(result)[-1] == "numpy==1.26.*", result.err


def test_a_pin_on_condas_numpy_that_pip_overrides_is_told_of(mirror, solved):
    mirror.conda("pytorch 2.5.1 cuda126_py312", "python 3.12.*")
    mirror.conda("numpy 1.26.4 h0")
    for release, *requires in (
        ("numpy 1.26.4",),
        ("numpy 2.2.6",),
        ("tables 1.0", "numpy"),
        ("tables 2.0", "numpy>=2"),
    ):
        mirror.wheel(release, *requires)
    assert (
        "pip may put numpy 2.2.6 in the place"
        in solved(["python=3.12", "pytorch=2.5.1", "numpy=1.26.4"], ["tables"], **ADA).err
    )


@pytest.mark.parametrize(("floor", "is_held"), [("1", True), ("2", False)])
def test_after_a_move_condas_numpy_is_held_unless_a_pip_package_needs_more(mirror, solved, floor, is_held):
    mirror.conda("numpy 1.26.4 h0")
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    mirror.wheel("tables 1.0", f"numpy>={floor}")
    mirror.wheel("tables 2.0", "numpy>=2")
    mirror.wheel("numpy 1.26.4")
    mirror.wheel("numpy 2.2.6")
    result = solved(["python=3.12", "numpy=1.26.4"], ["torch==2.5.1", "tables"], gpu="RTX 5090", driver="580")
    assert ("numpy==1.26.4.*" in specs(result)) == is_held, result.err
    assert ("pip may put numpy 2.2.6" in result.err) != is_held


@pytest.mark.parametrize(
    ("earlier", "wanted"), [("imaging 4.11", {"imaging==4.11", "pandas==2.0.3"}), ("imaging 3.0", {"pandas==2.2.2"})]
)
def test_a_pin_that_wants_numpy_2_on_the_new_python_steps_back_or_the_rest_move_on(mirror, solved, earlier, wanted):
    for release in ("torch 2.4.1", "torch 2.7.1"):
        mirror.wheel(release, "nvidia-cudnn-cu12")
    for release in ("nvidia-cudnn-cu12 9.10.2.21", "numpy 1.24.4", "numpy 2.0.2", earlier):
        mirror.wheel(release)
    for release in ("pandas 2.0.3", "pandas 2.2.2"):
        mirror.wheel(release, "numpy")
    mirror.wheel("imaging 4.12", "numpy>=2; python_version >= '3.9'")
    mirror.conda("numpy 1.24.4 h0")
    for python in ("3.8.20", "3.9.20"):
        mirror.conda(f"python {python} h0")
    result = solved(["python=3.8", "numpy=1.24.4"], ["torch==2.4.1", "imaging==4.12", "pandas==2.0.3"], **BLACKWELL)
    assert wanted <= set(specs(result)), result.err


@pytest.mark.parametrize(("line", "wanted"), [("cupy-cuda12x", "==13.6.0"), ("cupy-cuda12x>=14", "==14.2.0")])
def test_an_open_framework_steps_back_before_pip_replaces_condas_numpy(mirror, solved, line, wanted):
    for release in ("numpy 1.23.5 h0", "cuda-libraries 12.9 h0"):
        mirror.conda(release)
    for release in ("numpy 1.23.5", "numpy 2.2.6", *(f"nvidia-{part}-cu12 12.9.1" for part in CUPYS_PARTS)):
        mirror.wheel(release)
    mirror.wheel("cupy-cuda12x 13.6.0", "numpy")
    mirror.wheel("cupy-cuda12x 14.2.0", "numpy>=2", *(f"nvidia-{part}-cu12; extra == 'ctk'" for part in CUPYS_PARTS))
    result = solved(["python=3.12", "numpy<1.24"], [line], **ADA)
    assert any(spec.endswith(wanted) for spec in specs(result)), result.err


@pytest.mark.parametrize(("line", "is_kept"), [("tensorflow", True), ("tensorflow==2.22.1", False)])
def test_an_open_tensorflow_gives_way_before_a_pin_on_numpy(repair, line, is_kept):
    result = repair(file_of(["python=3.11", "numpy=1.26"], [line], ["conda-forge"]), **ADA)
    assert ("numpy=1.26" in specs(result)) == is_kept


@pytest.mark.parametrize(("build", "is_held"), [("py312h0_0", True), ("pyhd8ed1ab_0", False)])
def test_numpy_is_held_for_a_compiled_package_of_condas_that_rules_the_later_out(mirror, solved, build, is_held):
    mirror.conda("numpy 1.26.4 h0")
    mirror.conda(f"netcdf4 1.6.5 {build}", "numpy >=1.26.4,<2.0a0")
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    for wheel in (["numpy 1.26.4"], ["numpy 2.2.6"], ["tables 1.0", "numpy"], ["tables 2.0", "numpy>=2"]):
        mirror.wheel(*wheel)
    result = solved(["python=3.12", "numpy<2", "netcdf4"], ["torch==2.7.1", "tables"], **ADA)
    assert ("netcdf4 1.6.5 is built for NumPy 1" in result.err) == (specs(result)[-1] == "numpy<2") == is_held


def test_advice_to_hold_numpy_says_what_it_costs(mirror, solved):
    mirror.conda("numpy 1.26.4 h0")
    mirror.wheel("torch 2.7.1", "numpy", *TORCH_NEEDS)
    mirror.wheel("torch 2.8.0", "numpy>=2", *TORCH_NEEDS)
    for release in ("numpy 1.26.4", "numpy 2.2.6"):
        mirror.wheel(release)
    assert "pip then goes back to torch 2.7.1" in solved(["python=3.12", "numpy<2"], ["torch"], **ADA).err
