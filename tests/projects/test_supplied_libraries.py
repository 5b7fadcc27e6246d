"""Whether what the files install reaches NVIDIA's libraries."""

import re
import shlex

import pytest

from tests.projects.helpers import hardware, patched


def test_a_second_framework_that_finds_only_another_cuda_is_warned_of(check):
    report = check({"requirements.txt": "tensorflow==2.16.1\ntorch==1.13.1\n"}, gpu="A100", driver="535").json
    assert [(each["severity"], each["cause"]) for each in report["findings"]] == [("warning", "library-missing")]


def test_nvidias_wheels_do_not_help_a_framework_that_never_looks_there(check):
    wheels = "nvidia-cublas-cu12\nnvidia-cudnn-cu12==9.*\n"
    assert check({"requirements.txt": f"{wheels}ctranslate2==4.6.0\n"}).faults == [("warning", "library-missing")]
    assert not check({"requirements.txt": "tensorflow[and-cuda]==2.19.0\n"}).faults


def test_a_release_that_misses_the_wheels_of_its_own_extra_is_warned_of(check):
    assert check({"requirements.txt": "tensorflow[and-cuda]==2.21.0\nnumpy<2.6"}).faults == [
        ("warning", "library-missing")
    ]


@pytest.mark.parametrize(
    ("lender", "borrower", "is_enough"),
    [
        ("torch==2.0.1", "onnxruntime-gpu==1.16.3", True),
        ("torch==1.13.1", "onnxruntime-gpu==1.16.3", False),
        ("-f https://example.invalid\ntorch==2.0.1+cu118", "onnxruntime-gpu==1.16.3", False),
        ("torch==1.13.1", "ctranslate2==3.24.0", True),
    ],
)
def test_a_torch_with_cufft_linked_in_cannot_lend_it(check, lender, borrower, is_enough):
    result = check({"requirements.txt": f"numpy==1.23.5\n{lender}\n{borrower}"}, gpu="A100")
    assert (("warning", "library-missing") not in result.faults) == is_enough


def test_an_old_tensorflow_is_not_served_by_the_wheels_that_torch_brings(check):
    result = check({"requirements.txt": "tensorflow==2.4.0\ntorch==2.0.1\n"}, gpu="V100")
    assert ("warning", "library-missing") in result.faults


def test_a_named_cpu_jax_is_an_error_beside_a_tensorflow_with_no_libraries(check):
    assert ("error", "cpu-only-build") in check({"requirements.txt": "jax==0.4.30\ntensorflow==2.13.0\n"}).faults


def test_a_cudnn_that_suits_a_third_framework_does_not_serve_the_one_that_borrows(check):
    text = "torch==2.1.2\ntensorflow==2.13.0\nonnxruntime-gpu==1.19.2\n"
    assert "only if the machine has cuDNN 9" in str(check({"requirements.txt": text}).json["findings"])


@pytest.mark.parametrize("bystander", [{}, {"onnxruntime": "1.22.0"}])
def test_a_locked_package_is_moved_to_the_release_that_takes_the_frameworks_cudnn(check, bystander):
    pins = {"torch": "2.7.1", "nvidia-cudnn-cu12": "9.5.1.17", "ctranslate2": "4.4.0", "faster-whisper": "1.1.1"}
    lock = "".join(f'[[package]]\nname = "{name}"\nversion = "{pin}"\n' for name, pin in (pins | bystander).items())
    result = check({"poetry.lock": lock})
    assert result.faults == [("warning", "library-missing")]
    assert "ctranslate2 4.8.1" in result.json["findings"][0]["remedies"][0]["summary"]


@pytest.mark.parametrize(("lender", "warns"), [("torch==2.6.0", False), ("accelerate\ntorchvision<0.22", True)])
def test_a_framework_that_no_line_names_is_not_counted_on_to_lend(check, lender, warns):
    result = check({"requirements.txt": f"onnxruntime-gpu==1.20.1\n{lender}\n"})
    assert (("warning", "library-missing") in result.faults) is warns


SPEECH = "torch==2.8.0\nctranslate2==4.5.0\nfaster-whisper==1.1.1\nav<19\n"


def test_torchs_cudnn_does_not_reach_a_package_that_opens_its_parts(cli, check):
    assert check({"requirements.txt": SPEECH}).faults == [("warning", "library-missing")]
    assert "ctranslate2==4.8.1" in patched(cli, {"requirements.txt": SPEECH}, *hardware())


@pytest.mark.parametrize(("kind", "faults"), [("cudnn-runtime", []), ("base", [("warning", "library-missing")])])
def test_an_images_own_cudnn_does(check, kind, faults):
    lines = f"FROM nvidia/cuda:12.6.3-{kind}-ubuntu24.04\nRUN pip install {shlex.join(SPEECH.split())}\n"
    assert check({"Dockerfile": lines}).faults == faults


def test_wheels_that_the_program_must_preload_are_warned_of_as_once_installed(check):
    (finding,) = check({"requirements.txt": "onnxruntime-gpu[cuda,cudnn]==1.22.0\n"}).json["findings"]
    assert finding["severity"] == "warning" and "preload_dlls" in finding["summary"]


@pytest.mark.parametrize(("line", "is_too_old"), [("cudnn==8", True), ("cudnn=8", False)])
def test_condas_double_sign_names_one_release(check, line, is_too_old):
    text = f"channels: [conda-forge]\ndependencies: [python=3.8, cudatoolkit=11.8, {line}, pip: [tensorflow==2.13.1]]"
    assert ("cudnn-mismatch" in [cause for _, cause in check({"environment.yml": text}).faults]) == is_too_old


@pytest.mark.parametrize(
    ("framework", "lacking"),
    [
        ("tensorflow==2.17.0", "nvidia-cuda-runtime-cu12 nvidia-cufft-cu12"),
        (
            "jax==0.4.36 jax-cuda12-plugin==0.4.36",
            "nvidia-cuda-nvcc-cu12 nvidia-cuda-cupti-cu12 nvidia-cuda-runtime-cu12 nvidia-cufft-cu12",
        ),
    ],
)
def test_an_image_that_names_only_some_of_nvidias_wheels_gets_the_rest(check, cli, framework, lacking):
    cudnn = "nvidia-cudnn-cu12" + ("==8.9.7.29" if "tensorflow" in framework else "")
    files = {
        "Dockerfile": f"FROM python:3.11\nRUN pip install {framework} {cudnn} nvidia-cublas-cu12 nvidia-cusolver-cu12\n"
    }
    assert ("error", "library-missing") in check(files).faults
    added = set(patched(cli, files, *hardware()).split()) - set(files["Dockerfile"].split())
    assert added == set(lacking.split())


def test_some_of_nvidias_wheels_are_enough_beside_an_images_own_libraries(check):
    install = "RUN pip install tensorflow==2.17.0 nvidia-cudnn-cu12==8.9.7.29 nvidia-cublas-cu12\n"
    assert not check({"Dockerfile": f"FROM nvidia/cuda:12.3.2-runtime-ubuntu22.04\n{install}"}).faults


def test_some_of_nvidias_wheels_in_a_list_are_a_warning_as_the_machine_may_have_the_rest(check):
    text = "tensorflow==2.17.0\nnvidia-cudnn-cu12==8.9.7.29\nnvidia-cublas-cu12\n"
    assert check({"requirements.txt": text}).faults == [("warning", "library-missing")]


def test_the_cudnn_wheel_brings_cublas(check):
    text = "FROM python:3.11\nRUN pip install ctranslate2==4.6.0 nvidia-cudnn-cu12\nENV LD_LIBRARY_PATH=/wheels\n"
    assert not check({"Dockerfile": text}).faults


def test_an_advised_command_is_for_the_hardware_that_was_named(check):
    (finding,) = check({"requirements.txt": "tensorflow==2.10.1\nnumpy<2\n"}, platform="win-64", gpu="A100").json[
        "findings"
    ]
    assert finding["remedies"][0]["commands"][0].endswith(".yml --gpu A100 --driver 580.95.05 --platform win-64")


@pytest.mark.parametrize(
    ("named", "added"),
    [("", 'nvidia-cublas-cu12 "nvidia-cudnn-cu12==9.*"'), ("nvidia-cublas-cu12 nvidia-cudnn-cu12", None)],
)
def test_a_plain_python_image_gets_the_wheels_and_the_path_to_them(cli, named, added):
    rest = ["USER app", f"RUN pip install ctranslate2==4.6.0 {named}"]
    text = patched(cli, {"Dockerfile": "\n".join(["FROM python:3.11-slim", *rest])}, *hardware())
    wheels = "/usr/local/lib/python3.11/site-packages/nvidia"
    install = [f"RUN pip install --no-cache-dir {added}"] if added else []
    path = f"ENV LD_LIBRARY_PATH={wheels}/cublas/lib:{wheels}/cudnn/lib"
    assert text.splitlines() == ["FROM python:3.11-slim", *install, path, *rest]


@pytest.mark.parametrize("cuda", [11, 12])
def test_an_old_jaxs_extra_takes_a_cudnn_that_it_cannot_load(check, cli, cuda):
    files = {
        "requirements.txt": f"-f https://example.invalid/j.html\njax[cuda{cuda}_pip]==0.4.25\nnumpy<2\nscipy<1.13\n"
    }
    assert ("error", "cudnn-mismatch") in check(files).faults
    assert re.search(rf"nvidia-cudnn-cu{cuda}>=8.\d,<9", patched(cli, files, *hardware()))


def test_libraries_that_are_brought_and_overlooked_are_not_called_absent(check):
    said = check({"requirements.txt": "jax[cuda12]==0.10.1\ntensorflow==2.21.0\n", ".python-version": "3.12"}).out
    assert "does not find all that the files bring" in said and "bring none" not in said


@pytest.mark.parametrize(("framework", "status"), [("jax==0.6.2\njax-cuda12-plugin==0.6.2", 3), ("torch==2.7.1", 0)])
def test_another_packages_cuda_extra_is_not_checked(check, framework, status):
    result = check({"requirements.txt": f"{framework}\nmoseq[cuda]\n", ".python-version": "3.12"})
    assert result.status == status and "what moseq[cuda] brings" in result.out
