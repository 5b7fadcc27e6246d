"""A page for each cause. `explain CAUSE` and docs/causes.md are both made from this text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from envdoctor.model.causes import Cause
from envdoctor.render.terminal import Page


class CausePage(NamedTuple):
    meaning: str
    why: str
    fix: str


PAGES: dict[str, CausePage] = {name: CausePage(*texts) for name, *texts in (
    (Cause.NO_GPU, "No NVIDIA card was found.",
     "It is an error only when a GPU build is installed or something is required; otherwise a warning. CUDA does not run on macOS.",
     "On a login node or in an image build, name the card that the job will get with `--gpu` and `--driver`."),
    (Cause.NO_DRIVER, "The driver is absent or not loaded.",
     "On Linux the usual reasons are nouveau holding the card, Secure Boot refusing an unsigned module, and a new kernel for which the module was never built.",
     "Install your distribution's driver package, within the range of versions that the finding names, and restart."),
    (Cause.DRIVER_LIBRARY_MISMATCH, "The kernel module and the driver's libraries are different versions.",
     "An update replaced the libraries while the old module stayed loaded, or two driver installs overlap.",
     "Restart. If that does not help, remove one of the two installs."),
    (Cause.DRIVER_UNRESPONSIVE, "The driver hangs or crashes when asked.",
     "envdoctor asks in a child process, and calls it a hang only when the driver falls silent. A slow driver that keeps answering is waited for, up to six times `--timeout`.",
     "Try a longer `--timeout`. Otherwise end stuck GPU processes or restart, and read the kernel log for Xid errors."),
    (Cause.DRIVER_TOO_OLD, "The driver is too old for the CUDA runtime in use.",
     "From CUDA 11 a driver runs native code of its whole major: CUDA 12.8 runs on a 12.2 driver, and CUDA 13 does not. Before 11, each release needs its own driver.",
     "Install the framework's build for an older CUDA, which needs no administrator; or update the driver."),
    (Cause.DRIVER_GPU_UNSUPPORTED, "The driver is too old or too new for the card.",
     "Kepler ends with the 470 series; Maxwell, Pascal and Volta end with 580. On Linux, Blackwell needs the open kernel modules.",
     "Install a driver from the range that the finding names. The newest is not always right."),
    (Cause.PTX_TOO_NEW, "The driver cannot compile this PTX.",
     "The program has no native code for the card, only PTX, and a driver understands PTX only up to its own CUDA level.",
     "Rebuild with native code for the card (`envdoctor flags`), or update the driver."),
    (Cause.GPU_HIDDEN, "A card exists, but this program may not use it.",
     "CUDA_VISIBLE_DEVICES is empty or ends at an invalid entry, another variable keeps CUDA or one framework from starting, a container was started without the GPU, or permissions, MIG or the compute mode forbid it.",
     "Unset the variable, start the container with `--gpus all`, or ask the scheduler for a GPU."),
    (Cause.WRONG_LIBCUDA, "The libcuda that gets loaded is not the driver's.",
     "A toolkit's `stubs` folder is only for linking. A `compat` folder works only on data-centre cards. Inside WSL, a Linux driver displaces the Windows one.",
     "Take that folder out of LD_LIBRARY_PATH, or remove the Linux driver packages from WSL."),
    (Cause.NO_KERNEL_FOR_GPU, "A binary or library holds no code that this card can run.",
     "Native code runs on later cards of the same major (sm_86 runs on 8.9), and PTX on any later card. It is a warning when CUDA's device 0 works and only another card is left out.",
     "Install a build that covers the card, or rebuild. A newer driver does not help."),
    (Cause.PTX_JIT_ONLY, "It runs only by compiling its kernels at start-up.",
     "The first launch can take many minutes, and is repeated whenever the driver's cache is too small to keep the result. It is an error for a framework that brings the libraries of CUDA 10 or earlier, which fail on later cards.",
     "Install or make a build with native code for the card; otherwise raise CUDA_CACHE_MAXSIZE."),
    (Cause.MULTIPLE_TOOLKITS, "Several CUDA toolkits are installed.",
     "That is normal. Installed frameworks bring their own runtime, and a toolkit matters only for compiling. It is a warning when CUDA_HOME and PATH disagree.",
     "Usually nothing. Otherwise point CUDA_HOME and PATH at the same toolkit."),
    (Cause.TOOLKIT_LACKS_ARCH, "nvcc cannot target the card or the requested architecture.",
     "CUDA 12 dropped Kepler, and CUDA 13 dropped Maxwell, Pascal and Volta. Blackwell needs 12.8.",
     "Build with a toolkit that can, and with the flags from `envdoctor flags`."),
    (Cause.NVCC_MISMATCH, "nvcc does not suit the framework.",
     "PyTorch compiles extensions only with an nvcc of its own CUDA major. Running PyTorch needs no nvcc.",
     "Point CUDA_HOME at a toolkit of that major; `envdoctor env torch build` makes an environment with one."),
    (Cause.NVCC_MISSING, "Something must be compiled, and no nvcc is found.",
     "The driver and the frameworks' wheels do not include the compiler.",
     "Install a toolkit without its driver, or use `envdoctor env build`."),
    (Cause.HOST_COMPILER_UNSUPPORTED, "gcc, clang or MSVC is outside the toolkit's range.",
     "The range is in the toolkit's own host_config.h. CUDA 11.7 to 12.3 refuse MSVC 14.40 and later, although their message names Visual Studio 2022 as supported.",
     "Install an accepted compiler beside the present one and pass it with `-ccbin`, or use a newer toolkit."),
    (Cause.BUILD_SETUP, "The build cannot find or use the toolkit.",
     "CUDA_HOME points at no toolkit, or Visual Studio lacks CUDA's integration, as happens when it was installed after CUDA.",
     "Correct the variable, or run the CUDA installer again for its Visual Studio integration."),
    (Cause.LIBRARY_MISSING, "A needed library is not found.",
     "It is not installed, is of another major, or lies where the loader does not look. From Python 3.8, Windows does not search PATH for an extension's DLLs.",
     "Install the library into the environment, or add its folder as the finding shows."),
    (Cause.LIBRARY_SHADOWED, "Another copy of a library wins the search.",
     "LD_LIBRARY_PATH goes before a library's RUNPATH, though not before its RPATH. It is an error only when the winner is incompatible.",
     "Take the winner's folder off the path. `envdoctor check -v` lists every copy."),
    (Cause.CUDNN_MISMATCH, "cuDNN does not suit the framework or the CUDA runtime.",
     "The loaded cuDNN must have the major that the framework was built with, and at least its minor.",
     "Install the cuDNN that the finding names. 9.10.2.21 is the last for Maxwell, Pascal and Volta."),
    (Cause.CPU_ONLY_BUILD, "The package was built without CUDA.",
     "Plain `pip install torch` on Windows gives a CPU build, as do all OpenCV wheels. For OpenCV and dlib it is a warning unless required, and info beside a working GPU framework.",
     "Install the CUDA build that the finding names, or build from source with `envdoctor flags`."),
    (Cause.PACKAGE_MISMATCH, "Companion packages have incompatible versions or ABIs.",
     "torchvision, torchaudio and compiled extensions are tied to one torch and one CUDA major; modules built for NumPy 1 fail under NumPy 2.",
     "Install them together from one index, or rebuild the extension."),
    (Cause.PACKAGE_CONFLICT, "Two packages overwrite each other's files.",
     "onnxruntime and onnxruntime-gpu, the OpenCV wheels and the CuPy wheels each share one folder, and the last installed wins.",
     "Remove all but one, then reinstall that one, since the removal takes its files too."),
    (Cause.PLATFORM_UNSUPPORTED, "There is no GPU build for this system.",
     "TensorFlow after 2.10 and JAX cannot use a GPU on native Windows. A binary can also need a newer glibc than the system has.",
     "Use WSL2, or TensorFlow 2.10 (`envdoctor env tensorflow==2.10`); for glibc, a conda-forge build or a container."),
    (Cause.WRONG_ENVIRONMENT, "`python`, `pip` and the activated environment disagree, or the environment is broken.",
     "Packages then land in one environment while the program runs in another. An environment breaks when the Python it was made with is removed or upgraded.",
     "Install with `python -m pip`, and activate the environment again. Make a broken one again, with the command that `check` prints."),
    (Cause.WATCHDOG_TIMEOUT, "Windows TDR or the X watchdog ends long kernels.",
     "A card that drives a display must yield within about two seconds. The default is info; it is a warning when resets were recorded, or the card is older than Pascal and cannot be interrupted.",
     "Best first: compute on a card with no display, make kernels shorter, then lengthen the delay (`envdoctor fix --tdr-delay 60`). Microsoft advises against that edit, and envdoctor never turns detection off."),
    (Cause.GPU_OUT_OF_MEMORY, "The card's memory ran out.",
     "The card may be full, fragmented, or held by another process; the finding says which when the log has the figures.",
     "Use a smaller batch; when it is already 1, a smaller input or model. `envdoctor memory` sizes darknet and SLEAP configurations."),
    (Cause.HOST_OUT_OF_MEMORY, "RAM, commit, pinned or shared memory ran out.",
     "CUDA reports a failed pinned allocation as `out of memory` too, so the card can be nearly empty.",
     "Use fewer workers, a larger page file or a larger /dev/shm. `envdoctor run` shows whether memory climbs."),
    (Cause.KNOWN_BUG, "This combination has a documented defect.",
     "The finding links the upstream report.", "Move to the versions that the finding names."),
    (Cause.HARDWARE_FAULT, "ECC errors, a card off the bus, or too little power.",
     "No change of software versions cures these.", "Power off and on; check cables, seating and cooling; have the card replaced if it recurs."),
    (Cause.REQUIREMENT_UNMET, "A `--require` is not met, and no other cause explains it.",
     "`cuda` means the newest CUDA that the driver runs; `nvcc` is the toolkit; `vram` and `cc` are about CUDA's device 0.",
     "Install what is missing, or run on another machine."),
    (Cause.NOT_ENVIRONMENT, "The program's own bug, or a harmless message.",
     "It is always info. Reinstalling drivers or CUDA will not change it.", "Follow the finding's advice, or ignore the message."),
)}  # fmt: skip


def add_cause(page: Page, name: str) -> None:
    cause = PAGES[name]
    for label, text in ((f"{name}:", cause.meaning), ("", cause.why), ("Fix:", cause.fix)):
        page.text(text, label=label, style="bold")
        page.blank()


def markdown_page(names: Iterable[str]) -> str:
    return "\n".join(
        f"## {name}\n\n{PAGES[name].meaning} {PAGES[name].why}\n\n**Fix:** {PAGES[name].fix}\n" for name in names
    )
