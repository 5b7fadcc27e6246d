"""Files as people write and save them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from envdoctor.envfile.document import parse_environment
from envdoctor.files import InputError
from tests.helpers import ROOT, SAVED_AS, machine, saved, write

BASE = """\
# lab environment
name: lab
channels:
  - pytorch
  - bioconda
dependencies:
  - python=3.11.4=h123_0  # the cluster's
  - scipy=1.13.1=py311h1_0  # for the filters
  - pytorch=2.8.0
  - cpuonly
  - vc=14.2
  - pip
  - pip:
    - tqdm
prefix: C:\\Users\\me\\envs\\lab
"""


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_base_file_reads_the_same_however_saved(env, way):
    Path("clean.yml").write_text(BASE)
    Path("base.yml").write_bytes(SAVED_AS[way](BASE))
    assert env("--base", "base.yml").out == env("--base", "clean.yml").out


def test_broken_yaml_gets_its_line(env):
    Path("base.yml").write_text("name: x\ndependencies:\n  - torch\n bad: [\n")
    result = env("--base", "base.yml")
    assert result.status == 2 and "base.yml, line 4" in result.err


@given(
    st.lists(
        st.sampled_from(
            [
                "dependencies:",
                "  - a",
                "  - pip:",
                "    - b",
                "channels: [c]",
                "channels: 3",
                "  - 1",
                "variables:",
                "  x: y",
                "- [",
                "\t",
            ]
        ),
        max_size=6,
    )
)
def test_any_yaml_is_read_or_refused(lines):
    try:
        assert parse_environment("\n".join(lines), "file").is_yaml
    except InputError as error:
        assert "file" in str(error)


@pytest.mark.parametrize("start", ["? [a, {b: c}]\n: 1", "a: !!bool x", "%YAML 1.3\n---", "channels: !!pairs\n- a: b"])
def test_odd_yaml_is_refused(env, start):
    Path("base.yml").write_text(f"{start}\ndependencies:\n  - pytorch\n")
    result = env("--base", "base.yml")
    assert result.status == 2 and "base.yml" in result.err


@pytest.mark.parametrize(
    "text",
    [
        "common: &common\n  dependencies:\n    - scipy\n    - pytorch\n<<: *common\n",
        "<<:\n  dependencies:\n    - scipy\n    - pytorch\n",
        "common: &common\n  pip:\n    - torch\ndependencies:\n  - scipy\n  - <<: *common\n",
        "common: &id001\n  - scipy\n  - pytorch\ndependencies: *id001\n",
        "common: &one pytorch\ndependencies:\n  - scipy\n  - *one\n",
        "dependencies:\n  - scipy\n  - &one pytorch\ncommon: *one\n",
        "common: &common\n  channels: [bioconda]\n  variables: {A: b}\n<<: *common\ndependencies: [scipy, pytorch]\n",
    ],
    ids=range(7),
)
def test_what_a_base_file_merges_or_borrows_is_kept(env, text):
    Path("base.yml").write_text(f"# ours\nname: lab  # shared\n{text}")
    result = env("torch", "--base", "base.yml")
    before, after = (YAML(typ="safe").load(each) for each in (text, result.out))
    assert result.status == 0 and "# ours" in result.out and "# shared" in result.out
    assert "scipy" in after["dependencies"] and "torch=" in str(after["dependencies"])
    assert set(after.get("channels", [])) >= set(before.get("channels", []))
    assert all(after.get(key) == before.get(key) for key in ("common", "variables"))


def test_two_pip_blocks_become_one_since_conda_drops_the_first(env):
    Path("base.yml").write_text("dependencies:\n- pip:\n  - torch==2.4.1  # ours\n- pip\n- pip:\n      - einops\n")
    result = env("--base", "base.yml")
    assert YAML(typ="safe").load(result.out)["dependencies"] == ["pip", {"pip": ["torch==2.4.1", "einops"]}]
    assert "# ours" in result.out and "only the last pip block" in result.err


def test_includes_are_followed_from_their_own_folder_and_never_in_a_circle(env):
    files = {"r.txt": "-r more/a.txt\nrich\n", "more/a.txt": "--requirement=b.txt\n-r ../r.txt\n"}
    write(".", {**files, "more/b.txt": "torch==2.0.1\neinops\n"})
    assert env("--base", "r.txt", "--python", "3.10").out == files["r.txt"]
    lines = env("--base", "r.txt", "--python", "3.10", gpu="RTX 5090", driver="580").out.splitlines()
    assert [line.partition("  #")[0] for line in lines[1:]] == [
        "# -r more/a.txt",
        "torch==2.7.1+cu128",
        "einops",
        "rich",
    ]


def test_an_include_that_is_not_there_is_named(env):
    Path("r.txt").write_text("torch==2.6.0\n-r gone.txt\n")
    assert "gone.txt: it is included, and was not found" in env("--base", "r.txt").err


def test_a_redirected_file_is_utf_8_in_any_locale(tmp_path):
    write(tmp_path, {"base.txt": "torch==2.5.1  # für Zoë\n"})
    words = ["env", "--base", tmp_path / "base.txt", "--from", saved(machine()), "--no-verify", "-o", "-"]
    variables = {**os.environ, "PYTHONIOENCODING": "ascii", "PYTHONPATH": str(ROOT)}
    ran = subprocess.run([sys.executable, "-m", "envdoctor", *words], env=variables, capture_output=True, check=False)
    assert "für Zoë" in ran.stdout.decode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_repaired_file_keeps_its_line_ends(cli, encoding):
    Path("base.txt").write_bytes("scipy\r\ntorch==2.5.1\r\n".encode(encoding))
    cli("env", "--base", "base.txt", "--gpu", "RTX 5090", "--driver", "580", "--no-verify", "-o", "new.txt")
    written = Path("new.txt").read_bytes()
    assert b"scipy\r\n" in written and written.count(b"\n") == written.count(b"\r\n")
