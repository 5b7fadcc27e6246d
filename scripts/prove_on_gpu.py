"""On a Linux machine with one real card: runs small programs, sound and broken, and holds `check` against each.

Needs nvcc, and tries those packages that this Python has. It changes no setting of the card, and takes a few minutes.
python scripts/prove_on_gpu.py [PROGRAM...]     # further CUDA programs that exit with 0 when they work
"""

import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ENVDOCTOR = (sys.executable, "-m", "envdoctor")
KERNEL = """
__global__ void inner(int *out) { *out = 42; }
#ifdef NESTED
__global__ void outer(int *out) { inner<<<1, 1>>>(out); }
#else
#define outer inner
#endif
int main() {
  int *on_card, value = 0;
  cudaMalloc(&on_card, sizeof value);
  outer<<<1, 1>>>(on_card);
  cudaMemcpy(&value, on_card, sizeof value, cudaMemcpyDeviceToHost);
  return value != 42;
}
"""
PACKAGES = {
    "torch": "import torch; torch.nn.Conv2d(3, 8, 3).cuda()(torch.ones(1, 3, 9, 9).cuda()).sum().item()",
    "torchvision": "import torch, torchvision; torchvision.ops.nms(torch.rand(9, 4).cuda(), torch.rand(9).cuda(), 0.5)",
    "triton": "import torch, triton, triton.language as tl\n@triton.jit\ndef fill(out): tl.store(out, 42.0)\n"
    "x = torch.ones(1, device='cuda'); fill[(1,)](x); assert x.item() == 42",
    "jax": "import jax; assert jax.default_backend() == 'gpu'; print(jax.numpy.linalg.inv(jax.numpy.eye(9)))",
    "cupy": "import cupy; x = cupy.ones((9, 9)); print(x @ x + cupy.sin(x))",
    "numba-cuda": "from numba import cuda\n@cuda.jit\ndef fill(out): out[0] = 42\n"
    "x = cuda.to_device([0]); fill[1, 1](x); assert x.copy_to_host()[0] == 42",
    "onnxruntime": "import onnxruntime; assert 'CUDAExecutionProvider' in onnxruntime.get_available_providers()",
    "opencv": "import cv2; assert cv2.cuda.getCudaEnabledDeviceCount()",
}
ALLOCATOR = (
    "max_split_size_mb=128", "max_split_size_mb:19", "max_split_size_mb:20", "max_split_size_mb:128",
    "expandable_segments:true", "expandable_segments:True", '"expandable_segments:True"', "",
    "max_split_size_mb:128, expandable_segments: False", "garbage_collection_threshold:0.6",
)  # fmt: skip
SETTINGS = {
    "torch": [{"PYTORCH_CUDA_ALLOC_CONF": value} for value in ALLOCATOR],
    "jax": [{"JAX_PLATFORMS": "cpu"}, {"JAX_PLATFORMS": "cuda,cpu"}, {"JAX_PLATFORM_NAME": "cpu"}],
    "triton": [{"CC": "/nowhere/gcc"}],
    "numba-cuda": [{"NUMBA_DISABLE_CUDA": "1"}],
}
SWITCHES = [{name: value} for name in ("CUDA_FORCE_PTX_JIT", "CUDA_DISABLE_PTX_JIT") for value in "01"]
MASKS = (
    "", "-1", "1", "0,0", "0,1", "1,0", "0,-1", '"0"', " 0", "0,", "00", "0 1", "all", "[0]", "cuda:0", "0abc", "+0",
    "{uuid}", "{uuid:.8}", "{uuid},0", "0,{uuid}", "0,{uuid},0", "{uuid},0,{uuid}", "{uuid},{uuid}", "GPU-", "MIG-{uuid}",
)  # fmt: skip
ORDERS = ("PCI_BUS_ID", "FASTEST_FIRST", "pci_bus_id", "PCI", "")


class Cell(NamedTuple):
    name: str
    program: list[str]
    asked: list[str]
    variables: dict[str, str]


def run(command, variables=None) -> subprocess.CompletedProcess:
    shared = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "CUDA_CACHE_DISABLE": "1"}
    return subprocess.run(command, env=os.environ | shared | (variables or {}), capture_output=True, text=True)


def card(field: str) -> str:
    return run(["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]).stdout.strip()


def compiled_programs(work: Path) -> list[str]:
    """For the card's own architecture, and for the oldest and the newest that nvcc knows."""
    known = sorted(int(name[3:]) for name in run(["nvcc", "--list-gpu-code"]).stdout.split())
    (work / "kernel.cu").write_text(KERNEL)
    builds = {"flags": run([*ENVDOCTOR, "flags", "nvcc"]).stdout.split()}
    for sm in (card("compute_cap").replace(".", ""), known[0], known[-1]):
        for kind, code in {"native": f"sm_{sm}", "ptx": f"compute_{sm}", "both": f"[sm_{sm},compute_{sm}]"}.items():
            target = f"-gencode=arch=compute_{sm},code={code}"
            builds[f"{kind}{sm}"] = [target]
            builds[f"{kind}{sm}-rdc"] = [target, "-rdc=true"]
            builds[f"{kind}{sm}-nested"] = [target, "-rdc=true", "-DNESTED"]
        builds[f"lto{sm}"] = [f"-arch=sm_{sm}", "-rdc=true", "-dlto"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        pool.map(lambda name: run(["nvcc", *builds[name], work / "kernel.cu", "-o", work / name]), builds)
    return [str(work / name) for name in builds if (work / name).exists()]


def program_cells(programs: list[str]) -> list[Cell]:
    uuid = card("uuid")
    masks = [{"CUDA_VISIBLE_DEVICES": mask.format(uuid=uuid)} for mask in MASKS]
    pairs = [(programs[0], variables) for variables in (*masks, *({"CUDA_DEVICE_ORDER": each} for each in ORDERS))]
    pairs += [(program, {}) for program in programs]
    pairs += [(program, switch) for program in programs if "-" not in Path(program).name for switch in SWITCHES[1::2]]
    pairs += [(programs[1], switch) for switch in SWITCHES[::2]]
    return [Cell(Path(program).name, [program], [program], variables) for program, variables in pairs]


def package_cells(work: Path) -> list[Cell]:
    installed = [each.name.lower() for each in importlib.metadata.distributions()]
    cells = []
    for name, code in PACKAGES.items():
        if any(each.startswith(name) for each in installed):
            (file := work / f"try-{name}.py").write_text(code + "\n")
            for variables in ({}, {"CUDA_VISIBLE_DEVICES": ""}, *SWITCHES[1::2], *SETTINGS.get(name, ())):
                cells.append(Cell(name, [sys.executable, str(file)], ["--require", name], variables))
    return cells


def outcome(cell: Cell) -> str:
    works = run(cell.program, cell.variables).returncode == 0
    checked = run([*ENVDOCTOR, "check", *cell.asked, "--format", "json"], cell.variables)
    # A fault of another package is true or false in that package's own cell.
    found = [each for each in json.loads(checked.stdout)["findings"] if not is_of_other_package(each, cell)]
    errors = [each for each in found if each["severity"] == "error"]
    word = "agree" if works != bool(errors) else "false error" if works else "false OK"
    if word == "false OK" and any(each["severity"] == "warning" for each in found):
        word = "warned"
    print(f"{word:12}{cell.name} {cell.variables or ''} {[each['summary'] for each in errors] or ''}", flush=True)
    return word


def is_of_other_package(finding: dict, cell: Cell) -> bool:
    needed = (cell.name, "torch") if cell.name in ("torchvision", "triton") else (cell.name,)
    return any(finding["summary"].startswith(name) for name in PACKAGES if name not in needed)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        cells = program_cells([*compiled_programs(Path(folder)), *sys.argv[1:]]) + package_cells(Path(folder))
        with ThreadPoolExecutor(min(12, os.cpu_count() or 1)) as pool:
            outcomes = list(pool.map(outcome, cells))
    print(dict(Counter(outcomes)))
    return int(any(word.startswith("false") for word in outcomes))


if __name__ == "__main__":
    sys.exit(main())
