"""A patch moves a framework, and the project's code stays as it is."""

import pytest

from tests.helpers import write
from tests.projects.helpers import INDEX, NEW_CARD, hardware, patched

OLD = {"requirements.txt": "torch==1.7.0\ntorchvision==0.8.1\n"}


def said(cli, files):
    write(".", files)
    return " ".join(cli("fix", ".", *NEW_CARD).out.split())


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import os\nfrom torch._six import string_classes\n", "torch._six"),
        ("import torch as th\nspectrum = th.rfft(x, 2).abs()\n", "torch.rfft"),
        (
            "from torchvision import transforms as T\nT.functional_tensor.pad(x)",
            "torchvision.transforms.functional_tensor",
        ),
    ],
)
def test_a_name_that_the_new_release_lacks_is_pointed_out(cli, code, name):
    assert f"has no {name}, which is used at lab/data.py:2." in said(cli, OLD | {"lab/data.py": code})


@pytest.mark.parametrize(
    "code",
    [
        "try:\n    from torch._six import inf\nexcept ImportError:\n    from math import inf\n",
        "import torch\nif torch.__version__ < '1.8':\n    torch.rfft(x)\n",
        "import torch\ntorch.fft.rfft(x)  # was torch.rfft\n",
        "from .torch._six import inf\n",
        "print 'torch._six'\n",
        "_six = " + "(" * 5000,
        "import torch\ntorch" + "._sixty" * 20000,
    ],
    ids=["tried", "asked", "other", "relative", "python2", "nested", "long"],
)
def test_other_code_gets_only_the_general_caution(cli, code):
    text = said(cli, OLD | {"data.py": code})
    assert (
        "needs an edit" not in text
        and "has not been tried on torch 2.7.1; before the patch the files led to 1.7.0" in text
    )


SCRIPTED = "import torch\n\n@torch.jit.script\ndef gate(x):\n    return x\n"


def test_an_open_line_is_held_below_the_release_on_which_an_import_would_fail(cli, check):
    files = {"requirements.txt": "torch>=2.1\n", "lab/gate.py": SCRIPTED}
    assert ("warning", "package-mismatch") in check(files, path=".", gpu="RTX 5090").faults
    assert patched(cli, files) == "torch>=2.1,<2.16\n"


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "torch\n", "tests/gate.py": SCRIPTED},
        {"requirements.txt": "torch\n", "a.py": "import torch\ndef f(p):\n try: torch.jit.load(p)\n except: return p"},
        {"requirements.txt": "torch==2.15.0\n", "gate.py": SCRIPTED},
        {"requirements.txt": "torch\n", "export.py": "import torch\ndef save(m):\n    torch.jit.trace(m)\n"},
        {"requirements.txt": "torch\n", "net.py": "import torch\ndef make(m, fast):\n if fast: torch.jit.trace(m)\n"},
    ],
)
def test_code_that_may_never_run_there_gets_no_warning(check, files):
    assert not check(files, path=".", gpu="RTX 5090").faults


def test_no_cap_is_advised_under_which_the_card_has_no_build(check):
    result = check({"requirements.txt": "torch\n", "data.py": "import torch._six\n"}, path=".", gpu="RTX 5090")
    assert [each["summary"][:12] for each in result.json["findings"][0]["remedies"]] == ["In that code"]


def test_nothing_is_said_with_no_patch(cli):
    assert "code" not in said(
        cli, {"requirements.txt": "torch==2.8.0\n", "data.py": "if old:\n    import torch._six\n"}
    )


@pytest.mark.parametrize(("line", "change"), [("torch==1.7.1", "weights_only=False"), ("tensorflow==2.1.0", "Keras 3")])
def test_a_well_known_change_of_behaviour_on_the_way_is_named(cli, line, change):
    text = f"channels: [conda-forge]\ndependencies:\n- python=3.7\n- pip\n- pip:\n  - {line}\n"
    assert change in said(cli, {"environment.yml": text})


@pytest.mark.parametrize(
    "body",
    [
        "return torch.jit.load(p)",
        "try: torch.jit.load(p)\n except Exception as error: report(error)",
        "if p: torch.jit.load(p).to(0)\n else: torch.jit.load(q).to(1)",
    ],
)
def test_a_name_in_a_function_of_the_main_work_is_warned_of(check, body):
    files = {"requirements.txt": "torch\n", "lab/fold.py": f"import torch\ndef load(p):\n {body}\n"}
    (finding,) = check(files, path=".").json["findings"]
    assert finding["severity"] == "warning" and "would fail when called" in finding["summary"]


@pytest.mark.parametrize(
    ("line", "code", "verdict"),
    [("einops", "import torch", "unknown"), ("einops", "import torchless", "ok"), ("torch==2.8.0", "import jax", "ok")],
)
def test_a_framework_that_only_the_code_names_is_not_checked(check, line, code, verdict):
    assert check({"requirements.txt": line, "run.py": code}, path=".").json["verdict"] == verdict


@pytest.mark.parametrize(
    ("machine", "more", "is_warned"),
    [
        ({"platform": "win-64"}, "", True),
        ({"platform": "win-64"}, "triton-windows", False),
        ({"gpu": "GTX 1080"}, "", True),
        ({}, "", False),
    ],
)
def test_a_call_that_fails_on_this_system_or_card_is_warned_of(check, machine, more, is_warned):
    lines = f"--extra-index-url {INDEX}cu126\ntorch==2.7.1+cu126\n{more}"
    result = check({"requirements.txt": lines, "train.py": "import torch\nm = torch.compile(m)"}, path=".", **machine)
    assert any("torch.compile" in finding["summary"] for finding in result.json["findings"]) == is_warned


def test_such_a_call_does_not_disqualify_the_readmes_way_to_a_gpu_build(check):
    readme = f"pip install torch --index-url {INDEX}cu126\npip install -r requirements.txt\n"
    files = {"requirements.txt": "torch", "README.md": readme, "train.py": "import torch\nm = torch.compile(m)"}
    assert check(files, path=".", platform="win-64").json["verdict"] == "warning"


@pytest.mark.parametrize(("file", "count"), [("pose.py", 1), ("export.py", 0)])
def test_a_second_framework_that_no_file_names_is_listed_and_decides_nothing(check, file, count):
    result = check({"requirements.txt": "torch==2.8.0\n", file: "import onnxruntime"}, path=".")
    assert result.status == 0 and len(result.json["not_checked"]) == count


@pytest.mark.parametrize(("arguments", "count"), [("x", 1), ("x, return_complex=False", 0)])
def test_a_call_that_now_needs_a_keyword_is_named_only_without_it(check, arguments, count):
    files = {"requirements.txt": "torch\n", "mel.py": f"import torch\ndef mel(x):\n    return torch.stft({arguments})"}
    assert str(check(files, path=".").json["findings"]).count("refuses torch.stft without") == count


@pytest.mark.parametrize(("folder", "is_told"), [("docker", True), ("another_project", False)])
def test_the_code_is_read_where_its_only_install_files_have_a_folder_of_their_own(check, folder, is_told):
    files = {f"{folder}/requirements.txt": "torch==2.7.1\n", "a.py": "import torch\nif FAST:\n    torch.compile(f)"}
    findings = check(files, path=".", gpu="GTX 1080").json["findings"]
    assert any("Under some settings, a.py:3" in each["summary"] for each in findings) == is_told


def test_an_exporters_import_decides_nothing_where_the_files_name_a_framework(check):
    result = check({"requirements.txt": "onnxruntime-gpu\n", "scripts/export.py": "import torch"}, path=".")
    assert result.json["not_checked"] == []


@pytest.mark.parametrize(
    ("test", "setting", "is_on"),
    [
        ("cfg.compile", {"config.yaml": "steps: 1\ncompile: true\n"}, True),
        ("cfg['compile']", {"conf/a.yaml": "compile: True\n", "conf/b.yaml": "compile: false\n"}, False),
        ("args.use_compile", {"b.py": "parser.add_argument('--use-compile', type=bool, default=True)"}, True),
        ("args.compile", {"b.py": "parser.add_argument('--compile', action='store_true')"}, False),
        ("self.compile", {"b.py": "class Settings:\n    compile: bool = True"}, True),
        ("not cfg.compile", {"config.yaml": "compile: true\n"}, False),
        ("cfg.compile", {"config.yaml": "no_compile: true\n"}, False),
    ],
)
def test_a_call_behind_a_setting_is_a_warning_if_that_is_on_by_default(check, test, setting, is_on):
    files = {"requirements.txt": "torch==2.7.1\n", "a.py": f"import torch\nif {test}:\n    torch.compile(f)", **setting}
    assert check(files, path=".", gpu="GTX 1080").faults == [("warning", "build-setup")] * is_on


WINDOWS_PAIR = f"{INDEX}cu124/torch-2.6.0%2Bcu124-cp312-cp312-win_amd64.whl\ntorchvision==0.21.0\n"


@pytest.mark.parametrize(
    ("more", "code", "severity"),
    [
        ("", "import torch\nfrom torchvision import transforms", "warning"),
        ("", "import torch\nfrom torchvision.ops import nms", "error"),
        ("", "import torch, torchvision\ndef f():\n torchvision.models.detection.fasterrcnn()", "error"),
        ("ultralytics\n", "import torch", "error"),
        ("", "", "error"),
    ],
)
def test_a_torchvision_for_the_cpu_stops_only_code_that_calls_its_operators(check, more, code, severity):
    result = check({"requirements.txt": WINDOWS_PAIR + more, "app.py": code}, path=".", platform="win-64")
    assert (severity, "package-mismatch") in result.faults and "'CUDA' backend" in result.out


@pytest.mark.parametrize(
    ("tag", "severity"), [("2.0.1-cuda11.7-cudnn8", "warning"), ("2.2.2-cuda12.1-cudnn8", "error")]
)
def test_an_images_torchvision_that_is_left_behind_is_an_error_where_it_does_not_import(check, tag, severity):
    files = {
        "Dockerfile": f"FROM pytorch/pytorch:{tag}-runtime\nRUN pip install torch==2.3.1 transformers==4.44.0\n",
        "a.py": "import torch",
    }
    assert check(files, path=".").faults == [(severity, "package-mismatch")]


@pytest.mark.parametrize(
    ("code", "severity"), [("def load():\n import tensorrt", "warning"), ("import tensorrt", "error"), ("", "error")]
)
def test_an_accelerator_that_only_a_function_imports_is_warned_of(check, code, severity):
    files = {"requirements.txt": "torch==2.3.1\ntensorrt-cu12-bindings==10.13.3.9\n", "app.py": code}
    assert check(files, path=".", gpu="GTX 1080").faults == [(severity, "no-kernel-for-gpu")]


def test_an_image_in_a_subfolder_that_installs_the_project_runs_its_code(check):
    image = "FROM python:3.11\nCOPY requirements.txt .\nRUN pip install -r requirements.txt\n"
    files = {"requirements.txt": "torch==2.3.1\ntensorrt-cu12-bindings==10.13.3.9\n", "docker/Dockerfile": image}
    result = check({**files, "app.py": "def load():\n import tensorrt"}, path=".", gpu="GTX 1080")
    assert [each["verdict"] for each in result.json["setups"]] == ["warning", "warning"]


@pytest.mark.parametrize(("target", "severity"), [("kept", "warning"), ("other", "info")])
def test_a_call_that_is_only_put_off_until_its_first_use_counts(check, target, severity):
    code = f"import torch\nkept = None\ndef run(f):\n global kept\n if kept is None:\n  {target} = torch.compile(f)\n"
    findings = check({"requirements.txt": "torch==2.5.1", "app.py": code}, path=".", gpu="GTX 1080").json["findings"]
    assert [each["severity"] for each in findings if each["cause"] == "build-setup"] == [severity]


@pytest.mark.parametrize(
    ("gpu", "more", "is_warned"),
    [
        ("GTX 1080", "", True),
        ("GTX 1080", "torch.version.cuda is not None", True),
        ("RTX 4090", "", False),
        ("RTX 5090", "", True),
        ("RTX 5090", "'-gencode=arch=compute_86,code=compute_86'", False),
        ("GTX 1080", "flag(torch.cuda.get_device_capability())", False),
    ],
)
def test_a_list_of_cards_that_the_code_spells_out_is_held_against_the_card(check, gpu, more, is_warned):
    setup = f"from torch.utils.cpp_extension import load\nflags = ['-gencode=arch=compute_86,code=sm_86', {more}]\n"
    torch = "torch==2.5.1" if gpu == "GTX 1080" else "torch==2.8.0"
    result = check({"requirements.txt": torch, "ops/build.py": setup}, path=".", gpu=gpu)
    assert result.faults == ([("warning", "no-kernel-for-gpu")] if is_warned else [])


def test_the_codes_own_triton_kernels_are_warned_of_on_a_card_before_volta(check):
    code = "import triton\n@triton.jit\ndef kernel(x): pass"
    result = check({"requirements.txt": "torch==2.5.1", "app.py": code}, path=".", gpu="GTX 1080")
    assert result.faults == [("warning", "build-setup")] and "triton.jit" in result.out


def test_the_code_is_read_for_an_image_where_only_a_setup_script_lies_at_the_top(check, cli):
    setup = "from torch.utils.cpp_extension import CUDAExtension\nflags = ['-gencode=arch=compute_86,code=sm_86']\nsetup(name='x')"
    files = {"setup.py": setup, "docker/Dockerfile": "FROM pytorch/pytorch:2.1.0-cuda11.8-cudnn8-devel\n"}
    assert check(files, path=".", gpu="GTX 1080").faults == [("warning", "no-kernel-for-gpu")]
    assert cli("check", ".", *hardware("GTX 1080")).out.startswith("WARNING: GPU work may fail: The project compiles")


def test_a_setup_script_that_is_named_alone_is_read_as_code_too(check):
    script = "from setuptools import setup\nfrom torch.utils import cpp_extension\nsetup(install_requires=['numpy'])\n"
    result = check({"setup.py": script, "other.py": "import jax\n"})
    assert result.status == 3
    assert [gap["what"] for gap in result.json["not_checked"]] == ["which build of torch it gets"]


@pytest.mark.parametrize(
    ("release", "line", "added"),
    [
        ("2.8.0", "", None),
        ("2.9.1", "", "torchcodec==0.9.*"),
        ("2.11.0", "", "torchcodec>=0.12,<0.14"),
        ("2.11.0", "torchcodec", None),
        ("2.11.0", "speech[codec]", None),
    ],
)
def test_code_that_loads_audio_gets_the_torchcodec_of_its_torch(cli, release, line, added):
    text = f"torch=={release}\ntorchaudio=={release}\n{line}\n"
    code = "import torchaudio\ndef main():\n    torchaudio.save('b.wav', *torchaudio.load('a.wav'))\n"
    lines = patched(cli, {"requirements.txt": text, "app.py": code}).split()
    assert {*lines} - {*text.split()} == {added} - {None}


def test_a_name_that_a_pinned_release_lacks_is_warned_of_and_the_pin_stays(cli, check):
    files = {"requirements.txt": "jax[cuda12]==0.6.2\n", "train.py": "import jax\njax.tree_map(abs, [1])\n"}
    assert check(files, path=".").faults == [("warning", "package-mismatch")]
    plan = cli("fix", ".", *hardware(), "--format", "json").json
    assert plan["verdict_after"] == "warning" and not plan["patch"]


@pytest.mark.parametrize(
    ("lines", "code", "is_added"),
    [
        ("torch==2.0.1\ntorchaudio==2.0.2", "torchaudio.save('a.wav')", True),
        ("torch==2.0.1\ntorchaudio==2.0.2\nlibrosa", "torchaudio.save('a.wav')", False),
        ("torch==2.0.1\ntorchaudio==2.0.2", "torchaudio.functional", False),
        ("torch==2.4.1\ntorchaudio==2.4.1", "torchaudio.save('a.wav')", False),
    ],
)
def test_a_patch_adds_what_the_new_release_no_longer_brings_itself(cli, lines, code, is_added):
    files = {"requirements.txt": f"{lines}\n", "run.py": f"import torchaudio\n{code}\n"}
    after = patched(cli, files).split()
    assert lines.split()[0] not in after and ("soundfile" in after) == is_added


@pytest.mark.parametrize(("code", "severity"), [("", "warning"), ("def see():\n    import cv2\n", "error")])
def test_a_broken_library_that_the_code_never_imports_is_a_warning(check, code, severity):
    files = {
        "requirements.txt": "torch==2.8.0\nnumpy==2.2.6\nopencv-python==4.9.0.80\n",
        "a.py": f"import torch\n{code}",
    }
    assert check(files, path=".").faults == [(severity, "package-mismatch")]


@pytest.mark.parametrize(
    ("lines", "word"),
    [("transformers==4.38.2\naccelerate", "Trainer"), ("tensorflow==2.12.0", "keras")],
)
@pytest.mark.parametrize("file", [None, "train.py", "train.ipynb"])
def test_a_warning_about_what_the_code_never_names_is_a_remark(check, lines, word, file):
    files = {"requirements.txt": f"torch==2.4.1\n{lines}\n", "run.py": "import torch\n"}
    result = check(files | ({file: f"# {word}"} if file else {}), path=".")
    assert result.json["verdict"] == ("warning" if file else "ok")


def test_torchvisions_video_functions_are_missed_where_an_open_line_gets_a_later_release(check):
    code = "import torchvision\ndef save(x):\n    torchvision.io.write_video('a.mp4', x, 30)\n"
    findings = check({"requirements.txt": "torch\ntorchvision\n", "run.py": code}, path=".").json["findings"]
    assert any("has no torchvision.io.write_video" in each["summary"] for each in findings)


def test_on_windows_a_framework_is_not_excused_by_one_that_lacks_its_libraries(check):
    files = {"requirements.txt": "jax==0.4.23\ntensorflow==2.10.0\n", "run.py": "import jax\n"}
    assert ("error", "platform-unsupported") in check(files, path=".", platform="win-64").faults


@pytest.mark.parametrize(("code", "is_warned_of"), [("import onnxruntime", True), ("", False)])
def test_a_side_framework_for_the_cpu_is_warned_of_only_if_the_code_names_it(check, code, is_warned_of):
    files = {"requirements.txt": "torch==2.7.1\nonnxruntime==1.22.0\n", "run.py": f"import torch\n{code}"}
    assert (("warning", "cpu-only-build") in check(files, path=".", platform="win-64").faults) == is_warned_of
