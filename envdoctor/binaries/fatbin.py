"""The GPU code in a file, read from the uncompressed headers of its fat binary containers."""

from __future__ import annotations

import struct
from collections import Counter
from dataclasses import dataclass, field

from envdoctor.binaries.image import BadBinary, Image, Reader
from envdoctor.model import arch

_MAGIC = 0xBA55ED50
_CONTAINER = struct.Struct("<I2xHQ")  # magic, header size, size of the entries
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")  # kind, header size, payload size, minor, major, architecture, flags
_PTX = 1
_SASS = (2, 16)  # 16 is native code in the container form that Blackwell and later cards use
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
MAX_ENTRIES = 1_000_000


@dataclass
class GpuCode:
    containers: Counter[str] = field(default_factory=Counter)
    ptx_version: tuple[int, int] | None = None

    def archs(self, prefix: str) -> tuple[str, ...]:
        return arch.ordered(name for names in self.containers for name in names.split() if name.startswith(prefix))


def read_gpu_code(reader: Reader, image: Image) -> GpuCode:
    linked, relocatable = image.section(".nv_fatbin", ".nv_fatb"), image.section("__nv_relfatbin", "__nv_rel")
    code = _read_section(reader, *(linked if linked[1] else relocatable))
    if linked[1] and relocatable[1]:
        _add_linkable_ptx(code, _read_section(reader, *relocatable))
    return code


def _add_linkable_ptx(code: GpuCode, parts: GpuCode) -> None:
    """With -rdc the PTX stays in the parts. The driver links those anew for another card, if every one has PTX."""
    contents = [held.split() for held in parts.containers]
    linkable = (name for name in parts.archs("compute_") if all(_goes_with(name, held) for held in contents))
    if oldest := next(linkable, None):
        code.containers[oldest] += 1
        code.ptx_version = max(filter(None, (code.ptx_version, parts.ptx_version)))


def _goes_with(ptx: str, held: list[str]) -> bool:
    """NVIDIA's device runtime is such a part, with native code for every card and PTX for the newest alone."""
    offered = [arch.split(name) for name in held if name.startswith("compute_")]
    return bool(offered) and (min(offered) <= arch.split(ptx) or ptx.replace("compute_", "sm_") in held)


def _read_section(reader: Reader, offset: int, size: int) -> GpuCode:
    code, budget = GpuCode(), MAX_ENTRIES
    end = offset + size
    if end > reader.size:
        raise BadBinary("it is cut short: its GPU code lies past its end")
    while offset + _CONTAINER.size <= end:
        magic, header, length = _CONTAINER.unpack(reader.read(offset, _CONTAINER.size))
        if magic != _MAGIC:
            following = next(reader.search(struct.pack("<I", _MAGIC), (offset + 1, end - offset - 1), 4096), None)
            offset = following[0] if following else end
            continue
        entry, stop = offset + header, offset + header + length
        if header < _CONTAINER.size or stop > end:
            raise BadBinary("its GPU code is damaged: a container overruns its section")
        held = set()
        while entry + _ENTRY.size <= stop and budget > 0:
            kind, head, payload, minor, major, sm, flags = _ENTRY.unpack(reader.read(entry, _ENTRY.size))
            if head < _ENTRY.size or entry + head + payload > stop or sm > 999:
                raise BadBinary("its GPU code is damaged: an entry overruns its container")
            if sm >= 10 and (kind == _PTX or kind in _SASS):
                held.add(f"{'compute' if kind == _PTX else 'sm'}_{sm}{_SUFFIXES.get(flags & 0x300000, '')}")
            if kind == _PTX:
                code.ptx_version = max(code.ptx_version or (0, 0), (major, minor))
            entry, budget = entry + head + payload, budget - 1
        if (budget := budget - 1) <= 0:
            raise BadBinary(f"it holds more than {MAX_ENTRIES:,} pieces of GPU code, the limit")
        if held:
            code.containers[" ".join(sorted(held))] += 1
        offset = stop + -length % 8
    return code
