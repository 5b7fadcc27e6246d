import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from envdoctor.files import InputError, decode, write_atomically
from envdoctor.model import versions
from envdoctor.model.redact import redact
from envdoctor.model.requirement import satisfies
from envdoctor.model.snapshot import Environment, Gpu, Snapshot, System
from envdoctor.model.visibility import read_mask
from envdoctor.sources.saved import dump_snapshot, snapshot_from
from tests.helpers import MATRIX, SAVED_AS, machine


@pytest.mark.parametrize(
    ("code", "card", "runs"),
    [
        ("sm_86", 89, True), ("sm_70", 75, True), ("sm_89", 86, False), ("sm_100", 120, False), ("sm_90a", 90, True),
        ("sm_100a", 103, False), ("sm_100f", 103, True), ("sm_103f", 100, False), ("sm_120f", 121, True),
        ("sm_80", 87, False), ("sm_87", 89, False), ("sm_101", 110, True), ("sm_50", 53, False),
    ],
)  # fmt: skip
def test_native_code(code, card, runs):
    assert MATRIX.chips.runs_natively(code, card) is runs


def test_ptx_runs_on_later_cards_unless_it_has_a_suffix():
    assert MATRIX.chips.compiles_for("compute_80", 120) and not MATRIX.chips.compiles_for("compute_90", 86)
    assert not MATRIX.chips.compiles_for("compute_90a", 100) and MATRIX.chips.compiles_for("compute_120f", 121)


def test_orin_runs_server_builds_from_cuda_13_2():
    assert MATRIX.chips.runs_natively("sm_80", 87, "13.2") and not MATRIX.chips.runs_natively("sm_80", 87, "13.0")


def test_version_spellings():
    assert versions.driver_from_windows("32.0.15.6603") == "566.03"
    assert [versions.cudnn_from_integer(n) for n in (8700, 90700, 91002)] == ["8.7.0", "9.7.0", "9.10.2"]
    tags = ("2.1+cu118", "cuda112py39h9", "py3.9_cuda11.3_cudnn8", "cu92", "cpu_mkl")
    assert [versions.cuda_from_tag(tag) for tag in tags] == ["11.8", "11.2", "11.3", "9.2", None]
    assert versions.within("2.10.1", "2.8-2.10") and not versions.within("2.11", "2.8-2.10")


CARDS = [
    Gpu("old", "6.1", index=0, uuid="GPU-aa11"),
    Gpu("new", "8.6", index=1, uuid="GPU-ab22", mig_devices=("MIG-cc",)),
]


@pytest.mark.parametrize(
    ("mask", "seen"),
    [
        (None, ["new", "old"]), ("", []), ("-1", []), ("1", ["old"]), ("1,0", ["old", "new"]), ("0,5,1", ["new"]),
        ("0, 1", ["new", "old"]), ("0,0", []), ("GPU-aa", ["old"]), ("GPU-a", []), ("MIG-cc", ["new"]), ('"0"', []),
        ("0,GPU-ab", ["new"]), ("GPU-ab,0", ["new"]), ("MIG-GPU-aa11", []),
    ],
)  # fmt: skip
def test_mask(mask, seen):
    variables = {} if mask is None else {"CUDA_VISIBLE_DEVICES": mask}
    assert [gpu.name for gpu in read_mask(CARDS, variables)[0]] == seen


def test_bus_order():
    assert read_mask(CARDS, {"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})[0] == CARDS[:1]


@given(st.text(max_size=20) | st.from_regex(r"[-0-3, ]{0,8}", fullmatch=True))
def test_any_mask_gives_distinct_cards(mask):
    seen = read_mask(CARDS, {"CUDA_VISIBLE_DEVICES": mask})[0]
    assert len(set(seen)) == len(seen) and set(seen) <= set(CARDS)


@pytest.mark.parametrize("way", SAVED_AS)
def test_text_reads_the_same_however_saved(way):
    assert decode(SAVED_AS[way]("é = 1\nb\n")) == "é = 1\nb\n"


def test_snapshot_round_trip():
    snapshot = machine(
        ["GTX 1080", "8.6"], packages=["torch==2.14.1"], system=System(tdr={"TdrDelay": 8, "TdrLevel": "x"})
    )
    assert snapshot_from(json.loads(dump_snapshot(snapshot)), "file") == snapshot


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "version", "path"]), inner),
)


@given(st.sampled_from(list(Snapshot.__dataclass_fields__)), JSON)
def test_damage_is_named_or_harmless(key, value):
    document = json.loads(dump_snapshot(machine()))
    document["facts"][key] = value
    try:
        assert isinstance(snapshot_from(document, "saved.json"), Snapshot)
    except InputError as error:
        assert "saved.json" in str(error)


def test_redaction():
    snapshot = replace(
        machine(system=System("lab-7"), variables={"CUDA_VISIBLE_DEVICES": "GPU-1234abcd-1"}),
        environment=Environment("/home/zoe/env", r"C:\Users\Zoë Q\env\python.exe"),
        gpus=(Gpu("card", uuid="GPU-1234abcd-1"),),
    )
    text = json.dumps(json.loads(dump_snapshot(redact(snapshot))), ensure_ascii=False)
    assert not any(secret in text for secret in ("zoe", "Zoë", "lab-7", "1234abcd")) and "/home/user/env" in text


def test_nothing_is_overwritten_unasked(tmp_path):
    write_atomically("file", "first")
    with pytest.raises(InputError, match="--force"):
        write_atomically("file", "second")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]


RELEASES = st.lists(st.integers(0, 3), min_size=2, max_size=4).map(lambda parts: ".".join(map(str, parts)))


@settings(max_examples=500)
@given(
    RELEASES,
    st.sampled_from(["<{}", "<={}", ">{}", ">={}", "=={}", "!={}", "=={}.*", "!={}.*", "~={}", ">=1,<{}"]),
    RELEASES,
)
def test_specifiers_agree_with_the_packaging_library(version, form, bound):
    assert satisfies(version, form.format(bound)) == SpecifierSet(form.format(bound)).contains(version)
