"""Projects that name their framework only in a README."""

from pathlib import Path

import pytest

from tests.helpers import write
from tests.projects.helpers import INDEX, NEW_CARD, builds, errors, hardware, patched

README = f"""# A model

```bash
conda create -n model python=3.10
# on a Mac or with no card
pip install torch==2.3.0 --index-url {INDEX}cpu
# for CUDA 12.1
$ pip install torch==2.3.0 torchvision==0.18.0 \\
    --index-url {INDEX}cu121
pip install -r requirements.txt
```
"""
FILES = {"README.md": README, "requirements.txt": "accelerate\nnumpy==1.26.4\n"}


def test_its_command_is_judged_with_the_projects_own(check):
    result = check(FILES, path=".", driver="535")
    assert not result.faults and builds(result)["torch"] == ("2.3.0+cu121", "12.1")
    result = check(FILES, path=".", gpu="RTX 5090")
    assert errors(result) == ["no-kernel-for-gpu"]
    assert result.json["findings"][0]["location"] == {"file": "README.md", "line": 8}


def test_the_command_is_patched_and_the_prose_stays(cli):
    after = README.replace("torch==2.3.0 torchvision==0.18.0", "torch==2.7.1 torchvision==0.22.1")
    assert patched(cli, FILES) == after.replace("cu121", "cu128")
    assert Path("requirements.txt").read_text() == FILES["requirements.txt"]


def test_one_of_its_commands_that_works_is_enough(check):
    files = FILES | {"README.md": f"{README}\nOn RTX 50: `pip install torch==2.8.0`.\n"}
    result = check(files, path=".", gpu="RTX 5090")
    assert not errors(result) and "README.md, line 13" in result.json["findings"][0]["remedies"][0]["summary"]


def test_it_does_not_count_where_another_file_replaces_its_framework(check):
    assert not check(
        FILES | {"requirements.txt": "torch==2.8.0\ntorchvision==0.23.0\n"}, path=".", gpu="RTX 5090"
    ).faults


@pytest.mark.parametrize(
    ("line", "commands", "platform"),
    [
        ("jax", ["-r requirements.txt", '--upgrade "jax[cuda12]"'], "linux-64"),
        ("torch", [f"torch==2.8.0 --index-url {INDEX}cu128", "-r requirements.txt"], "win-64"),
    ],
)
def test_its_command_may_bring_the_gpu_build_that_the_file_lacks(check, line, commands, platform):
    files = {"requirements.txt": f"{line}\n"}
    assert errors(check(files, path=".", platform=platform)) == ["cpu-only-build"]
    files["README.md"] = "".join(f"    pip install {command}\n" for command in commands)
    result = check(files, path=".", platform=platform)
    assert not errors(result) and "Use README.md, line" in result.json["findings"][0]["remedies"][0]["summary"]


def test_its_old_build_would_stay_under_an_open_line(check):
    result = check(FILES | {"requirements.txt": "torch\n"}, path=".", gpu="RTX 5090")
    (finding,) = (each for each in result.json["findings"] if each["severity"] != "info")
    assert (finding["cause"], finding["severity"]) == ("no-kernel-for-gpu", "warning")
    assert finding["location"] == {"file": "README.md", "line": 8}


@pytest.mark.parametrize("text", ["Needs torch 1.4.", "pip install torch==${VERSION}", "pip install onnxruntime"])
def test_one_with_no_such_command_is_no_project_file(cli, text):
    write(".", {"README.md": text})
    folder, named = cli("check", ".", *NEW_CARD), cli("check", "README.md", *hardware())
    assert (folder.status, named.status) == (2, 2)
    assert "holds no requirements" in folder.err and "holds no command" in named.err


@pytest.mark.parametrize("command", ["conda create --name nerf python=3.9", "uv venv --seed --python 3.9"])
def test_its_python_is_preferred_for_the_files_beside_it_and_gives_way_to_their_pins(check, command):
    files = {"requirements.txt": "jax[cuda12]\n", "README.md": f"    {command}\n"}
    assert builds(check(files))["jax"][0] == "0.4.30"
    assert not errors(check(files | {"requirements.txt": "jax[cuda12]==0.6.2\n"}))


def test_its_command_goes_into_the_environment_that_it_creates_from_a_file(cli):
    readme = "```\nconda env create -f env/gpu.yml\nconda activate model\npip install torch==1.6.0\n```\n"
    files = {"env/gpu.yml": "channels: [conda-forge]\ndependencies:\n- python=3.6.12\n", "README.md": readme}
    assert "- python=3.9\n" in patched(cli, files)
    assert "torch==2.7.1+cu128" in Path("README.md").read_text()


def test_the_project_and_its_requirements_are_both_installed_first(check):
    readme = "".join(f"    pip install {each}\n" for each in ("-e .", "-r requirements.txt", '"jax[cuda12]==0.6.2"'))
    files = {"README.md": readme, "requirements.txt": "jax==0.6.2\n", "setup.py": "setup(name='lab')\n"}
    assert not errors(check(files, path="."))


def test_a_command_whose_build_predates_the_card_is_not_said_to_suit_it(check):
    command = '"jax[cuda11_pip]==0.4.20" "nvidia-cudnn-cu11==8.9.*" -f https://example.invalid/jax_cuda_releases.html'
    files = {"requirements.txt": "jax==0.4.20", "README.md": f"pip install -r requirements.txt\npip install {command}"}
    assert "which suits this machine" in check(files, path=".", gpu="RTX 3090").out
    result = check(files, path=".", gpu="RTX 5090")
    assert ("warning", "known-bug") in result.faults and "which suits this machine" not in result.out


def test_a_python_that_the_patch_outgrows_is_pointed_out(cli):
    write(".", {"requirements.txt": "jax[cuda12]==0.4.30\n", "README.md": "    conda create -n rl python=3.9\n"})
    assert "need another. Make it 3.10." in " ".join(cli("fix", ".", *NEW_CARD).out.split())


FOR_UV = {
    "pyproject.toml": f"""[project]
name = "lab"
version = "1"
dependencies = ["torch==2.6.0"]
[tool.uv.sources]
torch = {{ index = "gpu" }}
[[tool.uv.index]]
name = "gpu"
url = "{INDEX}cu126"
explicit = true
""",
    "README.md": "    pip install -e .\n",
}


def test_its_pip_command_gets_the_cpu_build_on_windows_where_only_uv_knows_the_index(check):
    assert not check(FOR_UV, path=".").faults
    assert ("warning", "cpu-only-build") in check(FOR_UV, path=".", platform="win-64").faults


def test_a_patch_for_pip_takes_uvs_index_along(cli):
    image = "FROM python:3.11\nCOPY . .\nRUN pip install .\n"
    write(".", FOR_UV | {"Dockerfile": image})
    cli("fix", "Dockerfile", *NEW_CARD, "--apply", "--yes")
    assert f'url = "{INDEX}cu128"' in Path("pyproject.toml").read_text()


def test_what_a_readme_uninstalls_first_is_gone(check):
    commands = "pip install -r requirements.txt\npip uninstall torch torchaudio -y\npip install torch==2.5.1\n"
    files = {"README.md": commands, "requirements.txt": "torch==2.7.1\ntorchaudio==2.7.1\n"}
    assert check(files, path=".").faults == []


def test_a_side_projects_framework_does_not_hide_the_one_that_the_readme_installs(check):
    files = {"README.md": 'pip install "jax[cuda12]==0.6.2"\n', "robot/models/requirements.txt": "torch==1.10.0\n"}
    result = check(files, path=".")
    assert result.status == 0 and result.faults == [("warning", "no-kernel-for-gpu")]
    assert check(files, path=".", platform="win-64").status == 1
    assert check({"README.md": 'pip install "jax[cuda11_cudnn82]==0.4.3"\n'}, path=".").status == 3


def test_the_readmes_way_to_the_gpu_decides_though_it_has_faults_of_its_own(check):
    commands = (
        'pip install -r requirements.txt\npip install -U "jax[cuda11_pip]==0.4.13" -f https://example.invalid/j.html'
    )
    files = {"requirements.txt": "jax==0.4.13\n", "README.md": f"```\n{commands}\n```\n"}
    faults = check(files, path=".", gpu="RTX 5090").faults
    assert ("error", "cudnn-mismatch") in faults and ("error", "cpu-only-build") not in faults


def test_the_readme_decides_on_a_framework_that_the_file_only_brings_along(check):
    readme = "```\npip install torch==2.0.1\npip install -r requirements.txt\n```\n"
    files = {"requirements.txt": "accelerate\ntensorflow[and-cuda]==2.22.1\n", "README.md": readme}
    assert "no-kernel-for-gpu" in errors(check(files, path=".", gpu="RTX 5090"))


def test_an_install_program_is_named_as_not_checked(check):
    result = check({"requirements.txt": "torch==2.8.0\n", "install.py": "import installer"}, path=".")
    assert result.status == 0 and [gap["what"] for gap in result.json["not_checked"]] == ["install.py"]


def test_a_clash_that_only_the_readmes_command_brings_is_warned_of(check):
    readme = "```\npip install torch==2.4.1\npip install -r requirements.txt\n```\n"
    result = check({"requirements.txt": "torch>=2.3\ntransformers>=4.44\n", "README.md": readme}, path=".")
    assert result.faults == [("warning", "package-mismatch")] and "In README.md" in result.out


@pytest.mark.parametrize("own", ["-e .[algs]", '".[algs]"'])
@pytest.mark.parametrize(("card", "status"), [("RTX 5090", 0), ("GTX 1080", 1)])
def test_a_readme_that_installs_the_project_with_an_extra_is_a_way_to_the_gpu(check, own, card, status):
    manifest = '[project]\nname = "a"\nversion = "1"\ndependencies = ["jax"]\noptional-dependencies.algs = ["tqdm"]\n'
    readme = f'```\npip install "jax[cuda13]"\npip install {own}\n```\n'
    result = check({"pyproject.toml": manifest, "README.md": readme}, path=".", gpu=card)
    assert result.status == status
    assert any(each["file"] == "README.md" for each in result.json["setups"])


@pytest.mark.parametrize(
    ("commands", "causes"),
    [
        ("conda install -c conda-forge cudatoolkit=11.2 cudnn=8.1.0\nexport LD_LIBRARY_PATH=$CONDA_PREFIX/lib", []),
        ("conda install -c conda-forge cudatoolkit=11.2 cudnn=8.1.0", ["library-missing"]),
        ("conda install cudatoolkit=10.1 cudnn=7.6\nexport LD_LIBRARY_PATH=$CONDA_PREFIX/lib", ["library-missing"]),
        (
            "conda install cudatoolkit=11.2 cudnn=8\nconda install cudatoolkit=10.1\nLD_LIBRARY_PATH",
            ["library-missing"],
        ),
    ],
)
def test_its_command_for_cudas_libraries_goes_with_the_projects_own(check, commands, causes):
    readme = f"conda create -n model python=3.9\n{commands}\npip install -r requirements.txt\n"
    result = check({"README.md": readme, "requirements.txt": "tensorflow==2.10.0\nnumpy<2\n"}, path=".", gpu="RTX 3060")
    assert [cause for _, cause in result.faults] == causes


@pytest.mark.parametrize(("between", "release"), [("", "1.21.0"), ("# or else\n", "1.22.0")])
def test_the_commands_on_the_next_lines_are_further_steps(check, between, release):
    further = "pip uninstall onnxruntime-gpu\npip install onnxruntime-gpu==1.21.0\n"
    readme = f"pip install -r requirements.txt\n\npip install torch==2.8.0\n{between}{further}"
    result = check({"README.md": readme, "requirements.txt": "onnxruntime-gpu==1.22.0\n"}, path=".")
    assert builds(result)["onnxruntime-gpu"][0] == release
