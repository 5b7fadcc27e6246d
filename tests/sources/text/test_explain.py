import io
import re
import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import envdoctor
from envdoctor.matrix.rows import Symptom
from envdoctor.sources.text import read_report
from tests.helpers import MATRIX, SAVED_AS, machine, saved

SMI = """\
| NVIDIA-SMI 610.57.04    KMD Version: 610.57.04    CUDA UMD Version: 13.3 |
|   0  NVIDIA GeForce RTX 2080 ...    Off |   00000000:0C:00.0 Off |       N/A |
| 38%   33C    P8    38W /  250W |     211MiB /   8192MiB |      0%      Default |
"""
NO_KERNEL = "GPU: GTX 1050\ntorch 2.8.0+cu128\nRuntimeError: CUDA error: no kernel image is available for execution on the device\n"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {} GiB. GPU 0 has a total capacity of 24.00 GiB of which {} GiB is free. Including non-PyTorch memory, this process has {} GiB memory in use. Of the allocated memory {} GiB is allocated by PyTorch, and {} GiB is reserved by PyTorch but unallocated."


def facts(text):
    return envdoctor.explain(text).facts


def first(text):
    return envdoctor.explain(text).findings[0]


@pytest.mark.parametrize(
    ("text", "driver", "ceiling", "cards"),
    [
        (SMI, "610.57.04", "13.3", [("7.5", 8192)]),
        (
            "Driver Version : 537.13\nCUDA Version : 12.2\n  Product Name : NVIDIA A100\n FB Memory Usage\n   Total : 40960 MiB\n",
            "537.13",
            "12.2",
            [("8.0", 40960)],
        ),
        (
            "<driver_version>418.43</driver_version><product_name>Tesla T4</product_name><fb_memory_usage>\n<total>15079 MiB</total>",
            "418.43",
            "10.1",
            [("7.5", 15079)],
        ),
        (
            "index, name, driver_version, memory.total [MiB]\n0, NVIDIA L4, 550.90.07, 23034 MiB\n0, NVIDIA L4, 550.90.07, 23034 MiB\n",
            "550.90.07",
            "12.4",
            [("8.9", 23034)],
        ),
        (
            "GPU 0: NVIDIA H200 (UUID: GPU-1)\n  MIG 1g.18gb Device 0: (UUID: MIG-1)\nDriver: 32.0.15.6603",
            "566.03",
            "12.7",
            [("9.0", None)],
        ),
        (
            'Device 0: "Graphics Device"\n CUDA Driver Version / Runtime Version  11.0 / 10.2\n CUDA Capability Major/Minor version number:  6.1',
            None,
            "11.0",
            [("6.1", None)],
        ),
        (
            " CUDA-version: 11070 (12020), cuDNN: 8.9.3\n 0 : compute_capability = 890, cudnn_half = 1, GPU: Some Card",
            None,
            "12.2",
            [("8.9", None)],
        ),
        (
            "GPU 0,1  Tesla V100-SXM2-32GB (arch=7.0)\nDriver version  515.48.07",
            "515.48.07",
            "11.7",
            [("7.0", None)] * 2,
        ),
    ],
)
def test_tool_output(text, driver, ceiling, cards):
    found = facts(text)
    assert (found.driver.version, found.driver.cuda) == (driver, ceiling)
    assert [(gpu.compute_capability, gpu.memory_mib) for gpu in found.gpus] == cards


@pytest.mark.parametrize(
    ("text", "capabilities"),
    [("on my 1050ti", ["6.1"]), ("Card is an NVIDIA QuadroK4200.", ["3.0"]), ("2x RTX3090", ["8.6"] * 2), ("GPU：GEFORCE 1070", ["6.1"]),
     ("Swapped my 3090 for a 5070", ["12.0"]), ("frames are 1440x1080", []), ("line 1080, in forward", []), ("zlib 1.2 h100ab_0", [])],
)  # fmt: skip
def test_cards_as_typed(text, capabilities):
    assert [gpu.compute_capability for gpu in facts(text).gpus] == capabilities


@pytest.mark.parametrize(
    "text",
    ["torch==2.7.1+cu128", "torch      2.7.1+cu128", "pytorch  2.7.1  cuda128_mkl_py311  conda-forge", "  - pytorch=2.7.1=cuda128_py311",
     "### PyTorch version\n\n2.7.1+cu128", "torch 271+cu128", "PyTorch version: 2.7.1\nCUDA used to build PyTorch: 12.8", "Ultralytics 8.3 Python-3.10 torch-2.7.1+cu128"],
)  # fmt: skip
def test_packages_as_listed_and_typed(text):
    torch = facts(text).named("torch")
    assert (torch.version.partition("+")[0], torch.cuda) == ("2.7.1", "12.8")


def test_a_drivers_ceiling_is_not_a_toolkit():
    assert facts(SMI).toolkits == facts("Driver version: 566.03\nCUDA Version: 12.7").toolkits == ()
    assert [t.version for t in facts(r"cuda10.2 and C:\CUDA\v11.8\bin").toolkits] == ["11.8", "10.2"]


@pytest.mark.parametrize(
    "paste",
    [
        *SAVED_AS.values(),
        lambda text: textwrap.indent(text, "> ").encode(),
        lambda text: f"```\n{textwrap.indent(text, '[rank3]: ')}```".encode(),
        lambda text: textwrap.indent(text, "trainer-1  | ").encode(),
        lambda text: text.replace("kernel image", "ker\nnel image").replace(":", "：").encode(),
        lambda text: text.encode("utf-16-le"),
    ],
)
def test_as_really_pasted(cli, paste):
    Path("report.txt").write_bytes(paste(NO_KERNEL))
    result = cli("explain", "report.txt", "--format", "json")
    assert result.faults == [("error", "no-kernel-for-gpu")] and "2.8.0+cu126" in result.out
    assert result.json["findings"][0]["evidence"][0]["what"] == "log"


@pytest.mark.parametrize(
    ("text", "severity", "cause"),
    [
        ("RTX 5090 with torch 2.4.1, nothing works", "error", "no-kernel-for-gpu"),
        (
            "RTX 3090, Driver Version: 535.183.01, torch 2.14.1+cu130; our integration tests fail",
            "error",
            "driver-too-old",
        ),
        ("Windows 10, tensorflow==2.16, no GPU is listed", "error", "platform-unsupported"),
        ("Windows 11 (no WSL), RTX 4070, TensorFlow 2.16.1", "error", "platform-unsupported"),
        ("T4, driver 470.57.02, pytorch 2.4.0 with CUDA 12.4", "error", "driver-too-old"),
        ("my 3090 with nvidia driver 535 and jax[cuda13] 0.7.2", "error", "driver-too-old"),
        ("Arch updated me to nvidia 590.48.01 and my GTX 1060 is gone.", "error", "driver-gpu-unsupported"),
        (
            "Fedora, RTX 3060, nvcc 11.8, gcc 13.2.1. Can't compile any of the samples.",
            "warning",
            "host-compiler-unsupported",
        ),
        ("dlib 19.18 with CUDA 10.2 freezes in training", "warning", "known-bug"),
        ("RuntimeError: CUDA error: device-side assert triggered", "info", "not-environment"),
        ("[WinError 1455] The paging file is too small for this operation to complete", "error", "host-out-of-memory"),
        ("CUDA Error: out of memory in cuda_free(), with 2 GB of 6 GB in use", "warning", "host-out-of-memory"),
        ("Failed to create CUDAExecutionProvider.\n- ONNX Runtime version: 1.10.0", "warning", "library-missing"),
    ],
)
def test_causes(text, severity, cause):
    assert (first(text).severity, first(text).cause) == (severity, cause)


def test_one_message_has_different_causes_on_different_machines():
    message = "Loaded runtime CuDNN library: 8.0.5 but source was compiled with: 8.1.0."
    assert first(message).cause == "cudnn-mismatch"
    assert first(message + " I installed cudnn 8.1.1.").cause == "library-shadowed"


def test_with_the_system_unknown_both_watchdogs_are_answered():
    advice = " ".join(remedy.summary for remedy in first("CUDA_ERROR_LAUNCH_TIMEOUT").remedies)
    assert "TdrDelay" in advice and "Interactive" in advice


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ((2, 1, 23, 22, 0.1), "card is full"),
        ((2, 1, 23, 15, 7), "fragmented"),
        ((2, 1, 4, 3, 0.1), "Another process"),
        ((80, 20, 4, 3, 0.1), "larger than the whole card"),
    ],
)
def test_pytorchs_figures(figures, words):
    assert words in first(OOM.format(*figures)).summary


def test_a_tensorflow_tensor_is_sized():
    finding = first(
        "OOM when allocating tensor with shape[1,64,1024,1024] and type float on /device:GPU:0 by allocator GPU_0_bfc"
    )
    assert "256 MiB" in finding.evidence[-1].value and "already 1" in finding.remedies[0].summary


def test_a_darknet_layer_table_is_summed():
    layers = "".join(f"{n} conv 1024  3 x 3/ 1  5 x 5 x 512 ->  5 x 5 x1024 0.2 BF\n" for n in range(16))
    finding = first(
        f"CUDNN_HALF=1\n0 : compute_capability = 500, cudnn_half = 0, GPU: GeForce GTX 750\nmini_batch = 1\n{layers}Try to set subdivisions=64 in your cfg-file."
    )
    assert "864 MiB of it weights" in finding.evidence[1].value and "tiny model" in finding.remedies[0].summary


def test_a_machines_facts_can_be_added(cli):
    Path("log").write_text("CUDA error: no kernel image is available for execution on the device")
    assert "cu126" in cli("explain", "log", "--from", saved(machine("GTX 1080", packages=["torch==2.14.1+cu130"]))).out


@pytest.mark.parametrize(
    ("content", "status"),
    [(b"", 3), (b"it does not work", 3), (bytes(range(256)) * 99, 2), (b"x" * 20_000_000, 3)],
    ids=range(4),
)
def test_nothing_to_go_on(process, content, status):
    result = process("explain", "-", text=content)
    assert result.status == status and ("nvidia-smi" in result.out or "binary data" in result.err)


def test_errors_in_the_middle_and_on_the_last_line_of_a_long_log():
    filler = b"".join(b"step %d loss 0.%d\n" % (n, n) for n in range(150_000))
    log = io.BytesIO(filler + b"NVRM: GPU has fallen off the bus\n" + filler + b"CUDA_ERROR_LAUNCH_TIMEOUT")
    assert {s.id for s in read_report([("log", log)], MATRIX).sightings} >= {"gpu-off-the-bus", "cuda-launch-timeout"}


@pytest.mark.parametrize("form", ["text", "json", "markdown"])
def test_control_codes_and_markup_stay_inert(cli, form):
    hostile = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e<script>``` [a](javascript:b) @team"
    Path("log").write_text(
        f"GPU 0: NVIDIA <img src=x> (UUID: 1)\nCUDA_ERROR_LAUNCH_TIMEOUT {hostile}", encoding="utf-8"
    )
    out = cli("explain", "log", "--format", form).out
    assert "LAUNCH_TIMEOUT" in out and not re.search("[\x00-\x09\x0b-\x1f\x9b\u202e]", out)
    assert form != "markdown" or not re.search(r"<img|<script|@team", re.sub(r"(?s)```text.*?```", "", out))


def test_xml_entities_are_not_expanded():
    assert (
        facts('<!DOCTYPE a [<!ENTITY e "Tesla T4">]>\n<product_name>&e;</product_name>').gpus[0].source == "nvidia-smi"
    )


def test_no_symptom_pattern_has_an_unbounded_wildcard():
    assert [
        row.id
        for row in MATRIX.rows(Symptom)
        if re.search(r"(?<!\\)[.)][*+]", re.sub(r"\[(\\.|[^]])*]", "x", row.pattern or ""))
    ] == []


FRAGMENTS = [
    "torch",
    "CUDA",
    "cuDNN",
    "Driver Version:",
    "Version",
    "12.1",
    "535.104.05",
    "9" * 30,
    "==",
    "|",
    "\n",
    "GPU 0:",
    "RTX",
    "3090",
    "Product Name :",
    "name, driver_version",
    ",",
    "Tried to allocate",
    "2 GiB",
    "mini_batch = 1",
    "out of memory",
    "sm_",
    "tensorflow",
    "Loaded runtime CuDNN library:",
    "İ",
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(st.characters(min_codepoint=32), max_size=4), max_size=25))
def test_any_text_gets_a_verdict(words):
    from envdoctor.rules import judge

    assert judge(
        read_report([("text", io.BytesIO(" ".join(words).encode("utf-8", "replace")))], MATRIX), MATRIX
    ).exit_status in (0, 1, 3)


@pytest.mark.parametrize(
    "text",
    [
        "RTX 5090, driver 575.57.08. I had torch 2.5.1+cu121 but upgraded to torch 2.8.0+cu128 and now it works.",
        "Upgraded the driver from 470.57.02 to 550.54.15, T4, torch 2.4.0+cu124; works now.",
        "No more CUDA out of memory since I cut the batch, thanks!",
    ],
)
def test_what_is_past_or_denied_raises_no_alarm(text):
    assert envdoctor.explain(text).findings == ()


def test_a_heading_of_the_cards_own_report_is_no_complaint():
    heading = "        Aggregate Uncorrectable SRAM Sources\n            SRAM L2                     : 0\n"
    assert not envdoctor.explain(SMI + heading).findings


def test_a_plugin_that_cannot_start_is_not_called_missing():
    log = """Jax plugin configuration error: Exception when calling jax_plugins.xla_cuda13.initialize()
RuntimeError: jaxlib/cuda/versions_helpers.cc:135: operation cuInit(0) failed: CUDA_ERROR_NO_DEVICE
An NVIDIA GPU may be present on this machine, but a CUDA-enabled jaxlib is not installed. Falling back to cpu."""
    assert [finding.cause for finding in envdoctor.explain(log).findings] == ["gpu-hidden"]
