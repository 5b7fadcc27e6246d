"""The variable by which a pip build finds CUDA's libraries in the environment."""

from __future__ import annotations

from collections.abc import Sequence

from envdoctor.model.nvidia_wheels import library_folder
from envdoctor.model.paths import folder_of
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import short

LIBRARY_PATH = "LD_LIBRARY_PATH"


def in_site_packages(folder: str, python: str | None) -> str:
    return f"$ORIGIN/../lib/python{short(python)}/site-packages/{folder}"


def wheel_folder(library: str, python: str | None, cuda: int) -> str:
    return in_site_packages(library_folder(library, cuda), python)


def library_path(snapshot: Snapshot, wheels: Sequence[str] = ()) -> dict[str, tuple[str, str]]:
    """With its reason. conda can only replace the variable. The loader expands $ORIGIN to the running python's folder."""
    if snapshot.os == "windows":
        return {}
    # The wheels go first, as conda may hold a cuDNN of the same name for another CUDA.
    folders, why, libcuda = [*wheels, "$ORIGIN/../lib"], "lets pip's build find the CUDA libraries", snapshot.libcuda
    if libcuda and libcuda.path and libcuda.via == LIBRARY_PATH:
        folders, why = [*folders, folder_of(libcuda.path)], f"{why}, and the driver where this machine has it"
    return {LIBRARY_PATH: (":".join(folders), why)}
