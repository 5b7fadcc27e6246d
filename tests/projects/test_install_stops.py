"""Lines at which an install is known to stop, whatever the card."""

from pathlib import Path

import pytest

from tests.helpers import write
from tests.projects.helpers import INDEX, WINDOWS, hardware, patched

IMAGE = "FROM nvidia/cuda:12.1.1-runtime-ubuntu22.04\nRUN apt-get install python3-pip && pip install uv\n"
TORCH = "torch==2.4.1"


def stops(result):
    return [each["summary"] for each in result.json["findings"] if "the install of" in (each.get("subject") or "")]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"Dockerfile": f"{IMAGE}RUN uv pip install {TORCH}"}, "no virtual environment"),
        ({"Dockerfile": f"{IMAGE}RUN pip install {TORCH} PyYAML==5.4.1"}, "Cython 3"),
        ({"requirements.txt": f"{TORCH}\nsklearn"}, "placeholder"),
        ({"requirements.txt": f"{TORCH}\nav==8.0.3"}, "av==8.0.3 does not install"),
        ({"requirements.txt": f"{TORCH}\ncupy>=5"}, "cupy only as source"),
        ({"requirements.txt": "tensorflow-gpu==2.3.0rc0"}, "pre-release"),
        ({"requirements.txt": f"{TORCH}\njax==0.4.8\njaxlib==0.4.7"}, "no longer has jaxlib 0.4.7"),
        ({"requirements.txt": f"-i {INDEX}cu121\n{TORCH}\nnumpy\ntimm"}, "does not have timm"),
        ({"Dockerfile": f"{IMAGE}RUN pip install {TORCH} timm --index-url {INDEX}cu121"}, "does not have timm"),
    ],
)
def test_it_is_warned_of(check, files, said):
    (summary,) = stops(check(files))
    assert said in summary


@pytest.mark.parametrize(
    "files",
    [
        {"Dockerfile": f"{IMAGE}RUN uv pip install --system {TORCH}"},
        {"requirements.txt": f"-i {INDEX}cu121\n{TORCH}\nxformers\nnumpy"},
        {"requirements.txt": f"-i {INDEX}cu121\n--extra-index-url https://example.invalid/simple\n{TORCH}\ntimm"},
        {"Dockerfile": f"{IMAGE}RUN pip install timm && pip install {TORCH} timm --index-url {INDEX}cu121"},
        {"Dockerfile": f"{IMAGE}RUN uv venv && uv pip install {TORCH}"},
        {"Dockerfile": f"{IMAGE}ENV UV_SYSTEM_PYTHON=1\nRUN uv pip install {TORCH}"},
        {"Dockerfile": f"FROM ours/private\nRUN uv pip install {TORCH}"},
        {
            "Dockerfile": f"{IMAGE}ENV SKLEARN_ALLOW_DEPRECATED_SKLEARN_PACKAGE_INSTALL=True\nRUN pip install {TORCH} sklearn"
        },
        {"install.sh": f"uv pip install {TORCH}"},
        {"requirements.txt": f"{TORCH}\nPyYAML==5.4.1\nsklearn==0.0", ".python-version": "3.9"},
        {"requirements.txt": f"-f https://example.invalid/wheels.html\n{TORCH}\njax==0.4.8\njaxlib==0.4.7"},
    ],
)
def test_what_may_well_install_is_not(check, files):
    assert not stops(check(files))


@pytest.mark.parametrize(("line", "after"), [("sklearn", "sklearn==0.0"), ("librosa==0.9.1", "setuptools<81")])
def test_a_pin_that_cures_it_is_patched_in(cli, line, after):
    write(".", {"requirements.txt": f"torch==2.16.0\n{line}\n"})
    assert f"+{after}" in cli("fix", "requirements.txt", *hardware()).out


def test_pip_stops_at_condas_equals_sign(check):
    (finding,) = check({"requirements.txt": "torch==2.8.0\nml_collections=0.1.0\n"}).json["findings"]
    assert finding["location"]["line"] == 2 and finding["remedies"][0]["summary"] == "Write ml_collections==0.1.0"


def test_an_extra_whose_build_is_only_on_a_page_needs_that_page(check):
    line = "jax[cuda12_pip]==0.4.26\n"
    assert len(stops(check({"requirements.txt": line}))) == 1
    assert not stops(check({"requirements.txt": f"-f https://example.invalid/jax_cuda_releases.html\n{line}"}))
    assert not stops(check({"requirements.txt": "jax[cuda12]==0.4.26\n"}))


def test_conda_leaves_out_all_pip_blocks_but_the_last(check):
    file = f"dependencies:\n- python=3.11\n- pip:\n  - {TORCH}\n- pip:\n  - einops\n"
    (summary,) = stops(check({"environment.yml": file}))
    assert summary.endswith(f"leaves out {TORCH}")
    assert not stops(check({"environment.yml": f"{file}  - {TORCH}\n"}))
    assert not stops(check({"install.sh": "micromamba create -f environment.yml", "environment.yml": file}))


def test_another_frameworks_index_does_not_bring_back_a_withdrawn_release(check):
    lines = "--extra-index-url https://download.pytorch.org/whl/cu128\njax==0.4.8\njaxlib==0.4.7\n"
    assert ("warning", "build-setup") in check({"requirements.txt": lines}).faults


def test_a_way_whose_install_may_stop_is_not_predicted_to_run(cli):
    write(".", {"requirements.txt": "torch==2.0.1\n", "requirements-new.txt": "torch==2.8.0\nnumpy=2.2\n"})
    assert "is predicted to run" not in cli("check", ".", *hardware("RTX 5090")).out.splitlines()[0]


@pytest.mark.parametrize(("python", "stops"), [("3.10", True), ("3.11", False)])
def test_pip_stops_at_a_project_that_refuses_the_images_python(check, python, stops):
    manifest = '[project]\nname = "x"\nrequires-python = ">=3.11"\ndependencies = ["torch==2.8.0"]\n'
    result = check({"Dockerfile": f"FROM python:{python}\nCOPY . .\nRUN pip install .\n", "pyproject.toml": manifest})
    assert (("warning", "build-setup") in result.faults) == stops


def test_a_release_that_left_the_index_gets_the_nearest_that_is_there(check, cli):
    assert not stops(check({"requirements.txt": "torch==2.5.1\nonnxruntime==1.20.1\n"}))
    assert len(stops(check({"requirements.txt": "torch==2.5.1\nonnxruntime-gpu==1.20.1\n"}))) == 1
    assert "+onnxruntime-gpu==1.20.2" in cli("fix", "requirements.txt", *hardware()).out


def test_an_unknown_image_in_a_subfolder_does_not_hide_a_stop(check):
    files = {"requirements.txt": "torch==2.3.1\nopenai-whisper==20231117\n", "serving/Dockerfile": "FROM lab/cuda:1\n"}
    result = check(files, path=".")
    assert result.json["verdict"] == "warning" and result.faults == [("warning", "build-setup")]
    assert "on Python 3.12, which is assumed" in stops(result)[0]


def test_an_open_jax_on_a_python_from_before_its_wheels_is_not_taken_for_the_newest(check):
    result = check({"requirements.txt": "jax>=0.2.12\njaxlib>=0.1.65\n", ".python-version": "3.7"})
    assert stops(result) == ["The default index no longer has any jaxlib for Python 3.7"] and "0.12" not in result.out


def test_it_leads_in_the_list_of_ways(check):
    (setup,) = check({"requirements.txt": "tensorflow-gpu==2.3.0rc0"}).json["setups"]
    assert "pre-release" in setup["summary"]


def test_an_index_that_lacks_a_line_becomes_an_extra_one_and_the_build_stays(cli):
    text = patched(cli, {"requirements.txt": f"--index-url {INDEX}cu121\ntorch\ntimm\n"}, *WINDOWS)
    assert text == f"--extra-index-url {INDEX}cu121\ntorch==2.5.1\ntimm\n"


def test_files_that_stop_alike_are_all_patched_and_the_headline_says_so(cli):
    files = {"requirements.txt": "tensorflow==2.3.0rc0\n", "requirements-gpu.txt": "tensorflow-gpu==2.3.0rc0\n"}
    write(".", files)
    assert cli("check", ".", *hardware("GTX 1080")).out.startswith("WARNING: The install may stop")
    patched(cli, files, *hardware("GTX 1080"))
    assert not any("rc0" in Path(name).read_text() for name in files)
