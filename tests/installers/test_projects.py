"""Fixes in uv, Poetry and pixi projects, with the real tools, on small packages served from here."""

import functools
import http.server
import io
import json
import os
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest

from envdoctor.api import Target
from envdoctor.installers import display_commands, obstacle
from envdoctor.model.findings import Change
from tests.helpers import MATRIX, RTX4090, linux_only, wheel, write

pytestmark = linux_only
PYTHON = "{}.{}".format(*sys.version_info)
HEAD = f'[project]\nname = "lab"\nversion = "1"\nrequires-python = "=={PYTHON}.*"\n'
SHOW_CUDA = ["python", "-c", "import torch.version as v; print(v.cuda)"]


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """The address of three indexes: `main`, and a makers' `cpu` and `cu126` that also hold an old `other`."""
    root = tmp_path_factory.mktemp("index")
    torches = (("main", "2.12.0", None), ("main", "2.12.1", "13.0"), ("main", "2.13.0", "13.0"), ("cpu", "2.13.0+cpu", None), ("cu126", "2.13.0+cu126", "12.6"))  # fmt: skip
    for name, version, cuda in torches:
        files = {"torch/__init__.py": "", "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n"}
        wheel(root / name / "torch", "torch", version, files)
        wheel(root / name / "other", "other", "2.0" if name == "main" else "1.0", {"other.py": ""})
    for name in ("onnxruntime", "onnxruntime_gpu"):
        wheel(root / "main" / name.replace("_", "-"), name, "1.23.0", {"onnxruntime/__init__.py": f"print({name!r})"})
    wheel(root / "main/speech", "speech", "1.0", {"speech.py": ""}, requires=["onnxruntime"])
    wheel(root / "main/numpy", "numpy", "1.0", {"numpy.py": ""})
    wheel(root / "main/numpy", "numpy", "2.0", {"numpy.py": ""}, python=f"=={PYTHON}.*")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(QuietHandler, directory=root))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


@pytest.fixture
def project(tmp_path, monkeypatch, driver, index):
    folder = tmp_path / "my projéct"
    folder.mkdir()
    monkeypatch.chdir(folder)
    # A venv whose Python came first on PATH would count as the active one.
    monkeypatch.setenv(
        "PATH", f"{Path(sys._base_executable).parent}:{os.environ['PATH']}:{Path(sys.executable).parent}"
    )
    settings = {"PIP_INDEX_URL": f"{index}/main", "PIP_CONFIG_FILE": os.devnull, "UV_NO_CACHE": "1"}
    for name, value in {**settings, "POETRY_VIRTUALENVS_IN_PROJECT": "1", "POETRY_KEYRING_ENABLED": "0"}.items():
        monkeypatch.setenv(name, value)
    for name in ("PIP_FIND_LINKS", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    driver(RTX4090)
    return folder


@pytest.fixture
def uv(project, index):
    def make(text):
        write(".", {"pyproject.toml": f'{HEAD}{text}\n[[tool.uv.index]]\nurl = "{index}/main"\ndefault = true\n'})
        run("uv", "sync", "--python", sys.executable)

    if not (Path(sys.executable).parent / "uv").exists():
        pytest.skip("needs uv beside this Python")
    return make


@pytest.fixture
def tools(lab, project, monkeypatch):
    for name in ("pixi", "poetry"):
        write("../bin", {name: f'#!/bin/sh\nexec "{lab("projects")}/bin/{name}" "$@"\n'})
    monkeypatch.setenv("PATH", f"{project.parent}/bin:{os.environ['PATH']}")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def facts():
    return Target().observe(MATRIX, ())


def paste(change):
    run("bash", "-ec", "\n".join(display_commands(change, facts())))


def texts(*names):
    return [Path(name).read_text() for name in names]


def from_makers_index(index):
    return Change("pip", ("torch==2.13.0+cu126",), index=f"{index}/cu126")


def test_a_uv_fix_survives_uv_run_and_is_undone(uv, cli, index):
    uv(f'''dependencies = [
  "torch>=2.13",  # for the model
  "other>=2",
]
[tool.uv.sources]
torch = {{ index = "cpu" }}
[[tool.uv.index]]
name = "cpu"
url = "{index}/cpu"
explicit = true''')
    before = texts("pyproject.toml", "uv.lock")
    assert cli("fix", "--apply", "--yes", "--format", "json").json["fixed"]
    assert run("uv", "run", "--exact", *SHOW_CUDA) == "13.0"
    assert "# for the model" in Path("pyproject.toml").read_text() and "Nothing to do" in cli("fix").out
    assert cli("undo", "--yes").status == 0 and texts("pyproject.toml", "uv.lock") == before
    assert run("uv", "run", *SHOW_CUDA) == "None"


@pytest.mark.parametrize("place", ["[dependency-groups]\ndev = [\"torch<2.13; os_name == 'posix'\"]", ""])
def test_uv_takes_only_torch_from_its_makers_index(uv, index, place):
    uv('dependencies = ["other>=2"]\n' + place)
    paste(from_makers_index(index))
    assert run("uv", "run", "--exact", *SHOW_CUDA) == "12.6"
    assert Path("pyproject.toml").read_text().count("torch=") == 1
    paste(Change("pip", ("torch==2.13.0",)))  # and back, over what the first fix wrote
    assert run("uv", "run", "--exact", *SHOW_CUDA) == "13.0"


def test_uv_does_not_bring_back_a_twin_that_another_package_asks_for(uv):
    uv('dependencies = ["speech", "onnxruntime-gpu"]')
    paste(Change("pip", remove=("onnxruntime",), reinstall=("onnxruntime-gpu==1.23.0",)))
    assert run("uv", "run", "--exact", "python", "-c", "import onnxruntime") == "onnxruntime_gpu"
    assert "onnxruntime==" not in run("uv", "pip", "freeze")


@pytest.mark.parametrize("extra", ["", '[project.optional-dependencies]\ngpu = ["onnxruntime-gpu"]'])
def test_no_install_is_left_without_a_flavour_that_the_main_list_had(uv, extra):
    uv(f'dependencies = ["onnxruntime>=1.20"]\n{extra}')
    paste(Change("pip", ("onnxruntime-gpu==1.23.0",), remove=("onnxruntime",)))
    assert run("uv", "run", "--exact", "python", "-c", "import onnxruntime") == "onnxruntime_gpu"
    assert "onnxruntime==1.23.0 ; sys_platform != 'linux'" in run("uv", "export", "--no-hashes")


def test_sources_that_depend_on_the_system_are_left_to_the_user(uv, cli, index):
    uv(f'''dependencies = ["torch"]
[tool.uv.sources]
torch = [{{ index = "cpu", marker = "sys_platform == 'linux'" }}, {{ index = "gpu", marker = "sys_platform == 'win32'" }}]
[[tool.uv.index]]
name = "cpu"
url = "{index}/cpu"
explicit = true
[[tool.uv.index]]
name = "gpu"
url = "{index}/cu126"
explicit = true''')
    (step,) = cli("fix", "--format", "json").json["steps"]
    assert step["safety"] == "manual" and "several sources for torch" in step["summary"]


def test_inline_sources_cannot_be_added_to(uv, index):
    uv('dependencies = ["torch"]\n[tool.uv]\nsources = {}')
    assert "inline" in obstacle(from_makers_index(index), facts().environment)


def test_a_manifest_that_cannot_be_read_is_named(uv, cli):
    uv('dependencies = ["torch"]')
    Path("pyproject.toml").write_text("```toml")
    assert "pyproject.toml" in cli("check", "--format", "json").json["not_checked"][-1]["why"]


POETRY_FORMS = {
    "standard": HEAD + 'dependencies = [\n  # for the model\n  "torch==2.12.0",\n  "other>=2",\n]\n[tool.poetry]\npackage-mode = false\n',
    "own": f'[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "~{PYTHON}"\nother = "^2"\n'
    '[tool.poetry.group.ml.dependencies]\n# for the model\ntorch = "2.12.0"\n',
}  # fmt: skip


@pytest.mark.parametrize("form", POETRY_FORMS)
def test_a_poetry_fix_survives_poetry_sync(tools, cli, index, form):
    write(
        ".", {"pyproject.toml": POETRY_FORMS[form] + f'[[tool.poetry.source]]\nname = "main"\nurl = "{index}/main"\n'}
    )
    run(sys.executable, "-m", "venv", ".venv")
    run("poetry", "install")
    before = texts("pyproject.toml", "poetry.lock")
    assert cli("fix", "--apply", "--yes", "--format", "json").json["fixed"]
    run("poetry", "sync")
    assert run("poetry", "run", *SHOW_CUDA) == "13.0" and "# for the model" in Path("pyproject.toml").read_text()
    assert cli("undo", "--yes").status == 0 and texts("pyproject.toml", "poetry.lock") == before
    paste(from_makers_index(index))
    run("poetry", "sync")
    assert run("poetry", "run", *SHOW_CUDA) == "12.6"


@pytest.mark.parametrize("tool", ["uv", "standard", "own"])
def test_a_pin_is_kept_to_its_pythons_where_the_project_admits_more(request, project, index, tool):
    forms = {"uv": HEAD + 'dependencies = ["torch", "numpy==1.0"]\n'}
    forms |= {name: text.replace('other>=2', 'numpy==1.0').replace('other = "^2"', 'numpy = "1.0"') for name, text in POETRY_FORMS.items()}  # fmt: skip
    manifest = forms[tool].replace(f"=={PYTHON}.*", ">=3.9").replace(f"~{PYTHON}", "^3.9")
    request.getfixturevalue("uv" if tool == "uv" else "tools")
    source = "[[tool.uv.index]]\ndefault = true" if tool == "uv" else '[[tool.poetry.source]]\nname = "main"'
    write(".", {"pyproject.toml": f'{manifest}{source}\nurl = "{index}/main"\n'})
    run(sys.executable, "-m", "venv", ".venv")
    run(*(["uv", "sync", "--python", ".venv/bin/python"] if tool == "uv" else ["poetry", "install"]))
    paste(Change("pip", ("numpy==2.0",), pythons=PYTHON))
    assert "1.0" not in Path("pyproject.toml").read_text().replace("127.0.0.1", "").replace("2.12.0", "")
    assert 'name = "numpy"\nversion = "2.0"' in next(Path().glob("*.lock")).read_text()


def relock(cli, name):
    """Runs the commands that `fix` gives for a lock file, and judges that file again."""
    machine = ("--gpu", "RTX 4090", "--driver", "580", "--platform", "linux-64", "--format", "json")
    assert cli("check", name, *machine).faults == [("error", "cpu-only-build")]
    (step,) = cli("fix", name, *machine, "--shell", "bash").json["steps"]
    run("bash", "-c", "\n".join(step["commands"]))
    return cli("check", name, *machine)


def test_uvs_own_commands_mend_its_lock_and_install_nothing(uv, cli, index):
    source = f'[tool.uv.sources]\ntorch = {{ index = "cpu" }}\n[[tool.uv.index]]\nname = "cpu"\nurl = "{index}/cpu"'
    uv(f'dependencies = ["torch>=2.13"]\n{source}\nexplicit = true')
    assert relock(cli, "uv.lock").faults == [] and run(".venv/bin/python", *SHOW_CUDA[1:]) == "None"
    assert run("uv", "run", "--locked", *SHOW_CUDA) == "13.0"


def test_poetrys_own_commands_mend_its_lock(tools, cli, index):
    sources = f'[[tool.poetry.source]]\nname = "main"\nurl = "{index}/main"\n'
    sources += f'[[tool.poetry.source]]\nname = "cpu"\nurl = "{index}/cpu"\npriority = "explicit"\n'
    wanted = f'python = "~{PYTHON}"\ntorch = {{ version = "^2.13", source = "cpu" }}\n'
    write(
        ".", {"pyproject.toml": f"[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\n{wanted}{sources}"}
    )
    run("poetry", "lock")
    assert relock(cli, "poetry.lock").faults == []
    run("poetry", "install")
    assert run("poetry", "run", *SHOW_CUDA) == "13.0"


def pixi_project(text, channels=(), platforms=("linux-64",)):
    head = (
        f"[workspace]\nchannels = {[*channels, 'conda-forge']}\nplatforms = {list(platforms)}\nconda-pypi-map = {{}}\n"
    )
    write(".", {"pixi.toml": f'{head}[dependencies]\npython = "3.11.*"\n{text}'})
    run("pixi", "install")


def test_a_pixi_fix_of_a_wheel_survives_pixi_run(tools, cli, index):
    pixi_project(
        f'[pypi-options]\nindex-url = "{index}/main"\n[pypi-dependencies]\n# for the model\ntorch = "==2.12.0"\n'
    )
    before = texts("pixi.toml", "pixi.lock")
    assert cli("fix", "--apply", "--yes", "--format", "json").json["fixed"]
    assert run("pixi", "run", *SHOW_CUDA) == "13.0" and "# for the model" in Path("pixi.toml").read_text()
    assert cli("undo", "--yes").status == 0 and texts("pixi.toml", "pixi.lock") == before
    assert run("pixi", "run", *SHOW_CUDA) == "None"
    paste(from_makers_index(index))
    assert run("pixi", "run", *SHOW_CUDA) == "12.6"


def conda_channel(folder, builds):
    """Packages that hold only a torch's version file. Like conda-forge's, a CUDA build needs the virtual `__cuda`."""
    listed = {"linux-64": {}, "osx-arm64": {}, "noarch": {}}
    for platform, build, cuda in builds:
        record = {"name": "pytorch", "version": "2.10.0", "build": build, "build_number": 0, "subdir": platform}
        record["depends"] = ["__cuda", f"cuda-version {cuda}.*"] if cuda else []
        site = "lib/python3.11/site-packages/torch"
        files = {f"{site}/__init__.py": "", f"{site}/version.py": f"__version__ = '2.10.0'\ncuda = {cuda!r}\n"}
        files[f"{site}-2.10.0.dist-info/METADATA"] = "Metadata-Version: 2.1\nName: torch\nVersion: 2.10.0\n"
        files[f"{site}-2.10.0.dist-info/INSTALLER"] = "conda"
        files |= {"info/files": "\n".join(files), "info/index.json": json.dumps(record)}
        name = f"pytorch-2.10.0-{build}.tar.bz2"
        (folder / platform).mkdir(parents=True, exist_ok=True)
        with tarfile.open(folder / platform / name, "w:bz2") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(path)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        listed[platform][name] = record
    write(folder, {f"{platform}/repodata.json": json.dumps({"packages": each}) for platform, each in listed.items()})
    return folder.as_uri()


def test_a_fresh_pixi_project_gets_a_cuda_build_and_its_other_platform_keeps_solving(tools, cli, tmp_path, monkeypatch):
    builds = [("linux-64", "cpu_0", None), ("osx-arm64", "cpu_0", None)]
    builds += [("linux-64", "cuda129_0", "12.9"), ("linux-64", "cuda130_0", "13.0")]
    monkeypatch.setenv("CONDA_OVERRIDE_CUDA", "13.0")
    pixi_project('pytorch = "*"\n', [conda_channel(tmp_path / "channel", builds)], ("linux-64", "osx-arm64"))
    assert run("pixi", "run", *SHOW_CUDA) == "None"
    assert cli("fix", "--apply", "--yes", "--format", "json").json["fixed"]
    assert run("pixi", "run", "--locked", *SHOW_CUDA) in ("12.9", "13.0")
