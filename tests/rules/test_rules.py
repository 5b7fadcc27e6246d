from dataclasses import replace

import pytest

from envdoctor.model.provenance import Place
from envdoctor.model.snapshot import (
    Binary,
    Compiler,
    Damage,
    Driver,
    Environment,
    Event,
    Library,
    Load,
    Package,
    System,
    Toolkit,
    Trial,
)
from envdoctor.render.text import headline
from envdoctor.rules import judge
from tests.helpers import MATRIX, commands, faults, machine, saved, write

TORCH = "torch==2.14.1+cu130"


def first(snapshot, **policy):
    return judge(snapshot, MATRIX, **policy).findings[0]


@pytest.mark.parametrize(
    ("card", "driver", "package", "expected"),
    [
        ("RTX 4090", "580.65.06", TORCH, []),
        ("RTX 4090", "535.104.05", "torch==2.8.0+cu128", []),
        ("RTX 4090", "535.104.05", TORCH, [("error", "driver-too-old")]),
        ("GTX 1080", "580.65.06", TORCH, [("error", "no-kernel-for-gpu")]),
        ("GTX 1080", "535.104.05", TORCH, [("error", "no-kernel-for-gpu")]),
        ("GTX 1080", "590.48.01", "torch==2.14.1+cu126", [("error", "driver-gpu-unsupported")]),
        ("RTX 5090", "550.54.14", TORCH, [("error", "driver-gpu-unsupported")]),
        ("RTX 5090", "580.65.06", "tensorflow==2.21.0", [("warning", "ptx-jit-only")]),
        ("RTX 2080", "418.39", "torch==1.12.1+cu102", [("error", "driver-too-old")]),
        ("RTX 2080", "450.51.06", "torch==1.12.1+cu113", [("error", "driver-too-old")]),
        ("RTX 2080", "450.80.02", "torch==1.12.1+cu113", []),
        ("RTX 4090", "580.65.06", "torch==2.13.0+cpu", [("error", "cpu-only-build")]),
        ("RTX 5090", "580.65.06", "torch==2.7.1+cu118", [("error", "no-kernel-for-gpu")]),
    ],
)
def test_verdicts(card, driver, package, expected):
    assert faults(machine(card, driver, [package])) == expected


@pytest.mark.parametrize(
    ("card", "driver", "installed", "platform", "pins"),
    [
        ("GTX 1080", "580", ["torch==2.16.0+cu132"], "linux-64", "torch==2.14.1+cu126 --index-url"),
        (
            "RTX 4090",
            "535",
            [TORCH, "torchvision==0.29.1+cu130"],
            "linux-64",
            "torch==2.14.1+cu126 torchvision==0.29.1+cu126",
        ),
        ("RTX 5090", "570.153", ["torch==2.6.0+cu124"], "linux-64", "torch==2.7.1+cu128"),
        ("RTX 4090", "581.29", ["torch==2.14.1+cpu"], "win-64", "torch==2.14.1+cu130 --index-url"),
        ("RTX 4090", "580", ["torch==2.13.0+cpu"], "linux-64", "torch===2.13.0"),
    ],
)
def test_the_fix_is_the_nearest_build_that_works(card, driver, installed, platform, pins):
    assert pins in commands(first(machine(card, driver, installed, platform)))


def test_no_driver_is_advised_that_drops_the_card():
    advice = first(machine("GTX 1080", "470.57.02", ["torch==2.14.1+cu126"])).remedies[-1].summary
    assert "up to the 580 series" in advice
    assert not any(
        "driver" in r.summary for r in first(machine("Tesla K80", "470.57.02", ["torch==2.4.1+cu121"])).remedies
    )


def test_a_second_card_left_out_is_a_warning_with_both_ways_out():
    finding = first(machine(["GTX 1080", "RTX 3090"], packages=[TORCH]))
    assert (
        finding.severity == "warning" and "CUDA_VISIBLE_DEVICES=0" in commands(finding) and "cu126" in commands(finding)
    )


@pytest.mark.parametrize(
    ("ptx_version", "driver", "expected"),
    [("8.2", "535", ("warning", "ptx-jit-only")), ("8.7", "535", ("error", "ptx-too-new"))],
)
def test_ptx_needs_a_driver_that_knows_it(ptx_version, driver, expected):
    program = Binary("/bin/x", ptx=("compute_75",), ptx_version=ptx_version, cuda="12")
    assert faults(machine(driver=driver, binaries=(program,))) == [expected]


def test_a_few_extra_kernels_do_not_make_a_card_supported():
    library = Binary(
        "libtorch_cuda.so",
        ("sm_61", "sm_86"),
        containers={"sm_86": 474, "sm_61 sm_86": 1},
        role="main",
        package="torch",
    )
    assert faults(machine("GTX 1080", packages=["torch==9.0.0+cu126"], binaries=(library,))) == [
        ("error", "no-kernel-for-gpu")
    ]


def test_new_cudnn_lacks_pascal_although_tensorflow_has_it():
    packages = ["tensorflow==2.21.0", "nvidia-cudnn-cu12==9.29.0.40"]
    finding = first(machine("GTX 1080", packages=packages, cudnn=(Library("9.29.0.40", origin="pip"),)))
    assert finding.cause == "no-kernel-for-gpu" and "nvidia-cudnn-cu12==9.10.2.21" in commands(finding)


def test_no_card_is_an_error_only_with_a_gpu_build_or_a_demand():
    empty = replace(machine(), gpus=(), driver=Driver(state="no-card"))
    assert faults(replace(empty, packages=(Package("torch", "2.13.0+cpu"),))) == [("warning", "no-gpu")]
    assert faults(replace(empty, packages=(Package("torch", "2.14.1+cu130"),))) == [("error", "no-gpu")]
    assert faults(empty, require=["gpu"]) == [("error", "no-gpu")]
    assert "macOS" in first(replace(empty, os="macos")).summary


def test_unknown_is_neither_a_pass_nor_an_error():
    assert judge(replace(machine(packages=[TORCH]), driver=Driver(state="unknown")), MATRIX).exit_status == 3
    assert judge(machine(packages=["torch==9.0.0+cu130"]), MATRIX).verdict == "unknown"


def test_opencv_without_cuda_depends_on_its_company():
    opencv = Package("opencv-python", "4.12.0.88", gpu_build=False)
    assert faults(machine(packages=[opencv])) == [("warning", "cpu-only-build")]
    assert faults(machine(packages=[opencv, TORCH])) == []
    assert faults(machine(packages=[opencv, TORCH]), require=["opencv"]) == [("error", "cpu-only-build")]


@pytest.mark.parametrize(
    ("packages", "expected"),
    [
        (["onnxruntime==1.23.2", "onnxruntime-gpu==1.23.2"], ("error", "package-conflict")),
        (["cupy-cuda11x==13.6.0", "cupy-cuda12x==13.6.0"], ("error", "package-conflict")),
        (["opencv-python==4.12.0.88", "opencv-python-headless==4.12.0.88"], ("warning", "package-conflict")),
        (["torch==2.14.1+cu126", "torchvision==0.29.2+cu132"], ("error", "package-mismatch")),
        ([TORCH, Package("torchvision", "0.28.0", requires={"torch": "==2.13.0"})], ("error", "package-mismatch")),
        (["jax==0.7.1", "jaxlib==0.7.1", "jax-cuda12-plugin==0.6.2"], ("error", "package-mismatch")),
        (["tensorflow==2.15.1", "numpy==2.1.0"], ("error", "package-mismatch")),
        ([Package("dlib", "19.18", cuda="10.2", gpu_build=True, sass=("sm_89",))], ("warning", "known-bug")),
    ],
)
def test_packages_that_do_not_go_together(packages, expected):
    assert faults(machine(packages=packages))[0] == expected


def test_a_wheel_that_hides_a_cuda_opencv():
    built = Package("opencv", "4.12.0", "12.6", gpu_build=True, sass=("sm_89",), installer="source")
    finding = first(machine(packages=[Package("opencv-python", "4.12.0.88", gpu_build=False, installer="pip"), built]))
    assert "hides" in finding.summary and commands(finding).endswith("uninstall -y opencv-python")


@pytest.mark.parametrize(
    ("winner", "expected"),
    [("9.1.0", [("error", "library-shadowed")]), ("9.5.0", [("warning", "library-shadowed")]), ("9.12.0", [])],
)
def test_shadowing_is_an_error_only_when_the_winner_is_incompatible(winner, expected):
    own = Library("9.10.2", "/env/nvidia/cudnn/lib/libcudnn.so.9", origin="RUNPATH")
    load = Load("libcudnn.so.9", "/opt/cudnn/libcudnn.so.9", "LD_LIBRARY_PATH", winner, (own,))
    library = Binary("libtensorflow_cc.so.2", role="main", package="tensorflow", loads=(load,))
    assert faults(machine(packages=["tensorflow==2.19.1"], binaries=(library,))) == expected


def test_glibc_too_old():
    program = Binary("/bin/x", ("sm_89",), glibc="2.34")
    assert faults(machine(binaries=(program,), system=System(glibc="2.17"))) == [("error", "platform-unsupported")]


def test_a_toolkit_earns_a_warning_at_most_unless_nvcc_is_required():
    toolkit = Toolkit("13.0.88", "/cuda", "/cuda/bin/nvcc", "PATH", 0, True, {"gcc": (0, 15)})
    snapshot = machine("GTX 1080", toolkits=(toolkit,), compilers=(Compiler("gcc", "16.1.1"),))
    assert faults(snapshot) == [("warning", "toolkit-lacks-arch"), ("warning", "host-compiler-unsupported")]
    assert {severity for severity, _ in faults(snapshot, require=["nvcc"])} == {"error"}
    assert faults(machine(), require=["nvcc"]) == [("error", "nvcc-missing")]


@pytest.mark.parametrize(
    ("demand", "met"),
    [("gpu", True), ("gpu>=2", False), ("vram>=24GiB", True), ("vram >= 32 GB", False), ("cuda>=12.1", True),
     ("cuda>=13.2", False), ("cc>=8.0", True), ("torch", True), ("torch==2.14", True), ("torch<2", False), ("jax", False)],
)  # fmt: skip
def test_demands(demand, met):
    assert faults(machine(packages=[TORCH]), require=[demand]) == ([] if met else [("error", "requirement-unmet")])


def test_three_cuda_numbers_are_no_conflict():
    snapshot = machine(
        "RTX 3060", "566.03", ["tensorflow==2.7.0"], "win-64",
        toolkits=(Toolkit("11.8.89", used_for_builds=True),), runtimes=(Library("11.3.109", origin="conda"),),
    )  # fmt: skip
    report = judge(snapshot, MATRIX)
    assert report.verdict == "ok"
    assert all(
        words in report.ruled_out[0]
        for words in ("do not conflict", "12.7 is the newest", "11.8 is a toolkit", "11.3 is the env")
    )


def test_tensorflow_on_native_windows_gets_both_ways_out():
    finding = first(machine(driver="566.03", packages=["tensorflow==2.16.1"], platform="win-64"))
    assert (
        finding.cause == "platform-unsupported"
        and "wsl --install" in commands(finding)
        and "tensorflow==2.10" in commands(finding)
    )


@pytest.mark.parametrize(
    ("card", "tdr", "events", "severity"),
    [
        ("RTX 3060", {}, (), "info"),
        ("GTX 970", {}, (), "warning"),
        ("GTX 970", {"TdrDelay": 60}, (), "info"),
        ("RTX 3060", {}, (Event("reset", 4101),), "warning"),
        ("RTX 3060", {}, (Event("bugcheck", 0x116),), "warning"),
        ("RTX 3060", {}, (Event("bugcheck", 0x1A),), "info"),
        ("RTX 3060", {"TdrDelay": "'60', which is not a DWORD"}, (), "warning"),
    ],
)
def test_the_watchdog_does_not_cry_wolf(card, tdr, events, severity):
    finding = first(machine(card, "566.03", platform="win-64", system=System(tdr=tdr), events=events))
    assert (finding.cause, finding.severity) == ("watchdog-timeout", severity)
    assert not any("TdrLevel" in remedy.summary for remedy in finding.remedies)


def test_wsl_uses_windows_minimums_and_sends_fixes_to_windows():
    finding = first(machine("RTX 3090", "526.98", ["torch==2.14.1+cu126"], os="wsl"))
    assert finding.cause == "driver-too-old" and "in Windows, never inside WSL" in finding.remedies[-1].summary


def test_jetson_is_not_judged_by_desktop_tables():
    torch = Package("torch", "2.5.0a0", "12.6", gpu_build=True, sass=("sm_87",))
    jetson = replace(
        machine("Jetson AGX Orin", packages=[torch], system=System(jetson="36.4")), driver=Driver("540.4.0", "12.6")
    )
    assert judge(jetson, MATRIX).verdict == "ok"


def test_stray_pip():
    environment = Environment("/env", kind="conda", strays={"pip": "/usr/bin/pip"})
    assert faults(machine(environment=environment)) == [("warning", "wrong-environment")]


def test_a_real_run_stands_over_the_prediction():
    assert faults(machine("GTX 1080", packages=[TORCH], trials=(Trial("torch", "ok"),))) == [
        ("warning", "no-kernel-for-gpu")
    ]
    failed = Trial("torch", "failed", "RuntimeError: CUDA error: uncorrectable ECC error encountered")
    assert faults(machine(packages=[TORCH], trials=(failed,))) == [("error", "hardware-fault")]


def test_a_cuda_opencv_that_is_found_first_is_not_hidden():
    built = Package("opencv", "4.12.0", "12.6", gpu_build=True, sass=("sm_89",), installer="source", location="/built")
    wheel = Package("opencv-python", "4.12.0.88", gpu_build=False, installer="pip", location="/site")
    assert faults(machine(packages=[wheel, built], environment=Environment(site_packages=("/built", "/site")))) == []


def test_no_build_serves_a_card_that_its_cuda_has_dropped():
    assert faults(machine("GTX 1080", packages=["torch==9.0.0+cu130"])) == [("error", "no-kernel-for-gpu")]


def test_a_required_program_is_not_passed_on_libraries_that_it_may_never_preload():
    load = Load("libcublas.so.13", "/env/nvidia/cu13/lib/libcublas.so.13", Place.NVIDIA_WHEELS)
    provider = Binary("provider.so", ("sm_89",), role="main", package="onnxruntime-gpu", loads=(load,))
    snapshot = machine(packages=["onnxruntime-gpu==1.32.0", "cutout==2.0"], binaries=(provider,))
    assert judge(snapshot, MATRIX, ["onnxruntime"]).exit_status == 0
    assert judge(snapshot, MATRIX, ["cutout"]).exit_status == 3


@pytest.mark.parametrize(("release", "severity"), [("1.27.0", "error"), ("1.32.0", "warning")])
def test_onnxruntime_without_cudnn(release, severity):
    provider = Binary("provider.so", ("sm_89",), role="main", package="onnxruntime-gpu", loads=(Load("libcudnn.so.9"),))
    snapshot = machine(packages=[f"onnxruntime-gpu=={release}"], binaries=(provider,))
    assert faults(snapshot) == [(severity, "library-missing")]


def test_numba_that_refuses_numpy_fails_a_required_program_that_uses_it():
    numba = Package("numba", "0.60.0", requires={"numpy": "<2.1,>=1.22"})
    snapshot = machine(packages=[TORCH, numba, "numpy==2.4.0", Package("listener", "1.0", requires={"numba": ""})])
    assert faults(snapshot) == [("warning", "package-mismatch")]
    assert faults(snapshot, require=["listener"]) == [("error", "package-mismatch")]


def test_a_framework_in_doubt_is_not_said_to_work():
    doubtful = Package("tensorflow", "2.19.1", damage=Damage(outdated={"protobuf": ">=3.20.3"}))
    assert headline(judge(machine(packages=[doubtful]), MATRIX)).startswith("GPU work may fail: tensorflow 2.19.1 asks")


def test_an_unconfirmed_row_raises_no_error_alone(cli, monkeypatch):
    row = '{ variants = ["cu128"], versions = "2.8", platforms = ["linux-64"], sass = "75", source = "a rumour", basis = "unconfirmed" }'
    write(".", {"site.toml": f'schema = 2\nname = "torch"\n[rows]\narchitectures = [{row}]\n'})
    monkeypatch.setenv("ENVDOCTOR_MATRIX_OVERLAY", "site.toml")
    result = cli("check", "--from", saved(machine(packages=["torch==2.8.0+cu128"])), "--format", "json")
    assert result.faults == [("warning", "no-kernel-for-gpu")]


@pytest.mark.parametrize(("jaxlib", "is_refused"), [("0.6.2", True), ("0.4.30", False), ("0.4.28", False)])
def test_jax_refuses_a_later_jaxlib_even_where_another_framework_does_the_work(jaxlib, is_refused):
    snapshot = machine(packages=["torch==2.8.0+cu128", "jax==0.4.30", f"jaxlib=={jaxlib}"])
    assert (("error", "package-mismatch") in faults(snapshot)) == is_refused


def test_a_framework_that_compiles_when_it_trains_needs_some_sign_of_libdevice():
    packages = ["tensorflow==2.13.1"]
    assert ("warning", "nvcc-missing") in faults(machine(packages=packages))
    assert not faults(machine(packages=packages, variables={"XLA_FLAGS": "--xla_gpu_cuda_data_dir=/opt/cuda"}))
    assert not faults(machine(packages=[*packages, "nvidia-cuda-nvcc-cu11==11.8.89"]))
    assert not faults(machine(packages=["tensorflow==2.10.1"]))


@pytest.mark.parametrize(("installer", "found"), [("conda", [("warning", "package-mismatch")]), ("pip", [])])
def test_only_condas_old_torch_minds_a_new_mkl(installer, found):
    torch = Package("torch", "1.12.1", cuda="11.3", gpu_build=True, installer=installer)
    assert faults(machine("RTX 3090", packages=[torch, "mkl==2025.0.0"])) == found


def test_a_plugin_of_jaxs_own_release_is_no_mismatch_where_jaxlib_does_not_check():
    assert not faults(machine(packages=["jax==0.4.35", "jaxlib==0.4.34", "jax-cuda12-plugin==0.4.35"]))


@pytest.mark.parametrize(("setuptools", "is_warned"), [(None, True), ("82.0.0", True), ("80.9.0", False)])
def test_a_package_that_needs_an_old_setuptools_fails_without_any_too(setuptools, is_warned):
    own = Package("imageio-ffmpeg", "0.4.7", installer="pip", location="/env/site-packages")
    snapshot = machine(packages=[own, *([f"setuptools=={setuptools}"] if setuptools else [])])
    assert faults(snapshot) == [("warning", "package-mismatch")] * is_warned


def test_a_slow_start_is_not_told_to_install_the_same_build_for_want_of_a_later_python():
    snapshot = machine("RTX 5090", packages=["onnxruntime-gpu==1.23.2"], python="3.10")
    (finding,) = (each for each in judge(snapshot, MATRIX).findings if each.cause == "ptx-jit-only")
    assert not any("pip install" in command for command in commands(finding))


@pytest.mark.parametrize(("plugins", "is_for_the_cpu"), [([], True), (["jax-cuda12-plugin==0.4.30"], False)])
def test_condas_jax_is_for_the_cpu_if_its_jaxlib_is(plugins, is_for_the_cpu):
    builds = {"jax": "pyhd8ed1ab_0", "jaxlib": "cpu_py311hd4e2aaf_2"}
    packages = [Package(name, "0.4.30", installer="conda", build=build) for name, build in builds.items()]
    causes = [each.cause for each in judge(machine(packages=[*packages, *plugins]), MATRIX).findings]
    assert ("cpu-only-build" in causes) == is_for_the_cpu
