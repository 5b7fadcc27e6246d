"""A snapshot of a real H100 machine, against what ran there."""

import json

import pytest

import envdoctor
from tests.helpers import ROOT

H100 = ROOT / "tests/samples/h100.json"


def errors(*required):
    report = envdoctor.check(snapshot=H100, require=required)
    return [finding.summary.split()[0] for finding in report.findings if finding.severity != "info"]


def test_only_the_package_that_failed_there_is_blamed():
    assert errors("torch", "torchvision", "torchaudio", "triton", "jax", "cupy", "nvcc") == ["numba-cuda"]


@pytest.mark.parametrize("package", ["onnxruntime", "opencv"])
def test_builds_for_the_cpu_fail_when_required(package):
    assert any(name.startswith(package) for name in errors(package))


def test_the_cure_that_worked_there_is_the_one_planned(cli):
    assert "numpy<2.5" in cli("fix", "--from", H100).out


def test_one_cuda_is_not_told_as_two():
    assert not envdoctor.check(snapshot=H100, ignore=["package-mismatch"]).ruled_out


def test_it_names_no_machine():
    facts = json.loads(H100.read_text(encoding="utf-8"))["facts"]
    assert not facts["system"]["hostname"] and not facts["gpus"][0]["uuid"]
