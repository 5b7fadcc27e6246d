"""What is out of step and still loads is a warning."""

import pytest

from envdoctor.model.snapshot import Binary, Library, Load, Package
from envdoctor.rules import judge
from tests.helpers import MATRIX, faults, machine


@pytest.mark.parametrize(("pin", "severity"), [("==2.7.0", "warning"), ("==2.6.0", "error")])
def test_a_companion_of_another_patch_release(pin, severity):
    torchvision = Package("torchvision", "0.22.0+cu126", installer="pip", requires={"torch": pin})
    assert faults(machine(packages=["torch==2.7.1+cu126", torchvision])) == [(severity, "package-mismatch")]


@pytest.mark.parametrize(
    ("name", "version", "severity"), [("onnxruntime-gpu", "1.18.1", "warning"), ("tensorflow", "2.14.1", "error")]
)
def test_an_older_cudnn_minor_stops_only_those_that_check(name, version, severity):
    package = Package(name, version, "11.8", "8.7", gpu_build=True, installer="pip")
    cudnn = Load("libcudnn.so.8", "/lib/libcudnn.so.8", version="8.5.0")
    binary = Binary("/env/main.so", role="main", package=name, loads=(cudnn,))
    assert faults(machine("RTX 3090", packages=[package], binaries=(binary,))) == [(severity, "cudnn-mismatch")]


@pytest.mark.parametrize(("beside", "severity"), [([], "warning"), (["faster-whisper==1.0.3"], "error")])
def test_ctranslate2_needs_cudnn_only_for_speech(beside, severity):
    binary = Binary("/env/ct2.so", role="main", package="ctranslate2", loads=(Load("libcudnn_ops_infer.so.8"),))
    snapshot = machine("RTX 3090", packages=["ctranslate2==4.4.0", *beside], binaries=(binary,))
    assert faults(snapshot) == [(severity, "library-missing")]


def test_a_foreign_cudnn_of_unknown_release_is_no_pass():
    own = Library("9.10.2", "/env/nvidia/cudnn/lib/libcudnn.so.9", origin="pip")
    load = Load("libcudnn.so.9", "/opt/lib/libcudnn.so.9", "LD_LIBRARY_PATH", "9", (own,))
    torch = Package("torch", "2.9.1+cu128", "12.8", "9.8.0", gpu_build=True, installer="pip")
    snapshot = machine(
        packages=[torch], binaries=(Binary("/env/main.so", role="main", package="torch", loads=(load,)),)
    )
    assert faults(snapshot) == [("warning", "library-shadowed")]
    assert judge(snapshot, MATRIX, ["torch"]).exit_status == 3


def test_of_two_nccl_wheels_the_one_that_torch_pins_stays():
    packages = ["torch==2.14.1+cu130", "ctranslate2==4.9.4", "nvidia-nccl-cu12==2.32.7", "nvidia-nccl-cu13==2.30.7"]
    (conflict,) = [f for f in judge(machine(packages=packages), MATRIX).findings if f.cause == "package-conflict"]
    assert conflict.remedies[0].change.remove == ("nvidia-nccl-cu12",)


def test_a_library_for_some_functions_is_missed_with_a_warning():
    loads = (Load("libnvrtc.so.12", "/env/libnvrtc.so.12"), Load("libcufft.so.11"))
    binary = Binary("/env/nvrtc.so", role="main", package="cupy-cuda12x", loads=loads)
    (finding,) = judge(machine(packages=["cupy-cuda12x==14.3.0"], binaries=(binary,)), MATRIX).findings
    assert finding.severity == "warning" and "nvidia-cufft-cu12" in finding.remedies[0].change.install


@pytest.mark.parametrize(
    ("card", "cublas", "is_warned"),
    [("RTX 5090", "12.4.5.8", True), ("RTX 5090", "12.8.4.1", False), ("RTX 4090", "12.4.5.8", False)],
)
def test_a_cublas_from_before_the_card_under_a_framework_that_suits_it(card, cublas, is_warned):
    packages = ["jax==0.7.2", "jaxlib==0.7.2", "jax-cuda12-plugin==0.7.2", f"nvidia-cublas-cu12=={cublas}"]
    assert (("warning", "ptx-jit-only") in faults(machine(card, packages=packages))) == is_warned
