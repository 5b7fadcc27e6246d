"""Lines with no pin: which release they get today, and what that breaks."""

import re

import pytest

from tests.helpers import write
from tests.projects.helpers import builds, errors, hardware, patched


def test_a_range_is_said_to_be_judged_at_todays_release(check):
    result = check({"requirements.txt": "torch>=1.7\n"}, gpu="GTX 1080")
    assert errors(result) == ["no-kernel-for-gpu"]
    assert "what an installer would take today" in " ".join(result.json["notes"])


def test_an_open_line_for_what_comes_as_source_is_judged_at_its_newest_ready_build(check):
    assert check({"requirements.txt": "torch==2.6.0\nflash-attn\n"}, gpu="V100").faults


def test_an_open_line_on_a_python_from_before_the_matrix_is_not_taken_for_the_newest_release(check):
    result = check({"install.sh": "python3.6 -m pip install jax\n"})
    assert not errors(result) and result.json["not_checked"]


@pytest.mark.parametrize(
    ("python", "lines", "helpers"),
    [
        ("3.13", "tensorflow[and-cuda]==2.21.0", ["numpy"]),
        ("3.10", "tensorflow[and-cuda]==2.21.0", []),
        ("3.13", "tensorflow[and-cuda]==2.21.0\nnumpy<2.4", []),
        ("3.11", "torch==2.1.0\ntransformers>=4.31", ["numpy", "transformers"]),
        ("3.8", "torch==2.1.0\ntransformers>=4.31", []),
        ("3.12", "torch==2.8.0\ntorchcodec", ["torchcodec"]),
        ("3.10", "torch==2.2.2\nopencv-python\ntqdm==4.66.1", ["numpy"]),
        ("3.10", "torch==2.2.2\nscipy==1.11.4\ntqdm==4.66.1", []),
        ("3.10", "torch==2.2.2\nnumba<0.59", []),
        ("3.8", "tensorflow==2.3.1", ["protobuf"]),
        ("3.7", "tensorflow-gpu==2.3.1", []),  # the newest TensorBoard there caps it
        ("3.7", "tensorflow-gpu==1.15.5", ["protobuf"]),
        ("3.6", "tensorflow-gpu==1.15.5", []),
        ("3.10", "torch==2.6.0\ndiffusers==0.24.0", ["huggingface-hub"]),
        ("3.10", "torch==2.6.0\ndiffusers==0.24.0\nhuggingface_hub==0.20.3", []),
        ("3.10", "torch==2.6.0\ndiffusers<0.25", ["huggingface-hub"]),
        ("3.8", "torch==1.7.0\ntensorboard==2.3.0", ["protobuf", "numpy"]),
        ("3.10", "torch==2.6.0\ntensorboard==2.10.1", ["numpy"]),
        ("3.10", "torch==2.6.0\npyannote.audio==3.4.0", ["huggingface-hub"]),
        ("3.10", "torch==2.6.0\ngradio<5", ["starlette", "pydantic", "huggingface-hub"]),
        ("3.10", "torch==2.6.0\ndiffusers>=0.20,<0.31", []),
    ],
)
def test_an_open_helper_whose_newest_release_breaks_another_package_is_warned_of(check, python, lines, helpers):
    result = check({"requirements.txt": lines, ".python-version": python}, gpu="V100")
    summaries = " ".join(each["summary"] for each in result.json["findings"] if each["severity"] == "warning")
    assert re.findall(r"pip would take such a release of (\S+)", summaries) == helpers


@pytest.mark.parametrize("lines", ["jax[cuda12]==0.6.2\nflax==0.8.0", "torch==2.8.0\ntorchcodec==0.10.0"])
def test_a_pinned_helper_is_held_against_the_known_bugs(check, lines):
    assert errors(check({"requirements.txt": lines})) == ["package-mismatch"]


def test_an_open_line_is_told_of_the_break_that_lies_before_todays_release(cli):
    write(".", {"open.txt": "torch\ntorchaudio\n", "pinned.txt": "torch==2.8.0\ntorchaudio==2.8.0\n"})
    machine = hardware("RTX 4090", "580")
    assert "torchcodec" in cli("check", "open.txt", *machine).out
    assert "torchcodec" not in cli("check", "pinned.txt", *machine).out


def test_a_helper_that_will_break_on_import_is_not_said_to_stop_nothing(cli):
    write(".", {"requirements.txt": "tensorflow[and-cuda]==2.15.1\ntensorflow-probability\n"})
    said = cli("check", "requirements.txt", *hardware("RTX 4090", "580")).out
    assert "may fail to install" in said and "+ tensorflow-probability<0.24" in said


def test_a_helper_that_the_framework_brings_is_held_against_the_other_pins(check):
    assert "pkg_resources" in check({"requirements.txt": "torch==2.16.0\nlibrosa==0.9.1\n"}).out


def test_a_defect_of_condas_build_is_not_laid_to_pips(check):
    assert "conda-forge" not in check({"requirements.txt": "torch==2.8.0\nnumpy<1.22\n"}).out


def test_the_metrics_that_an_old_lightning_leaves_open_are_warned_of(check):
    assert "torchmetrics<0.8" in check({"requirements.txt": "torch==1.13.1\npytorch-lightning==1.4.2\n"}).out


@pytest.mark.parametrize(("other", "torch"), [("tqdm", "2.16"), ("scipy=1.5", "2.0")])
def test_on_the_newest_python_that_conda_can_take_an_open_line_replaces_its_framework(check, other, torch):
    text = f"channels: [pytorch]\ndependencies:\n- python>=3.8\n- pytorch=2.0.1\n- pytorch-cuda=11.7\n- {other}\n"
    assert builds(check({"environment.yml": text + "- pip:\n  - accelerate\n"}))["torch"][0].startswith(torch)


@pytest.mark.parametrize(("other", "is_warned"), [("", True), ("tensorflow-cpu", False)])
def test_an_open_library_that_the_newest_jax_has_left_behind_is_warned_of(check, other, is_warned):
    result = check({"requirements.txt": f"jax[cuda12]\ntensorflow-probability>=0.14.1\n{other}\n"})
    assert ("beside jax 0.7" in result.out) == is_warned


def test_an_open_pip_line_is_held_against_condas_framework(check):
    text = "channels: [pytorch]\ndependencies:\n- python=3.10\n- pytorch=2.0.1\n- pytorch-cuda=11.8\n- pip:\n  - diffusers\n"
    assert ("warning", "package-mismatch") in check({"environment.yml": text}).faults


def test_a_named_framework_on_the_cpu_is_not_excused_by_one_that_is_often_only_a_helper(check):
    assert ("warning", "cpu-only-build") in check({"requirements.txt": "jax\ntensorflow[and-cuda]==2.19.1\n"}).faults


def test_a_later_jax_replaces_an_old_jaxlib_for_cuda(check):
    page = "https://storage.googleapis.com/jax-releases/jax_cuda_releases.html"
    script = f"pip install jaxlib==0.4.7+cuda11.cudnn86 -f {page}\npip install --upgrade jax\n"
    assert check({"install.sh": script}).faults == [("error", "cpu-only-build")]


def test_an_application_whose_framework_the_matrix_does_not_know_is_not_passed(check):
    result = check({"requirements.txt": "faster-whisper==0.1.0\n"})
    assert result.status == 3 and "faster-whisper" in result.json["not_checked"][0]["what"]


def test_no_cudnn_is_advised_that_was_never_built_for_the_other_cuda(check):
    lines = "faster-whisper==0.9.0\nctranslate2==3.24.0\nnvidia-cudnn-cu13==9.13.0.50\n"
    findings = check({"requirements.txt": lines}).json["findings"]
    remedies = [each["remedies"][0]["summary"] for each in findings if each["cause"] == "cudnn-mismatch"]
    assert remedies and not any("cu13>=8" in summary for summary in remedies)


def test_condas_companion_stays_behind_when_pip_replaces_its_framework(check):
    text = "channels: [pytorch, nvidia]\ndependencies: [pytorch, torchvision, pytorch-cuda=11.7, pip: [accelerate]]\n"
    finding = check({"environment.yml": text}).json["findings"][0]
    assert finding["cause"] == "package-mismatch" and "torchvision 0.15" in finding["summary"]


def test_a_pinned_framework_holds_an_open_one_back_through_a_shared_dependency(check):
    assert "2.1.2" in str(builds(check({"requirements.txt": "tensorflow==2.13.0\ntorch\n"})))
    assert "2.1.2" not in str(builds(check({"requirements.txt": "tensorflow==2.15.0\ntorch\n"})))


@pytest.mark.parametrize(
    ("channels", "lines", "is_warned"),
    [
        ("pytorch, conda-forge", "python=3.7", True),
        ("pytorch, defaults", "python=3.10", True),
        ("pytorch, defaults", "python=3.7", False),
        ("pytorch, conda-forge", "python=3.10, mkl=2023", False),
        ("pytorch, conda-forge", "python=3.10, numpy=1.23", False),
    ],
)
def test_an_open_mkl_is_warned_of_beside_an_old_conda_torch(check, channels, lines, is_warned):
    text = f"channels: [{channels}]\ndependencies: [{lines}, pytorch=1.12.1, cudatoolkit=11.3]\n"
    assert ("MKL" in str(check({"environment.yml": text}, gpu="RTX 3090").json["findings"])) == is_warned


@pytest.mark.parametrize(("python", "warns"), [("3.8", False), ("3.11", True)])
def test_pkg_resources_is_missed_though_nothing_asks_for_setuptools(check, python, warns):
    result = check({"requirements.txt": "torch==2.4.1\nnumpy<2\npytorch-lightning==1.9.0\n", ".python-version": python})
    assert ("pkg_resources" in result.out) is warns


@pytest.mark.parametrize(("cap", "faults"), [("", [("warning", "known-bug")]), ("nvidia-cuda-nvcc-cu12<12.9", [])])
def test_a_wheel_of_nvidias_that_an_extra_leaves_open_may_break_the_framework(check, cap, faults):
    assert check({"requirements.txt": f"jax[cuda12]==0.4.35\n{cap}\n"}).faults == faults


def test_a_cpu_library_that_fails_is_not_called_a_failure_of_gpu_work(cli):
    write(".", {"requirements.txt": "torch==2.8.0\nopencv-python==4.9.0.80\nnumpy==2.2.6\n"})
    assert cli("check", ".", *hardware()).out.startswith("ERROR: A package that does no GPU work will fail")


def test_condas_open_companion_is_of_its_frameworks_release(check):
    text = "channels: [conda-forge]\ndependencies:\n- python=3.10\n- pytorch=2.7.*=cuda129*\n- torchvision=*=cuda*\n- pip:\n  - basicsr==1.4.2\n"
    assert "BasicSR" in check({"environment.yml": text}).out


def test_a_driver_that_is_too_old_comes_before_the_cudnn(check):
    assert errors(check({"requirements.txt": "jax[cuda12]==0.4.33\n"}, gpu="GTX 1080", driver="470")) == [
        "driver-too-old"
    ]


def test_a_package_with_no_gpu_code_of_its_own_leaves_no_doubt(check):
    assert not check({"requirements.txt": "torch==2.8.0\ntorch-geometric\n"}).json["not_checked"]


@pytest.mark.parametrize(("release", "warns"), [("2.8.0", True), ("2.6.0", True), ("2.8.4", False)])
def test_a_cap_of_a_later_patch_release_does_not_count_for_an_earlier_one(check, release, warns):
    assert ("refuse its generated code" in check({"requirements.txt": f"tensorflow=={release}\n"}).out) is warns


@pytest.mark.parametrize("line", ["tensorboard==2.3.0", "tensorboardX==2.1", "datasets==2.10.0", "wandb==0.12.5"])
def test_a_helper_that_a_pinned_package_brings_unnamed_may_break_it(check, line):
    assert ("warning", "package-mismatch") in check({"requirements.txt": f"torch==2.7.1\n{line}\n"}).faults


def test_a_cap_on_a_dependency_holds_the_framework_and_the_python_back(check):
    assert builds(check({"requirements.txt": "tensorflow>=2.6.2\nKeras<3.0.0\n"}))["tensorflow"][0] == "2.15.1"


def test_an_earlier_tensorflow_on_rtx_50_is_not_called_merely_slow(cli):
    write(".", {"requirements.txt": "tensorflow[and-cuda]==2.15.1\n"})
    assert cli("check", ".", *hardware("RTX 5090")).out.startswith("WARNING: GPU work may fail")


@pytest.mark.parametrize("line", ["jax[cuda13]==0.6.2", "jax[cuda11_pip]", "jax[cuda12_pip]", "jax[cuda12]==0.4.20"])
def test_an_extra_that_the_release_lacks_gives_the_build_for_the_cpu(check, line):
    result = check({"requirements.txt": line})
    assert errors(result) == ["cpu-only-build"] and "has no extra cuda1" in result.json["findings"][0]["summary"]


@pytest.mark.parametrize("line", ["jax[cuda12_pip]==0.5.3", "jax[CUDA12-pip]<0.6", "jax[cuda,k8s]", "jax[cuda13]"])
def test_one_that_it_has_gives_the_build_for_the_gpu(check, line):
    assert not errors(check({"requirements.txt": line}))


def test_an_open_framework_is_held_below_the_release_that_breaks_a_helper(cli):
    text = patched(cli, {"requirements.txt": "jax>=0.2.27\ntensorflow-probability\n"}, *hardware("RTX 4090"))
    assert text == "jax[cuda12]>=0.2.27,<=0.6.2\ntensorflow-probability\n"


def test_it_is_held_in_an_earlier_install_too_where_its_helpers_are_chosen(cli):
    files = {
        "requirements.txt": "jax\nflax\ntensorflow-probability\n",
        "install.sh": 'pip install -r requirements.txt\npip install -U "jax[cuda12]"\n',
    }
    assert patched(cli, files, *hardware("RTX 4090")).startswith("jax<0.7\n")


@pytest.mark.parametrize(("numba", "faults"), [("0.48", []), ("0.53.1", [("warning", "package-mismatch")])])
def test_a_pinned_package_is_held_against_a_pinned_helper(check, numba, faults):
    assert (
        check(
            {"requirements.txt": f"torch==1.13.1\nlibrosa==0.7.0\nnumba=={numba}\nnumpy<1.20\nsetuptools<81"},
            gpu="A100",
        ).faults
        == faults
    )


@pytest.mark.parametrize(
    ("more", "culprit"),
    [
        ("  - protobuf=4.21.12\n", None),
        ("  - pip:\n    - protobuf==4.21.12\n", "TensorFlow before 2.12"),
        ("  - protobuf=4.21.12\n  - pip:\n    - wandb==0.12.0\n", "wandb before"),
    ],
)
def test_condas_tensorflow_goes_with_condas_protobuf_and_pips_packages_may_not(check, more, culprit):
    text = "channels: [conda-forge]\ndependencies:\n  - python=3.10\n  - tensorflow=2.11.0=cuda112py310he87a039_0\n"
    findings = check({"environment.yml": text + more}).json["findings"]
    found = [each["summary"] for each in findings if each["cause"] == "package-mismatch"]
    assert len(found) == bool(culprit) and all(culprit in summary for summary in found)


@pytest.mark.parametrize(("bound", "is_warned"), [("~=3.4", True), ("<4.8", True), ("~=4.5", False), ("<4.12", False)])
def test_a_cap_counts_where_even_its_highest_release_would_fail(check, bound, is_warned):
    result = check({"requirements.txt": f"torch==2.7.1\nopencv-python-headless{bound}\n", ".python-version": "3.10"})
    assert result.faults == ([("warning", "package-mismatch")] if is_warned else []) and ".99" not in result.out


@pytest.mark.parametrize(
    ("more", "count"), [("gradio==4.44.1", 1), ("gradio==4.44.1\npydantic==2.10.6", 0), ("gradio==5.23.0", 0)]
)
def test_gradio_is_warned_of_beside_a_pydantic_that_has_moved_on(check, more, count):
    findings = check({"requirements.txt": f"torch==2.7.1\n{more}\n"}).json["findings"]
    assert sum("pydantic" in each["summary"] for each in findings) == count


@pytest.mark.parametrize(
    ("lines", "is_warned"),
    [("torch\ncoqui-tts", True), ("torch\ncoqui-tts[codec]", False), ("torch==2.8.0\ncoqui-tts", False)],
)
def test_a_package_that_needs_a_third_beside_a_new_torch(check, lines, is_warned):
    assert ("unless torchcodec is installed" in check({"requirements.txt": lines}).out) == is_warned


@pytest.mark.parametrize(
    ("lines", "python", "helpers"),
    [
        ("gradio==4.16.0", "3.10", ["starlette"]),
        ("gradio==4.16.0", "3.9", []),
        ("gradio==4.16.0\nfastapi==0.112.0", "3.10", []),
        ("gradio==3.4.1", "3.9", ["httpx"]),
        ("faster-whisper", "3.12", ["av"]),
        ("librosa==0.7.2\nnumpy==1.19.5", "3.8", ["numba"]),
    ],
)
def test_a_helper_that_only_a_pinned_package_brings_is_foreseen(check, lines, python, helpers):
    result = check({"requirements.txt": f"torch==2.4.1\n{lines}\nhuggingface-hub<1\n", ".python-version": python})
    assert re.findall(r"such a release of (\S+)", str(result.json["findings"])) == helpers


def test_an_old_packaging_comes_with_a_setuptools_that_can_build_beside_it(cli):
    files = {"requirements.txt": "torch==1.7.0\ntransformers==4.3.1\n", ".python-version": "3.8"}
    assert {"packaging<22", "setuptools<71"} <= {*patched(cli, files, *hardware("GTX 1080")).split()}


@pytest.mark.parametrize(("release", "plugins"), [("8.2.0", ["openmm-cuda-12==8.2.0"]), ("8.6.1", [])])
def test_a_plugin_that_an_extra_leaves_open_is_held_to_its_release(cli, release, plugins):
    after = patched(cli, {"requirements.txt": f"torch==2.6.0\nopenmm[cuda12]=={release}\n"}, *hardware())
    assert [line for line in after.split() if line.startswith("openmm-")] == plugins


def test_the_line_that_brings_a_framework_is_named(check):
    notes = check({"requirements.txt": "numpy\nopenai-whisper\n"}).json["notes"]
    assert any("requirements.txt:2 names openai-whisper, which brings torch" in note for note in notes)


@pytest.mark.parametrize(
    ("lines", "cap"),
    [
        ("torch\ntorch-geometric", "torch<2.16"),
        ("fastai", "torch<2.16"),
        ("tensorflow[and-cuda]\nkeras-hub", "keras<3.16"),
    ],
)
def test_two_open_lines_whose_newest_releases_fail_together_get_a_cap(cli, lines, cap):
    assert cap in patched(cli, {"requirements.txt": f"{lines}\n"}, *hardware()).split()


@pytest.mark.parametrize(("hub", "verdict"), [("huggingface-hub==0.26.2", "ok"), ("", "warning")])
def test_a_pin_that_holds_an_open_helper_back_is_seen(check, hub, verdict):
    assert (
        check({"requirements.txt": f"torch==2.7.1\ndiffusers==0.31.0\ntransformers\n{hub}"}).json["verdict"] == verdict
    )
