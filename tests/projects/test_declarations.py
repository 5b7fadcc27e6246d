"""Requirements, manifests and environment files: which build each form gets."""

import pytest

from tests.helpers import write
from tests.projects.helpers import INDEX, builds, errors, hardware

PROJECT = '[project]\nname = "lab"\nversion = "1"\nrequires-python = ">=3.10"\n'


UV_INDEXES = "".join(
    f'[[tool.uv.index]]\nname = "{name}"\nurl = "{INDEX}{name}"\nexplicit = true\n'
    for name in ("cpu", "cu118", "cu128")
)


BY_EXTRA = f"""{PROJECT}[project.optional-dependencies]
cpu = ["torch==2.7.1"]
old = ["torch==2.7.1"]
new = ["torch==2.7.1"]
[tool.uv.sources]
torch = [{{ index = "cpu", extra = "cpu" }}, {{ index = "cu118", extra = "old" }}, {{ index = "cu128", extra = "new" }}]
{UV_INDEXES}"""


@pytest.mark.parametrize(
    ("text", "cuda"),
    [
        ("torch==2.5.1", "12.4"),
        ("Torch == 2.5.1  # as in the paper", "12.4"),
        ("torch===2.5.1", "12.4"),
        (f"torch --pre --index-url {INDEX}nightly/cu126\ntorch==2.5.1", "12.4"),
        ("torch~=2.5.0", "12.4"),
        ("torch>=2.1,<2.6", "12.4"),
        ("torch==2.5.1 \\\n    --hash=sha256:00 \\\n    --hash=sha256:11", "12.4"),
        ("torchvision==0.20.1", "12.4"),
        ("torch>=2\ntorchtext==0.16.2", "12.1"),
        ("torch\ntriton==2.1.0", "12.1"),
        ("torch\ntorchdata==0.7.0", "12.1"),
        ("-e .\ngit+https://example.invalid/a/b.git@main\ntorch==2.5.1", "12.4"),
        (f"torch==2.5.1\n--index-url {INDEX}cu118", "11.8"),
        (f"-i {INDEX}cu121\ntorch==2.5.1", "12.1"),
        (f"--extra-index-url={INDEX}cu118\ntorch==2.5.1", "11.8"),
        (f"-f {INDEX}torch_stable.html\ntorch==2.0.1+cu118", "11.8"),
        (f"{INDEX}cu121/torch-2.5.1%2Bcu121-cp311-cp311-linux_x86_64.whl", "12.1"),
        ("torch==2.0.1; sys_platform == 'win32'\ntorch==2.5.1; sys_platform == 'linux'", "12.4"),
        ("-c pins/all.txt\ntorch", "12.1"),
        ("-r pins/more.txt", "12.1"),
    ],
)
def test_a_requirement_gets_the_build_that_pip_would_take(check, text, cuda):
    result = check(
        {"requirements.txt": text, "pins/all.txt": "torch==2.3.1\njax==0.4.1", "pins/more.txt": "-c all.txt\ntorch"}
    )
    assert (result.status, builds(result)["torch"][1]) == (0, cuda) and "jax" not in builds(result)


def test_a_finding_is_placed_in_the_file_that_holds_the_pin(check):
    result = check(
        {"requirements.txt": "numpy<2\n-r gpu/base.txt\n", "gpu/base.txt": "\n\ntorch==2.1.0\n"}, gpu="RTX 5090"
    )
    (finding,) = result.json["findings"]
    assert finding["location"] == {"file": "gpu/base.txt", "line": 3}
    assert finding["remedies"][0]["edits"][0]["file"] == "gpu/base.txt"


def test_a_tagged_build_needs_its_index(check):
    assert check({"requirements.txt": "torch==2.0.1+cu118\n"}).faults == [("warning", "build-setup")]


@pytest.mark.parametrize(
    "text", ["torch @ git+https://example.invalid/pytorch", "-r elsewhere.txt", "torch==${VERSION}"]
)
def test_what_cannot_be_followed_is_not_guessed(check, text):
    result = check({"requirements.txt": text})
    assert (result.status, result.faults) == (3, []) and result.json["not_checked"]


def test_one_extra_that_suits_the_card_is_enough(check):
    result = check({"pyproject.toml": BY_EXTRA}, gpu="RTX 5090")
    verdicts = {each["variant"]: each["verdict"] for each in result.json["setups"]}
    assert result.status == 0 and (verdicts["extra old"], verdicts["extra new"]) == ("error", "ok")


def test_no_extra_suits_a_card_older_than_all(check):
    assert check({"pyproject.toml": BY_EXTRA}, gpu="GTX 680", driver="470.256.02").status == 1


@pytest.mark.parametrize(("platform", "cuda"), [("linux-64", "12.8"), ("win-64", "11.8")])
def test_a_source_is_chosen_by_its_marker(check, platform, cuda):
    sources = """[{ index = "cu128", marker = "sys_platform == 'linux'" }, { index = "cu118", marker = "sys_platform == 'win32'" }]"""
    text = f'{PROJECT}dependencies = ["torch==2.7.1"]\n[tool.uv.sources]\ntorch = {sources}\n{UV_INDEXES}'
    assert builds(check({"pyproject.toml": text}, platform=platform))["torch"][1] == cuda


@pytest.mark.parametrize(
    ("lines", "causes"),
    [
        (["pytorch=2.1.0", "pytorch-cuda=11.8", "mkl=2023"], []),
        (["pytorch::pytorch=2.0.1=py3.9_cuda11.8_cudnn8.7.0_0", "mkl=2023"], []),
        (["pytorch=1.4.0", "cudatoolkit=10.1"], ["ptx-jit-only"]),
        (["pytorch=2.1.0", "pytorch-cuda=11.8", "vs2015_runtime=14.27"], ["platform-unsupported"]),
        (["pytorch=2.1.0", "cpuonly"], ["cpu-only-build"]),
        (["pytorch=2.1.0", "pytorch-cuda=11.8", "pip:\n    - torch==1.10.2"], ["no-kernel-for-gpu"]),
    ],
)
def test_an_environment_file_is_judged_by_conda_and_then_pip(check, lines, causes):
    text = "channels: [pytorch, nvidia, defaults]\ndependencies:\n" + "".join(f"  - {line}\n" for line in lines)
    assert [cause for _, cause in check({"environment.yml": text}).faults][:1] == causes


def test_the_makers_conda_build_has_ptx_that_their_wheel_lacks(check):
    text = "channels: [pytorch]\ndependencies: [python=3.9, numpy=1.23, mkl=2023, pytorch=1.12.1, cudatoolkit={}]\n"
    result = check({"environment.yml": text.format("11.3")}, gpu="H100")
    assert result.faults == [("warning", "ptx-jit-only")]
    assert "its cuBLAS and cuDNN predate the card" in result.json["findings"][0]["summary"]
    assert errors(check({"environment.yml": text.format("10.2")}, gpu="H100")) == ["no-kernel-for-gpu"]
    assert errors(check({"requirements.txt": "torch==1.13.1\n"}, gpu="H100")) == ["no-kernel-for-gpu"]


def test_a_folder_passes_over_files_for_other_hardware(check):
    files = {"requirements.txt": "torch==2.5.1", "requirements-cpu.txt": f"-i {INDEX}cpu\ntorch==2.5.1"}
    result = check(files, path=".")
    assert (result.status, result.faults) == (0, []) and "requirements-cpu.txt" in " ".join(result.json["notes"])


def test_a_folder_with_nothing_to_read_is_bad_usage(check):
    result = check({"notes.md": "torch==2.5.1"}, path=".")
    assert result.status == 2 and "holds no requirements" in result.err


def test_a_password_in_an_index_is_not_shown(check):
    result = check({"requirements.txt": "torch @ https://me:hunter2@example.invalid/torch.tar.gz\n"})
    assert result.status == 3 and "hunter2" not in result.out


def test_an_image_for_the_cpu_does_not_fail_a_folder_that_has_a_way_to_the_gpu(check):
    files = {"Dockerfile": f"FROM python:3.11\nRUN pip install torch -i {INDEX}cpu", "requirements.txt": "torch==2.5.1"}
    assert (check(files).status, check(files, path=".").status) == (1, 0)


@pytest.mark.parametrize(
    ("text", "platform", "faults"),
    [
        ("torch==2.7.1\nsympy==1.12", "linux-64", [("error", "package-mismatch")]),
        ("torch==2.7.1\ntriton==3.2.0", "linux-64", [("error", "package-mismatch")]),
        ("torch==2.7.1\ntriton==3.2.0; sys_platform == 'darwin'\nsympy==1.14.0", "linux-64", []),
        ("torch==2.1.2\nnumpy", "linux-64", [("warning", "package-mismatch")]),
        ("torch==2.1.2\ntorchvision==0.16.2", "linux-64", [("warning", "package-mismatch")]),
        ("torch==2.7.1\nbitsandbytes==0.43.3", "linux-64", [("error", "package-mismatch")]),
        ("torch==2.1.2\nnumpy\nscipy==1.11.4", "linux-64", []),
        ("jax[cuda12]==0.4.30\njaxlib==0.6.2", "linux-64", [("error", "package-mismatch")]),
        ("torch==2.5.1\nonnxruntime-gpu==1.19.0", "win-64", [("error", "cpu-only-build")]),
        (f"-i {INDEX}cu124\ntorch==2.5.1\nvllm==0.7.2", "win-64", [("error", "platform-unsupported")]),
        ("tensorflow-gpu", "linux-64", [("error", "package-mismatch")]),
    ],
)
def test_a_framework_is_held_against_the_pins_beside_it(check, text, platform, faults):
    assert check({"requirements.txt": text}, platform=platform).faults[:1] == faults


@pytest.mark.parametrize(("joiner", "verdict"), [("&&", "error"), ("||", "unknown")])
def test_an_activation_is_taken_to_succeed_only_where_the_script_counts_on_it(check, joiner, verdict):
    script = f"conda activate t {joiner} pip install torch==2.0.1\n"
    assert check({"install.sh": script}, gpu="RTX 5090", driver="580").json["verdict"] == verdict


def test_a_line_that_pip_cannot_read_leaves_the_verdict_open(check):
    answer = check({"requirements.txt": "sdk==v2.2.1_2_g1505ef3_master\ntorch==2.5.1\n"}).json
    assert answer["verdict"] == "unknown" and "requirements.txt:1" in answer["not_checked"][0]["what"]


@pytest.mark.parametrize(("line", "found"), [("torchvision", 1), ("timm", 1), ("torchvision==0.29.1", 0)])
def test_a_companion_that_takes_any_later_framework_is_still_built_for_one_cuda(check, line, found):
    text = f"--extra-index-url https://download.pytorch.org/whl/cu126\ntorch==2.14.1+cu126\n{line}\n"
    assert errors(check({"requirements.txt": text})) == ["package-mismatch"] * found


def test_a_part_that_is_too_old_for_its_framework_is_an_error(check):
    assert errors(check({"requirements.txt": "jax[cuda12]==0.6.2\njaxlib==0.4.26\n"})) == ["package-mismatch"]


def test_a_plugin_stays_when_a_later_step_installs_another_release(check):
    script = "pip install 'jax[cuda12]==0.4.30'\npip install jax==0.4.26 jaxlib==0.4.26+cuda12.cudnn89 -f links\n"
    assert ("warning", "package-mismatch") in check({"install.sh": script}).faults


def test_hatch_takes_the_dependencies_from_a_file(check):
    manifest = '[project]\nname = "x"\ndynamic = ["dependencies"]\n[tool.hatch.metadata.hooks.requirements_txt]\nfiles = ["needs.in"]\n'
    assert builds(check({"pyproject.toml": manifest, "needs.in": "torch==2.6.0\n"}))["torch"] == ("2.6.0", "12.4")


def test_a_locked_plugin_with_no_wheel_for_the_system_stops_the_install(check):
    wheel = "jax_cuda12_plugin-0.6.2-cp312-cp312-manylinux2014_x86_64.whl"
    lock = f'version = 1\n[[package]]\nname = "jax-cuda12-plugin"\nversion = "0.6.2"\nwheels = [\n    {{ url = "https://example.invalid/{wheel}" }},\n]\n'
    assert errors(check({"uv.lock": lock}, platform="win-64")) == ["platform-unsupported"]


def test_a_gpu_build_that_the_matrix_lacks_is_listed_as_not_checked(check):
    result = check({"requirements.txt": "torch==2.7.1\nspconv-cu126\ncurio\n"})
    assert [gap["what"] for gap in result.json["not_checked"]] == ["spconv-cu126 (requirements.txt:2)"]


@pytest.mark.parametrize(
    ("option", "faults"),
    [
        ("--extra-index-url {}cu128", []),
        ("--extra-index-url {}cu118", [("warning", "build-setup")]),
        ("-f {}torch_stable.html", [("warning", "build-setup")]),
    ],
)
def test_an_index_must_be_one_that_has_the_tagged_build(check, option, faults):
    text = option.format("https://download.pytorch.org/whl/") + "\ntorch==2.7.1+cu128\n"
    assert check({"requirements.txt": text}).faults == faults


def test_a_locked_specialist_with_no_wheel_for_the_platform_stops_the_install(check):
    wheel = "https://example.invalid/xformers-0.0.31-cp39-abi3-manylinux_2_28_x86_64.whl"
    lock = f'version = 1\n[[package]]\nname = "xformers"\nversion = "0.0.31"\nwheels = [\n  {{ url = "{wheel}" }},\n]\n'
    assert errors(check({"uv.lock": lock}, platform="win-64")) == ["platform-unsupported"]


def test_a_locked_extension_is_held_to_the_release_in_its_tag(check):
    entry = '[[package]]\nname = "{}"\nversion = "{}"\n'
    lock = "version = 1\n" + entry.format("torch", "2.9.0") + entry.format("torch-scatter", "2.1.2+pt27cu128")
    assert errors(check({"uv.lock": lock})) == ["package-mismatch"]


def test_a_tagged_pin_with_no_index_for_it_is_named(check):
    pins = "jax==0.2.20\njaxlib==0.1.71+cuda111\n"
    gaps = [
        check({"requirements.txt": text}).json["not_checked"] for text in (pins, f"-f https://example.invalid\n{pins}")
    ]
    assert ["where jaxlib" in str(each) for each in gaps] == [True, False]


def test_a_floor_on_a_frameworks_part_is_not_taken_for_its_release(check):
    assert "jaxlib" not in builds(check({"requirements.txt": "jax==0.4.26\nnumba==0.59.1"}))


def test_a_framework_from_a_channel_of_nightlies_is_not_checked(check):
    text = "channels: [pytorch-nightly, conda-forge]\ndependencies: [python=3.10, pytorch, pytorch-cuda=12.4]\n"
    assert check({"environment.yml": text}).status == 3


@pytest.mark.parametrize(("variant", "release"), [("cu118", "2.7.1"), ("cu121", "2.5.1"), ("cu124", "2.6.0")])
def test_the_makers_own_install_command_gets_companions_that_its_index_has(check, variant, release):
    command = f"pip install torch torchvision torchaudio --index-url https://download.pytorch.org/whl/{variant}\n"
    result = check({"install.sh": command})
    assert result.faults == [] and builds(result)["torchaudio"][0].startswith(release)


def test_the_project_that_a_file_in_a_folder_installs_is_the_nearest_one_above(check):
    files = {"requirements/base.txt": "-e .\n", "pyproject.toml": PROJECT + 'dependencies = ["torch==2.4.1"]\n'}
    assert errors(check(files, path=".", gpu="RTX 5090")) == ["no-kernel-for-gpu"]
    assert not check(files, path=".").json["not_checked"]


def test_a_package_with_a_fixed_list_of_architectures_is_held_against_the_card(check):
    files = {"requirements.txt": "torch==2.8.0\nmamba-ssm==2.2.2\n"}
    assert errors(check(files, gpu="RTX 5090")) == ["no-kernel-for-gpu"] and not errors(check(files))


@pytest.mark.parametrize("line", ["tensorrt-llm==0.21.0", "faster-whisper @ https://example.invalid/main.tar.gz"])
def test_a_gpu_package_that_cannot_be_judged_is_named(check, line):
    gaps = check({"requirements.txt": f"torch==2.7.1\n{line}\n"}, gpu="GTX 1080").json["not_checked"]
    assert any(line[:12] in gap["what"] for gap in gaps)


@pytest.mark.parametrize(
    ("files", "family", "version"),
    [
        (
            {"environment.yml": "channels: [pytorch]\ndependencies: [pytorch=2.*, torchvision=0.*, pytorch-cuda=12.1]"},
            "torch",
            "2.5.1",
        ),
        ({"environment.yml": "channels: [pytorch]\ndependencies: [pytorch=1, cudatoolkit=11.3]"}, "torch", "1.12.1"),
        ({"requirements.txt": "tensorflow[and-cuda]==2.*\nnumpy<2.6"}, "tensorflow", "2.22.1"),
    ],
)
def test_a_major_alone_is_a_range(check, files, family, version):
    result = check(files)
    assert not errors(result)
    assert {each["name"]: each["version"] for each in result.json["facts"]["packages"]}[family] == version


@pytest.mark.parametrize(
    "lines", ["torch==1.0.0\ntorchvision==0.2.1", "torch==1.1.0\ntorchvision==0.2.2", "torch==1.3.0"]
)
def test_the_first_releases_of_torch_are_judged(check, lines):
    assert check({"requirements.txt": lines}, gpu="RTX 2080").json["verdict"] == "ok"
    assert check({"requirements.txt": lines}, gpu="RTX 3090").faults == [("error", "ptx-jit-only")]


@pytest.mark.parametrize("name", ["cudf-cu12", "cuml-cu12"])
def test_rapids_has_nothing_for_windows(check, name):
    assert errors(check({"requirements.txt": name}, platform="win-64")) == ["platform-unsupported"]


def test_a_gpu_package_that_cannot_be_judged_is_not_said_to_be_none(cli):
    write(".", {"requirements.txt": "cuml-cu12\n"})
    assert "none of the GPU packages in these files" in cli("check", ".", *hardware()).out


def test_a_framework_that_is_named_for_the_cpu_is_not_blamed_beside_another(check):
    result = check({"requirements.txt": "tensorflow-cpu==2.16.1\njax==0.4.26\n"}, platform="win-64")
    assert [each["summary"][:3] for each in result.json["findings"] if each["severity"] == "error"] == ["jax"]


def test_a_framework_that_conda_brings_unnamed_is_not_outweighed_by_an_array_library(check):
    result = check({"environment.yml": "channels: [conda-forge]\ndependencies:\n- cupy\n- lightning\n"})
    assert result.json["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("line", "framework", "series"), [("cupy~=12.2.0", "cupy", "12.2"), ("torchvision~=0.15.1", "torch", "2.0")]
)
def test_a_compatible_release_clause_settles_the_series_for_conda_too(check, line, framework, series):
    result = check({"environment.yml": f"channels: [conda-forge]\ndependencies:\n- {line}\n"})
    assert builds(result)[framework][0].startswith(series)


def test_cuequivariances_kernels_have_no_wheel_for_windows(check):
    files = {"requirements.txt": "cuequivariance_ops_torch_cu12>=0.5.0\n"}
    assert errors(check(files, platform="win-64")) == ["platform-unsupported"] and not errors(check(files))


def test_the_first_tensorflows_need_cuda_8(check):
    result = check({"requirements.txt": "tensorflow-gpu==1.3.0\n"}, gpu="RTX 4090")
    assert builds(result)["tensorflow-gpu"] == ("1.3.0", "8.0") and ("warning", "known-bug") in result.faults


def test_a_framework_that_the_matrix_does_not_describe_is_not_called_fine(check):
    assert check({"requirements.txt": "tensorflow-gpu==0.12.1\n"}).json["verdict"] == "unknown"


def test_an_export_for_linux_does_not_hide_the_main_files_fault_on_windows(check):
    main = "dependencies: [python=3.8, pip: [tensorflow==2.13.1]]"
    export = "dependencies: [python=3.8, ld_impl_linux-64=2.35, pip: [tensorflow==2.8.0]]"
    result = check({"environment.yml": main, "environment-frozen.yml": export}, path=".", platform="win-64")
    assert any("2.10 was the last" in finding["summary"] for finding in result.json["findings"])


@pytest.mark.parametrize(("version", "cause"), [("1.6.0", "platform-unsupported"), ("1.7.0", "cpu-only-build")])
def test_the_default_index_has_no_early_torch_for_windows(check, version, cause):
    assert errors(check({"requirements.txt": f"torch=={version}\n"}, gpu="GTX 1080", platform="win-64")) == [cause]


@pytest.mark.parametrize("line", ["jax[cuda12]==0.4.28", "tensorflow[and-cuda]==2.17.1"])
def test_a_working_torch_does_not_excuse_a_cuda_extra_on_windows(check, line):
    lines = f"--extra-index-url {INDEX}cu124\ntorch==2.5.1+cu124\n{line}\n"
    assert errors(check({"requirements.txt": lines}, platform="win-64")) == ["platform-unsupported"]


@pytest.mark.parametrize(("code", "faults"), [("import jax", [("warning", "cpu-only-build")]), ("import torch", [])])
def test_nor_a_framework_on_the_cpu_that_the_code_imports(check, code, faults):
    assert check({"requirements.txt": "torch==2.8.0\njax==0.6.2\n", "train.py": code}, path=".").faults == faults


def test_a_build_that_is_named_for_the_cpu_has_no_gpu_code_left_unchecked(check):
    assert check({"requirements.txt": "torch==2.7.1\nfaiss-cpu\n"}).json["not_checked"] == []
