"""Variables that stop GPU work. `scripts/prove_on_gpu.py` tries such values on a real card."""

from dataclasses import replace

import pytest

from envdoctor.model.snapshot import Binary, Gpu, Package
from envdoctor.model.visibility import number_cards, read_mask
from envdoctor.rules import judge
from envdoctor.rules.case import Case
from tests.helpers import MATRIX, commands, faults, machine, saved


def refused(status, **variables):
    snapshot = machine("H100", variables=variables)
    return judge(replace(snapshot, driver=replace(snapshot.driver, cuda_status=status)), MATRIX).findings


@pytest.mark.parametrize("mask", [{}, {"CUDA_VISIBLE_DEVICES": "0"}])
def test_a_misspelt_order_is_named(mask):
    (finding,) = refused(101, CUDA_DEVICE_ORDER="pci_bus_id", **mask)
    assert finding.severity == "error" and commands(finding) == "unset CUDA_DEVICE_ORDER"


def test_the_drivers_refusal_stands_where_the_mask_looks_right():
    (finding,) = refused(100, CUDA_VISIBLE_DEVICES="0")
    assert finding.severity == "error" and "CUDA_VISIBLE_DEVICES" in finding.remedies[0].summary


def test_a_mask_that_we_write_has_one_form():
    gpus = [Gpu("card", "8.6", index=index, uuid=f"GPU-a{index}") for index in range(3)]
    case = Case(replace(machine(), gpus=tuple(gpus)), MATRIX)
    assert [case.mask(usable).change.value for usable in (gpus[:1], gpus[::2])] == ["0", "GPU-a0,GPU-a2"]


TORCH = "torch==2.11.0+cu130"


@pytest.mark.parametrize(
    ("value", "fails"),
    [
        ("max_split_size_mb=128", True), ("max_split_size_mb:10", True), ("expandable_segments:true", True),
        ('"expandable_segments:True"', True), ("expandable_segments:True", False), ("", False),
        ("max_split_size_mb:128, expandable_segments: False", False), ("garbage_collection_threshold:0.6", False),
    ],
)  # fmt: skip
def test_the_allocators_settings(value, fails):
    snapshot = machine("H100", packages=[TORCH], variables={"PYTORCH_CUDA_ALLOC_CONF": value})
    assert faults(snapshot) == [("error", "gpu-hidden")] * fails


@pytest.mark.parametrize(
    ("others", "require", "severity"), [([], [], "error"), ([TORCH], [], "warning"), ([TORCH], ["jax"], "error")]
)
def test_a_framework_may_be_kept_on_the_cpu_on_purpose(others, require, severity):
    jax = Package("jax", "0.6.2", cuda="12", gpu_build=True, installer="pip")
    snapshot = machine("H100", packages=[jax, *others], variables={"JAX_PLATFORMS": "cpu"})
    assert faults(snapshot, require=require) == [(severity, "gpu-hidden")]


@pytest.mark.parametrize(
    ("name", "sass", "ptx", "fails"),
    [
        ("CUDA_FORCE_PTX_JIT", ("sm_90",), (), True),
        ("CUDA_FORCE_PTX_JIT", ("sm_90",), ("compute_120",), True),
        ("CUDA_FORCE_PTX_JIT", ("sm_90",), ("compute_90",), False),
        ("CUDA_DISABLE_PTX_JIT", ("sm_90",), ("compute_90",), False),
        ("CUDA_DISABLE_PTX_JIT", (), ("compute_75",), True),
    ],
)
def test_the_switches_of_the_drivers_compiler(name, sass, ptx, fails):
    snapshot = machine("H100", binaries=(Binary("program", sass, ptx, cuda="13.0"),), variables={name: "1"})
    found = [(finding.severity, commands(finding)) for finding in judge(snapshot, MATRIX).findings]
    assert found == [("error", f"unset {name}")] * fails


def test_forced_compiling_is_a_risk_to_what_calls_nvidias_libraries():
    snapshot = machine("H100", packages=["cupy-cuda13x==14.2.0"], variables={"CUDA_FORCE_PTX_JIT": "1"})
    assert faults(snapshot) == [("warning", "no-kernel-for-gpu")]


@pytest.mark.parametrize(("name", "status"), [("CUDA_VISIBLE_DEVICES", 100), ("CUDA_DEVICE_ORDER", 101)])
def test_the_drivers_refusal_of_a_value_does_not_outlast_its_cure(cli, name, status):
    snapshot = machine("H100", packages=[TORCH], variables={name: "all"})
    gpus = number_cards(snapshot.gpus, read_mask(snapshot.gpus, snapshot.variables)[0])
    refusing = replace(snapshot, gpus=gpus, driver=replace(snapshot.driver, cuda_status=status))
    assert "the verdict is: ok" in cli("fix", "--from", saved(refusing)).out
