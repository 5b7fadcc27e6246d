"""Variables that stop GPU work. Each value was tried on an H100 with driver 580."""

from dataclasses import replace

import pytest

from envdoctor.model.snapshot import Gpu
from envdoctor.rules import judge
from envdoctor.rules.case import Case
from tests.helpers import MATRIX, commands, machine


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
