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


def lock_with(extra_needs, *releases):
    entry = '[[package]]\nname = "{}"\nversion = "{}"\nsource = {{ registry = "https://example.invalid" }}\n'
    root = '[[package]]\nname = "x"\nversion = "1"\nsource = { editable = "." }\n[package.optional-dependencies]\n'
    extras = "".join(
        f"{extra} = [{', '.join(f'{{ name = {n!r} }}' for n in names)}]\n" for extra, names in extra_needs.items()
    )
    return "version = 1\n" + root + extras + "".join(entry.format(*release.split()) for release in releases)


@pytest.mark.parametrize(
    ("line", "more", "status"),
    [
        ("torch>=2.8", "", 3),
        ("torch>=2.5", "", 0),
        ("torch==2.6.0+cu124", "", 0),
        ("torch>=2.8; sys_platform == 'darwin'", "", 0),
        ("torch>=2.8", '[tool.uv]\noverride-dependencies = ["torch==2.6.0"]', 0),
    ],
)
def test_a_lock_that_its_manifest_has_moved_past_is_not_called_ok(check, line, more, status):
    manifest = f'[project]\nname = "x"\nversion = "1"\n[project.optional-dependencies]\ngpu = ["{line}"]\n{more}'
    result = check({"uv.lock": lock_with({"gpu": ["torch"]}, "torch 2.6.0"), "pyproject.toml": manifest})
    assert result.status == status and ("uv lock" in result.out) == bool(status)


def test_what_only_an_extra_brings_is_asked_for_in_that_extra(check):
    manifest = '[project]\nname = "x"\nversion = "1"\n[project.optional-dependencies]\nlearning = ["agents"]\n'
    files = {"uv.lock": lock_with({"learning": ["torch"]}, "torch 2.6.0"), "pyproject.toml": manifest}
    assert "--optional learning" in check(files, gpu="RTX 5090").json["findings"][0]["remedies"][0]["commands"][0]


def test_numba_does_not_make_the_extra_for_the_cpu_the_one_to_mend(check):
    lock = lock_with({"cpu": ["numba", "torch"], "cuda": ["numba"]}, "numba 0.60.0", "torch 1.10.2+cpu")
    lock = lock.replace("cuda = [", "cuda = [{ name = 'torch', version = '1.10.2+cu113' }, ")
    lock += '[[package]]\nname = "torch"\nversion = "1.10.2+cu113"\n'
    assert check({"uv.lock": lock}, gpu="RTX 5090").faults == [("error", "no-kernel-for-gpu")]


def test_a_locks_advice_passes_over_a_build_whose_follower_crashes_on_the_card(check):
    manifest = '[project]\nname = "x"\nversion = "1"\n[project.optional-dependencies]\ngpu = ["torch", "xformers"]\n'
    lock = lock_with({"gpu": ["torch", "xformers"]}, "torch 2.7.1+cu118", "xformers 0.0.31.post1")
    (remedy,) = check({"uv.lock": lock, "pyproject.toml": manifest}, gpu="RTX 5090").json["findings"][0]["remedies"]
    assert "xformers==0.0.33" in remedy["commands"][0]


def test_a_locks_advice_moves_what_declares_no_tie_to_the_framework(check):
    manifest = '[project]\nname = "x"\nversion = "1"\n[project.optional-dependencies]\ngpu = ["torch", "torchcodec"]\n'
    lock = lock_with({"gpu": ["torch", "torchcodec"]}, "torch 2.10.0", "torchcodec 0.10.0")
    same, earlier = check({"uv.lock": lock, "pyproject.toml": manifest}, gpu="GTX 1080").json["findings"][0]["remedies"]
    assert "torchcodec" not in str(same) and "torchcodec" in earlier["commands"][0]


@pytest.mark.parametrize("name", ["torch", "speller"])
@pytest.mark.parametrize(
    ("tag", "python", "fails"),
    [("cp312-cp312", "3.13", True), ("cp312-cp312", "3.12", False), ("cp39-abi3", "3.13", False)],
)
def test_a_lock_is_judged_on_the_python_that_uv_would_take(check, name, tag, python, fails):
    head = f'name = "{name}"\nversion = "2.7.1"\n'
    wheel = f'wheels = [{{ url = "https://example.invalid/{name}-2.7.1-{tag}-manylinux_2_28_x86_64.whl" }}]\n'
    lock = lock_with({"gpu": ["torch", "speller"]}, "torch 2.7.1", "speller 2.7.1").replace(head, head + wheel)
    result = check({"uv.lock": lock, ".python-version": python})
    assert result.faults == ([("error", "platform-unsupported")] if fails else [])
    assert ("Use Python 3.12" in result.out) == fails


DYNAMIC = """[project]
name = "x"
version = "1"
dynamic = ["dependencies"]
[tool.setuptools.dynamic]
dependencies = {file = ["requirements.txt"]}
"""


def test_uv_is_not_told_to_add_to_a_list_that_the_manifest_reads_from_elsewhere(check):
    lock = lock_with({"gpu": ["torch"]}, "torch 2.4.1").replace("[package.optional-dependencies]\ngpu", "dependencies")
    result = check({"uv.lock": lock, "pyproject.toml": DYNAMIC, "requirements.txt": "torch>=2.3\n"}, gpu="RTX 5090")
    assert "uv add" not in result.out and "reads its dependencies from another file" in result.out


@pytest.mark.parametrize(("cap", "has_commands"), [("<=2.4.0", False), (">=2", True)])
def test_no_commands_are_given_that_a_wheel_from_an_address_rules_out(check, cap, has_commands):
    lock = lock_with({"gpu": ["torch", "dgl"]}, "torch 2.3.1")
    lock += '[[package]]\nname = "dgl"\nversion = "2.4.0"\nsource = { url = "https://example.invalid/dgl.whl" }\n'
    lock += f'[package.metadata]\nrequires-dist = [{{ name = "torch", specifier = "{cap}" }}]\n'
    manifest = '[project]\nname = "x"\nversion = "1"\n[project.optional-dependencies]\ngpu = ["torch", "dgl"]\n'
    result = check({"uv.lock": lock, "pyproject.toml": manifest}, gpu="RTX 5090")
    assert ("uv add" in result.out) == has_commands != ("asks for torch<=2.4.0" in result.out)


def lock_of(**pins):
    entry = '[[package]]\nname = "{}"\nversion = "{}"\nsource = {{ registry = "https://example.invalid" }}\n'
    manifest = f'[project]\nname = "x"\nversion = "1"\ndependencies = ["{next(iter(pins))}"]\n'
    return {
        "uv.lock": "version = 1\n" + "".join(entry.format(*pin) for pin in pins.items()),
        "pyproject.toml": manifest,
    }


def test_a_locked_release_that_only_lacks_its_extra_stays(check):
    finding = check(lock_of(jax="0.5.3", jaxlib="0.5.3"), gpu="RTX 5090").json["findings"][0]
    assert "jax[cuda12]==0.5.3" in finding["remedies"][0]["commands"][0]


def test_advice_names_the_code_that_its_release_would_break(check):
    files = {**lock_of(torch="1.13.1"), "app.py": "from torch._six import inf\n"}
    summary = check(files, path=".", gpu="RTX 5090").json["findings"][0]["remedies"][0]["summary"]
    assert "has no torch._six, which is used at app.py:1" in summary


@pytest.mark.parametrize(("platform", "causes"), [("linux-64", []), ("win-64", ["platform-unsupported"])])
def test_a_lock_that_is_limited_to_other_systems_is_an_error(check, platform, causes):
    head = 'version = 1\nrequires-python = ">=3.12"\nsupported-markers = ["sys_platform == \'linux\'"]\n'
    result = check({"uv.lock": head + '[[package]]\nname = "torch"\nversion = "2.7.1"\n'}, platform=platform)
    assert [cause for severity, cause in result.faults if severity == "error"] == causes
