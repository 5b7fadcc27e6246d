"""The commands that stand in for a patch of a lock file."""

import re
from pathlib import Path

import pytest

from tests.projects.helpers import INDEX, NEW_CARD, patched


def test_a_lock_files_commands_move_what_the_framework_pins_too(check):
    manifest = '[project]\nname = "x"\nversion = "1"\ndependencies = ["torch==2.6.0", "triton==3.2.0"]\n'
    lock = 'version = 1\n[[package]]\nname = "torch"\nversion = "2.6.0"\nsource = { registry = "https://example.invalid" }\n'
    finding = check({"uv.lock": lock, "pyproject.toml": manifest}, gpu="RTX 5090").json["findings"][0]
    assert "triton==3.3.1" in finding["remedies"][0]["commands"][0]


@pytest.mark.parametrize(("follower", "is_named"), [("xformers", True), ("vllm", False)])
def test_a_lock_files_commands_take_from_the_frameworks_index_only_what_it_has(check, follower, is_named):
    entry = '[[package]]\nname = "{}"\nversion = "{}"\nsource = {{ registry = "https://example.invalid" }}\n'
    version = "0.0.29.post3" if is_named else "0.8.5"
    lock = "version = 1\n" + entry.format("torch", "2.6.0+cu118") + entry.format(follower, version)
    manifest = f'[project]\nname = "x"\nversion = "1"\ndependencies = ["torch", "{follower}"]\n'
    for remedy in check({"uv.lock": lock, "pyproject.toml": manifest}, gpu="RTX 5090").json["findings"][0]["remedies"]:
        commands = " ".join(remedy["commands"])
        assert f"{follower}==" in commands and "cu128" in commands
        assert bool(re.search(rf"sources\W+{follower}", commands)) == is_named


def test_the_earlier_builds_libraries_are_not_excluded_from_a_lock(check):
    pins = {"torch": "2.12.0+cu126", "nvidia-cudnn-cu12": "9.10.2.21"}
    entry = '[[package]]\nname = "{}"\nversion = "{}"\nsource = {{ registry = "https://example.invalid" }}\n'
    lock = "version = 1\n" + "".join(entry.format(*pin) for pin in pins.items())
    manifest = '[project]\nname = "x"\nversion = "1"\ndependencies = ["torch"]\n[tool.uv]\n'
    remedies = check({"uv.lock": lock, "pyproject.toml": manifest}, gpu="RTX 5090").json["findings"][0]["remedies"]
    assert "exclude-dependencies" not in str(remedies) and "uv add" in str(remedies)


EXTRAS = f"""[project]
name = "x"
version = "1"
dependencies = ["torch==2.6.0"]
[project.optional-dependencies]
cpu = ["torch==2.6.0"]
gpu = ["torch==2.6.0"]
[tool.uv.sources]
torch = [{{ index = "cpu", extra = "cpu" }}, {{ index = "gpu", extra = "gpu" }}]
[[tool.uv.index]]
name = "cpu"
url = "{INDEX}cpu"
explicit = true
[[tool.uv.index]]
name = "gpu"
url = "{INDEX}cu124"
explicit = true
"""
LOCK = (
    'version = 1\n[[package]]\nname = "torch"\nversion = "2.6.0"\nsource = { registry = "https://example.invalid" }\n'
)


def test_where_the_tool_has_no_command_the_manifest_is_patched_in_every_extra(cli):
    manifest = patched(cli, {"pyproject.toml": EXTRAS, "uv.lock": LOCK})
    assert "2.6.0" not in manifest and Path("uv.lock").read_text() == LOCK
    assert cli("check", "pyproject.toml", *NEW_CARD).status == 0
