"""setup.py, setup.cfg and pixi's manifests."""

import pytest
import tomli_w
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.helpers import write
from tests.projects.helpers import NEW_CARD, WINDOWS, builds, errors, hardware, patched

OLD = "torch==1.10.2"
READS_ITS_LIST = 'lines = open("requirements.txt").read().splitlines()\nsetup(install_requires=lines)\n'
WORKSPACE = '[workspace]\nchannels = ["conda-forge"]\nplatforms = ["linux-64"]\n'
CUDA_12 = '[system-requirements]\ncuda = "12.0"\n'


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"setup.py": f'setup(\n    install_requires=[\n        "tqdm",\n        "{OLD}",\n    ],\n)'}, ("setup.py", 4)),
        ({"setup.py": f'base = ("{OLD}",)\nmore = ["six"] + [*base]\nsetuptools.setup(install_requires=more)'}, ("setup.py", 1)),
        ({"setup.py": f'setup(install_requires="""\nsix\n{OLD}\n""", pattern="\\d")'}, ("setup.py", 3)),
        ({"setup.py": f'all = {{"main": ["{OLD}"]}}\nsetup(install_requires=all["main"])'}, ("setup.py", 1)),
        ({"setup.py": READS_ITS_LIST, "requirements.txt": OLD}, ("requirements.txt", 1)),
        ({"setup.py": "setup()", "setup.cfg": f"[options]\ninstall_requires =\n    six\n    {OLD}  # old\nzip_safe = 0"}, ("setup.cfg", 4)),
        ({"pyproject.toml": "[build-system]\n", "setup.py": f'setup(install_requires=["{OLD}"])'}, ("setup.py", 1)),
        ({"install.sh": "pip install -e .[gpu]", "setup.py": f'setup(extras_require={{"gpu": ["{OLD}"]}})'}, ("setup.py", 1)),
    ],
)  # fmt: skip
def test_what_a_setup_file_spells_out_is_judged(check, files, place):
    result = check(files)
    assert errors(result) == ["no-kernel-for-gpu"] and tuple(result.json["findings"][0]["location"].values()) == place


@pytest.mark.parametrize(
    "script",
    [
        "setup(install_requires=work_out())",
        "setup(**options)",
        'pins = ["torch==2.6.0"]\nif old:\n    pins = ["torch==1.10.2"]\nsetup(install_requires=pins)',
        'pins = ["six"]\npins.append("torch" + bound)\nsetup(install_requires=pins)',
        'setup(install_requires=["torch==" + version])',
        'print "Python 2"\nsetup(install_requires=["torch"])',
        "a = [a, a]\nsetup(install_requires=a)",
        "setup(install_requires=" + "[" * 5000,
        "setup(install_requires=" + "[]+" * 50000 + "[])",
        "\n".join(["a0 = []", *(f"a{n + 1} = [a{n}, a{n}, a{n}, a{n}, a{n}]" for n in range(40)), "setup(install_requires=a40)"]),
    ],
    ids=range(10),
)  # fmt: skip
def test_what_a_setup_file_works_out_is_not_checked(check, script):
    assert check({"setup.py": script}, path=".").status == 3


def test_a_setup_file_counts_only_where_no_other_file_names_the_framework(check):
    files = {"setup.py": 'setup(install_requires=["torch>=1.5"])', "requirements.txt": "torch==2.4.1"}
    assert check(files, path=".", gpu="GTX 1080").faults == []
    assert errors(check({**files, "requirements.txt": "pytest"}, path=".", gpu="GTX 1080")) == ["no-kernel-for-gpu"]


def test_a_patch_leaves_a_setup_file_a_program_that_builds(cli):
    script = 'setup(install_requires=["torch==2.6.0", "six"])\n'
    assert patched(cli, {"setup.py": script}, *NEW_CARD) == script.replace("2.6.0", "2.8.0")
    assert patched(cli, {"setup.py": script}, *WINDOWS) == script


def test_a_list_that_a_build_reads_gets_no_index_line(cli):
    assert (
        patched(cli, {"requirements.txt": "torch==2.6.0\n", "setup.py": READS_ITS_LIST}, *NEW_CARD) == "torch==2.8.0\n"
    )


def test_pixi_takes_the_cpu_build_unless_it_is_told_of_cuda(check):
    packages = '[dependencies]\npython = "3.12.*"\npytorch = "2.5.*"\n'
    blind = check({"pixi.toml": WORKSPACE + packages})
    assert errors(blind) == ["cpu-only-build"] and "[system-requirements]" in " ".join(blind.json["notes"])
    assert check({"pixi.toml": WORKSPACE + CUDA_12 + packages}).status == 0
    assert check({"pixi.toml": WORKSPACE + CUDA_12 + packages}, gpu="RTX 5090").faults == [("warning", "ptx-jit-only")]


def test_a_pixi_environment_is_made_of_its_features_and_its_platforms_tables(check):
    text = WORKSPACE + (
        '[dependencies]\npython = "3.12.*"\n[feature.gpu.pypi-dependencies]\ntorch = "==2.4.1"\n'
        '[feature.gpu.target.linux-64.pypi-dependencies]\ntorch = { version = "==2.6.0" }\n'
        '[feature.gpu.target.win-64.pypi-dependencies]\ntorch = "==2.5.1"\n[environments]\ndefault = ["gpu"]\n'
    )
    result = check({"pixi.toml": text}, path=".", gpu="RTX 5090")
    assert builds(result)["torch"] == ("2.6.0", "12.4") and result.json["findings"][0]["location"]["line"] == 9
    assert errors(check({"pixi.toml": text}, platform="win-64")) == ["platform-unsupported"]
    assert errors(check({"Dockerfile": "FROM ubuntu\nCOPY . .\nRUN pixi install"}, gpu="RTX 5090")) == [
        "no-kernel-for-gpu"
    ]


def test_pixis_tables_in_a_pyproject_stand_in_for_its_dependencies(check):
    text = '[project]\nname = "a"\ndependencies = ["torch"]\n' + (WORKSPACE + CUDA_12).replace("[w", "[tool.pixi.w")
    text = text.replace("[system", "[tool.pixi.system") + '[tool.pixi.dependencies]\npytorch-gpu = "2.5.*"\n'
    assert builds(check({"pyproject.toml": text}))["torch"][0].startswith("2.5")


def test_a_patch_keeps_the_operator_that_pixi_demands(cli):
    text = WORKSPACE + '[dependencies]\npython = "3.12.*"\n[pypi-dependencies]\ntorch = "==2.6.0"\n'
    assert patched(cli, {"pixi.toml": text}, *NEW_CARD) == text.replace("2.6.0", "2.8.0")


KEYS = st.sampled_from(
    [
        "workspace",
        "platforms",
        "platform",
        "channels",
        "channel",
        "dependencies",
        "pypi-dependencies",
        "pypi-options",
        "feature",
        "features",
        "gpu",
        "environments",
        "default",
        "target",
        "linux-64",
        "system-requirements",
        "cuda",
        "torch",
        "pytorch",
        "version",
        "path",
        "extras",
        "index-url",
    ]
)
LEAVES = st.sampled_from([1, True, "", "*", "12", "linux-64", "gpu", "==2.6.0", "."])


@settings(max_examples=150, suppress_health_check=list(HealthCheck), deadline=None, derandomize=True)
@given(st.dictionaries(KEYS, st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))))
def test_a_pixi_manifest_of_any_shape_gets_an_answer(cli, data):
    write(".", {"pixi.toml": tomli_w.dumps(data)})
    result = cli("check", "pixi.toml", *hardware())
    assert result.status in (0, 1, 2, 3) and "internal error" not in result.err


def test_an_image_that_installs_its_own_project_from_git_gets_its_dependencies(check):
    steps = "FROM python:3.9\nRUN pip install git+https://example.invalid/a/Lab.git{}"
    files = {"lab/setup.py": f'setup(install_requires=["{OLD}"])', "lab/.git/HEAD": ""}
    assert errors(check({"lab/Dockerfile": steps.format(""), **files})) == ["no-kernel-for-gpu"]
    assert errors(check({"lab/Dockerfile": steps.format("@v1"), **files})) == []


def test_where_no_file_can_name_an_index_the_build_is_installed_first(cli):
    write(".", {"requirements.txt": "torch>=2.1\n", "setup.py": READS_ITS_LIST, "pyproject.toml": "[tool.black]\n"})
    (step,) = cli("fix", ".", *WINDOWS, "--format", "json").json["steps"]
    assert step["commands"][0].startswith("pip install") and "--extra-index-url" in step["commands"][0]


def test_an_image_that_installs_the_projects_published_release_is_not_passed(check):
    steps = 'FROM nvidia/cuda:12.4.1-base-ubuntu22.04\nRUN pip install "My_Lab[gpu]"'
    assert check({"Dockerfile": steps, "pyproject.toml": '[project]\nname = "my-lab"\n'}).status == 3


def test_a_locks_gpu_package_that_the_matrix_cannot_judge_is_listed(check):
    entry = '[[package]]\nname = "{}"\nversion = "{}"\nsource = {{ registry = "https://example.invalid" }}\n'
    result = check({"uv.lock": "version = 1\n" + entry.format("torch", "2.8.0") + entry.format("kernels", "0.11.7")})
    assert result.status == 0 and "kernels" in result.json["not_checked"][0]["what"]


def test_an_image_does_not_speak_for_those_who_install_by_setup_py(check):
    files = {
        "setup.py": "from setuptools import setup\nsetup(name='x', install_requires=['torch>=2.5.1'])\n",
        "demo.Dockerfile": "FROM pytorch/pytorch:2.5.1-cuda12.1-cudnn9-runtime\n",
    }
    assert ("error", "driver-too-old") in check(files, path=".", gpu="A100", driver="535").faults


def test_an_extra_says_which_of_its_gpu_packages_were_not_judged(check):
    manifest = (
        '[project]\nname = "a"\ndependencies = ["torch==2.7.1"]\noptional-dependencies.cuda = ["ops_cu12>=0.5"]\n'
    )
    assert check({"pyproject.toml": manifest}).json["setups"][1]["summary"].endswith("not checked: ops-cu12")


@pytest.mark.parametrize(("more", "severity"), [("", "error"), ("separator", "warning")])
def test_what_the_projects_published_release_may_bring_is_not_certain_to_lack(check, more, severity):
    image = f"FROM nvidia/cuda:12.3.1-devel-ubuntu22.04\nRUN pip install onnxruntime-gpu==1.23.2 {more}\n"
    result = check({"Dockerfile": image, "pyproject.toml": '[project]\nname = "separator"\n'})
    assert result.faults == [(severity, "library-missing")]


def test_the_extra_for_the_gpu_is_patched_and_not_the_one_for_the_cpu(cli):
    extras = '[project.optional-dependencies]\ncpu = ["tensorflow==2.17.1"]\ngpu = ["tensorflow>=2.16"]\n'
    text = patched(cli, {"pyproject.toml": f'[project]\nname = "splice"\n{extras}'}, *hardware())
    assert 'cpu = ["tensorflow==2.17.1"]' in text and 'gpu = ["tensorflow[and-cuda]' in text
