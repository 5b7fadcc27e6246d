import os
import random
import re
import subprocess
import tracemalloc

import pytest

from envdoctor.binaries.image import BadBinary
from envdoctor.binaries.inspect import cuda_of_library_name, read_binary, read_image
from envdoctor.binaries.loader import Habits, Loader
from envdoctor.sources.machine.host import Host
from envdoctor.sources.machine.libraries import library_version
from tests.helpers import needs, shared_library, venv_on_disk, wheel

SM80 = "-gencode=arch=compute_80,code=sm_80"


@pytest.fixture
def oracle(lab):
    program = lab("cuobjdump") / "nvidia/cu13/bin/cuobjdump"

    def archs(path, program=program, lists=("--list-elf", "--list-ptx")):
        listed = subprocess.run([program, *lists, path], capture_output=True, text=True).stdout
        return {(kind, int(sm)) for sm, kind in re.findall(r"\.sm_(\d+)[af]?\.(cubin|ptx)", listed)}

    return archs


def ours(path):
    binary = read_binary(str(path))[0]
    return {
        (kind, int(re.search(r"\d+", name)[0]))
        for kind, names in (("cubin", binary.sass), ("ptx", binary.ptx))
        for name in names
    }


def test_every_library_of_a_torch_install_agrees_with_cuobjdump(lab, oracle):
    site = next(lab("torch").glob("lib/*/site-packages"))
    libraries = [
        path
        for folder in ("torch", "torchvision", "nvidia")
        for path in (site / folder).rglob("*.so*")
        if read_image(str(path))
    ]
    found = {path.name: ours(path) for path in libraries}
    assert sum(map(bool, found.values())) > 15
    for path in libraries:
        listed = oracle(path)
        if found[path.name] != listed:  # the PTX of separately compiled parts is listed only on request
            assert listed < found[path.name] <= listed | oracle(path, lists=("--all-fatbin", "--list-ptx")), path.name


@pytest.mark.parametrize("cuda", ["11", "12"])
def test_real_windows_dlls(lab, oracle, cuda):
    curand, runtime = (next((lab("dlls") / cuda).rglob(f"{name}64_*.dll")) for name in ("curand", "cudart"))
    # cuobjdump for Linux reads only ELF, so binutils moves the DLL's section into an object for it.
    subprocess.run(["x86_64-w64-mingw32-objcopy", "-O", "binary", "-j", ".nv_fatb", curand, "section"], check=True)
    subprocess.run(
        ["objcopy", "-I", "binary", "-O", "elf64-x86-64", "--rename-section", ".data=.nv_fatbin", "section", "code.o"],
        check=True,
    )
    old_tool = [lab("driver535") / "usr/bin/cuobjdump"] if cuda == "11" else []  # later ones refuse Kepler code
    assert ours(curand) == oracle("code.o", *old_tool) != set()
    assert read_image(str(runtime)).system == "windows" and library_version(Host(), str(runtime)).startswith(cuda + ".")


def test_programs_of_two_toolkits(lab, oracle, compile_cuda):
    conda = lab("nvcc122")
    old = compile_cuda(
        "-arch=sm_61",
        "-gencode=arch=compute_90a,code=sm_90a",
        f"-L{conda}/lib",
        f"-I{conda}/targets/x86_64-linux/include",
        nvcc=str(conda / "bin/nvcc"),
    )
    new = compile_cuda(
        "-gencode=arch=compute_100f,code=sm_100f", "-gencode=arch=compute_120a,code=[sm_120a,compute_120a]"
    )
    assert (ours(old), ours(new)) == (oracle(old), oracle(new))
    old, new = (read_binary(str(path), thorough=True)[0] for path in (old, new))
    assert (old.sass, old.ptx, old.ptx_version, old.cuda, old.static_runtime) == (
        ("sm_61", "sm_90a"),
        ("compute_61",),
        "8.2",
        "12.2",
        True,
    )
    assert (new.sass, new.ptx) == (("sm_100f", "sm_120a"), ("compute_120a",))


@pytest.fixture
def judge_file(cli, tmp_path):
    environment = venv_on_disk(tmp_path / "empty")
    return lambda path, driver="latest": cli(
        "check", path, "--env", environment, "--gpu", "8.6", "--driver", driver, "--format", "json"
    )


@pytest.mark.parametrize(
    ("flag", "driver", "expected"),
    [
        (SM80, "latest", []),
        ("-gencode=arch=compute_90,code=sm_90", "latest", [("error", "no-kernel-for-gpu")]),
        ("-gencode=arch=compute_80,code=compute_80", "latest", [("warning", "ptx-jit-only")]),
        (SM80, "470", [("error", "driver-too-old")]),
    ],
)
def test_real_programs(compile_cuda, judge_file, flag, driver, expected):
    assert judge_file(compile_cuda(flag), driver).faults[:1] == expected


def test_a_wheel_that_is_not_installed(compile_cuda, judge_file):
    content = compile_cuda("-gencode=arch=compute_90,code=sm_90").read_bytes()
    assert judge_file(wheel("wheels", "op", "1.0", {"op/_C.so": content})).faults == [("error", "no-kernel-for-gpu")]


def test_opencv_built_for_the_previous_card(compile_cuda, cli, tmp_path):
    text = r"General configuration for OpenCV 4.13.0 ===\n  NVIDIA CUDA: YES (ver 13.0, CUFFT)\n    NVIDIA GPU arch: 75\n    NVIDIA PTX archs:\n  cuDNN: NO\n"
    (tmp_path / "info.cu").write_text(f'const char *information = "\\n{text}";')
    library = compile_cuda(
        "-gencode=arch=compute_75,code=sm_75", "-shared", "-Xcompiler=-fPIC", str(tmp_path / "info.cu")
    )
    environment = venv_on_disk(tmp_path / "env")
    (environment / "lib/python3.11/site-packages/cv2.cpython-311-x86_64-linux-gnu.so").write_bytes(library.read_bytes())
    for card, expected in (("7.5", []), ("8.6", [("error", "no-kernel-for-gpu")])):
        result = cli("check", "--env", environment, "--gpu", card, "--driver", "latest", "--format", "json")
        assert result.faults == expected
    assert "envdoctor flags opencv" in result.out


def test_damaged_binaries_get_a_message_in_bounded_memory(compile_cuda, tmp_path):
    original, generator = compile_cuda(SM80, "-cudart=shared").read_bytes(), random.Random(1)
    hot = [0, original.index(b"\x50\xed\x55\xba"), len(original) - 2400]
    refused = 0
    tracemalloc.start()
    for attempt in range(600):
        data = bytearray(original[: generator.randrange(len(original))] if attempt % 4 == 0 else original)
        for _ in range(generator.randrange(1, 12) if attempt % 4 else 0):
            data[generator.choice(hot) + generator.randrange(generator.choice((64, 2400)))] = generator.choice(
                (0, 255, generator.randrange(256))
            )
        (tmp_path / "mutant").write_bytes(data)
        try:
            read_binary(str(tmp_path / "mutant"), thorough=True)
        except BadBinary as error:
            refused += str(error).startswith("it")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert refused > 150 and peak < 16 << 20


def test_damaged_dlls(lab, tmp_path):
    original, generator = next(lab("dlls").rglob("cudart64_12.dll")).read_bytes(), random.Random(2)
    outcomes = set()
    for _ in range(300):
        data = bytearray(original[: generator.choice((len(original), generator.randrange(len(original))))])
        for _ in range(6):
            data[generator.randrange(min(1024, len(data)))] = generator.randrange(256)
        (tmp_path / "mutant.dll").write_bytes(data)
        outcomes.add(read_image(str(tmp_path / "mutant.dll")) is None)
    assert outcomes == {True, False}


@pytest.mark.parametrize("content", [b"", b"#!/bin/sh\n", b"\x7fELF\x02\x01", b"MZ"])
def test_a_file_that_is_no_binary_is_named(judge_file, tmp_path, content):
    (tmp_path / "thing").write_bytes(content)
    result = judge_file(tmp_path / "thing")
    assert result.status == 2 and "thing" in result.err


def test_runtime_names():
    names = (
        "libcudart.so.10.2",
        "libcudart.so.11.0",
        "cudart64_101.dll",
        "cudart64_110.dll",
        "cudart64_12.dll",
        "libcublas.so.10",
    )
    assert [cuda_of_library_name(name) for name in names] == ["10.2", "11", "10.1", "11", "12", None]


@needs("gcc")
@pytest.mark.parametrize("inner", ["", "rpath", "runpath"])
@pytest.mark.parametrize("outer", ["", "rpath", "runpath"])
@pytest.mark.parametrize("variable", ["", "variable", "foreign:variable"])
def test_the_predicted_library_is_the_one_ldd_finds(tmp_path, inner, outer, variable):
    def tag(kind, folder):
        return (
            [f"-Wl,--{'disable' if kind == 'rpath' else 'enable'}-new-dtags,-rpath,$ORIGIN/../{folder}"] if kind else []
        )

    for folder in ("inner", "outer", "variable"):
        runtime = shared_library(tmp_path / folder / "libcudart.so.99")
        middle = shared_library(tmp_path / folder / "libcublas.so.99", runtime, *tag(inner, "inner"))
    foreign = shared_library(tmp_path / "foreign/libcublas.so.99")
    foreign.write_bytes(foreign.read_bytes()[:18] + b"\xf3\x00" + foreign.read_bytes()[20:])  # another processor
    program = shared_library(tmp_path / "bin/program", middle, "-lm", *tag(outer, "outer"))
    variables = {"LD_LIBRARY_PATH": ":".join(str(tmp_path / name) for name in variable.split(":"))} if variable else {}
    listed = subprocess.run(["ldd", program], env={**os.environ, **variables}, capture_output=True, text=True).stdout
    real = {
        name: os.path.realpath(path) if path != "not" else None for name, path in re.findall(r"(\S+) => (\S+)", listed)
    }
    resolutions = Loader(variables).resolve(str(program), read_image(str(program)), everything=True)
    predicted = {r.name: os.path.realpath(r.copies[0][0]) if r.copies else None for r in resolutions}
    assert "libm.so.6" in real and {name: predicted[name] for name in real} == real


@needs("x86_64-w64-mingw32-gcc")
def test_the_windows_search_order(tmp_path):
    def build(path, *more):
        path.parent.mkdir(parents=True, exist_ok=True)
        source = "int f(void); int g(void) { return f(); }" if more else "int f(void) { return 0; }"
        subprocess.run(
            ["x86_64-w64-mingw32-gcc", "-shared", "-o", path, "-xc", "-", "-xnone", *more],
            input=source.encode(),
            check=True,
        )
        return path

    copies = [build(tmp_path / folder / "cudart64_12.dll") for folder in ("program", "windows/System32", "path")]
    module = str(build(tmp_path / "program/module.pyd", copies[0]))
    loader = Loader({"SYSTEMROOT": str(tmp_path / "windows"), "PATH": str(tmp_path / "path")})

    def order(search_path):
        return [
            via for _, via in loader.resolve(module, read_image(module), Habits(links_on_path=search_path))[0].copies
        ]

    assert order(True) == ["its own folder", "System32", "PATH"]
    assert order(False) == ["its own folder", "System32"]  # Python 3.8 and later


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("sm_75", ("error", "no-kernel-for-gpu")),
        ("[sm_75,compute_75]", ("warning", "ptx-jit-only")),
        ("compute_75", ("warning", "ptx-jit-only")),
    ],
)
def test_separately_compiled_code_keeps_its_ptx_apart(compile_cuda, judge_file, code, expected):
    assert judge_file(compile_cuda("-rdc=true", f"-gencode=arch=compute_75,code={code}")).faults == [expected]
