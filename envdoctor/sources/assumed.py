"""Hardware that is named instead of probed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from envdoctor.files import InputError
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.rows import Card
from envdoctor.model import arch
from envdoctor.model.provenance import Origin, Source
from envdoctor.model.snapshot import Driver, Gpu, NotChecked, Package, Snapshot, System
from envdoctor.model.versions import driver_from_windows
from envdoctor.model.visibility import MASK, cuda_order, number_cards

PLATFORMS = ("linux-64", "linux-aarch64", "win-64")
_NAMELESS = "a card of compute capability"


def parse_gpu(text: str, matrix: Matrix) -> Gpu:
    given = re.fullmatch(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d)[af]?", text.strip().lower())
    if given and matrix.generation(capability := arch.dotted(int(given[1] + given[2]))):
        return Gpu(f"{_NAMELESS} {capability}", capability, source=Source.GPU_OPTION)
    card = matrix.cards.find(text)
    if card is None:
        import difflib

        known = {re.sub("^(GeForce|Tesla) ", "", row.name).upper(): row.name for row in matrix.rows(Card)}
        close = [known[name] for name in difflib.get_close_matches(text.upper(), known, 3)]
        hint = f"did you mean {' or '.join(close)}? Otherwise " if close else ""
        raise InputError(
            f"--gpu {text}: no such card in the matrix; {hint}give its compute capability, as in --gpu 8.6"
        )
    if not card.capability:
        raise InputError(
            f"--gpu {text}: that name was sold with compute capability {' and '.join((card.cc, *card.other_cc))}; give yours"
        )
    size = re.search(r"(\d{1,3}) ?gi?b\b", text, re.I)
    return Gpu(
        card.name,
        card.capability,
        int(size[1]) * 1024 if size else min(card.memory_mib, default=None),
        source=Source.GPU_OPTION,
    )


def parse_driver(text: str, matrix: Matrix) -> Driver:
    version = driver_from_windows(text) or text.strip().lower().removeprefix("r")
    if version in ("latest", "newest"):
        version = str(matrix.levels[-1].branch)
    if not re.fullmatch(r"\d{3,4}(\.\d{1,4}){0,2}", version):
        raise InputError(f"--driver {text}: expected a driver version such as 535 or 566.03")
    return Driver(version, matrix.ceiling(version) or "7.5", source=Source.DRIVER_OPTION)


def assume(
    snapshot: Snapshot, matrix: Matrix, gpus: Sequence[str], driver: str | None, platform: str | None
) -> Snapshot:
    if platform and platform not in PLATFORMS:
        raise InputError(f"--platform {platform}: expected one of {', '.join(PLATFORMS)}")
    if platform and platform != snapshot.platform:
        snapshot = _on_platform(snapshot, platform, matrix.catalog)
    if gpus:
        snapshot = _with_cards(snapshot, [parse_gpu(text, matrix) for text in gpus])
    if driver:
        snapshot = replace(snapshot, origin=Origin.ASSUMED, driver=parse_driver(driver, matrix), libcuda=None)
    return snapshot


def _is_meant_for_the_gpu(package: Package, catalog: Catalog) -> bool:
    profile = catalog.identify(package.name)
    return bool(package.gpu_build or (profile and profile.is_main_framework))


def _on_platform(snapshot: Snapshot, platform: str, catalog: Catalog) -> Snapshot:
    """Only the hardware and the named files. What is installed here was built for another system."""
    built = [package.label for package in snapshot.packages if _is_meant_for_the_gpu(package, catalog)]
    gaps = []
    if built:
        why = f"installed for {snapshot.platform}, not {platform}"
        gaps.append(NotChecked(", ".join(built), why, blocks_verdict=True))
    return Snapshot(
        os="windows" if platform == "win-64" else "linux",
        origin=Origin.ASSUMED,
        driver=snapshot.driver,
        gpus=snapshot.gpus,
        binaries=tuple(binary for binary in snapshot.binaries if binary.role == "named"),
        system=System(machine="aarch64" if platform == "linux-aarch64" else "x86_64"),
        not_checked=tuple(gaps),
    )


def _with_cards(snapshot: Snapshot, gpus: Sequence[Gpu]) -> Snapshot:
    """The snapshot with other cards, and without the mask and the faults of the real ones."""
    cards = [replace(gpu, index=index) for index, gpu in enumerate(gpus)]
    driver_works = snapshot.driver is not None and snapshot.driver.state == "ok"
    return replace(
        snapshot,
        origin=Origin.ASSUMED,
        gpus=number_cards(cards, cuda_order(cards, snapshot.variables)),
        driver=snapshot.driver if driver_works else None,
        variables={name: value for name, value in snapshot.variables.items() if name != MASK},
        events=(),
        libcuda=None,
    )


def _as_an_option(gpu: Gpu) -> str:
    is_nameless = gpu.name.startswith(_NAMELESS)
    return (gpu.compute_capability or "") if is_nameless else gpu.name.removeprefix("GeForce ")


def naming_options(snapshot: Snapshot) -> list[str]:
    """What another command must be given, to assume the same hardware."""
    cards = (gpu for gpu in snapshot.gpus if gpu.source == Source.GPU_OPTION)
    options = [word for gpu in cards for word in ("--gpu", _as_an_option(gpu))]
    if snapshot.driver and snapshot.driver.source == Source.DRIVER_OPTION:
        options += ["--driver", snapshot.driver.version or ""]
    if options and snapshot.platform and snapshot.platform != PLATFORMS[0]:
        options += ["--platform", snapshot.platform]
    return options
