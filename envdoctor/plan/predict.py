"""What a snapshot would look like after a change, so that the rules can judge a plan before it is offered."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from envdoctor.installers.settings import tdr_values, variable_changes
from envdoctor.matrix import Matrix
from envdoctor.model.findings import Change
from envdoctor.model.paths import folder_of
from envdoctor.model.provenance import Place
from envdoctor.model.snapshot import Library, Load, Snapshot
from envdoctor.model.visibility import MASK, ORDER, REFUSALS, number_cards, read_mask
from envdoctor.plan.predict_install import after_install


def predict(snapshot: Snapshot, change: Change, matrix: Matrix) -> Snapshot:
    if change.kind in ("pip", "conda"):
        return after_install(snapshot, change, matrix.catalog)
    if change.kind == "tdr":
        tdr = {**(snapshot.system.tdr or {}), **tdr_values(change, snapshot)}
        return replace(snapshot, system=replace(snapshot.system, tdr=tdr))
    snapshot = _with_variables(snapshot, change)
    if change.name in (MASK, ORDER):
        return _with_other_cards(snapshot)
    if change.kind == "toolkit":
        return _building_with(snapshot, change.value)
    if change.name == "NVCC_PREPEND_FLAGS":
        named_first = sorted(snapshot.compilers, key=lambda compiler: (compiler.path or "") not in (change.value or ""))
        return replace(snapshot, compilers=tuple(named_first))
    return _with_library_path(snapshot, change)


def changed_variables(variables: Mapping[str, str], change: Change, windows: bool) -> dict[str, str]:
    result, separator = dict(variables), ";" if windows else ":"
    for step in variable_changes(change, windows):
        name, value = step.name or "", step.value or ""
        entries = [entry for entry in result.pop(name, "").split(separator) if entry]
        if step.operation == "prepend":
            value = separator.join((value, *entries))
        elif step.operation == "drop":
            value = separator.join(entry for entry in entries if entry.rstrip("/\\") != value)
        if step.operation != "unset":
            result[name] = value
    return result


def _with_variables(snapshot: Snapshot, change: Change) -> Snapshot:
    windows = snapshot.os == "windows"
    touched = [step.name for step in variable_changes(change, windows)]
    return replace(
        snapshot,
        variables=changed_variables(snapshot.variables, change, windows),
        broken_variables=tuple(name for name in snapshot.broken_variables if name not in touched),
    )


def _with_other_cards(snapshot: Snapshot) -> Snapshot:
    gpus, driver = number_cards(snapshot.gpus, read_mask(snapshot.gpus, snapshot.variables)[0]), snapshot.driver
    if driver and driver.cuda_status in REFUSALS:
        driver = replace(driver, cuda_status=None)  # that was its answer to the earlier value
    return replace(snapshot, gpus=gpus, driver=driver)


def _building_with(snapshot: Snapshot, path: str | None) -> Snapshot:
    toolkits = []
    for toolkit in snapshot.toolkits:
        is_chosen = toolkit.path == path
        toolkits.append(replace(toolkit, used_for_builds=is_chosen, path_rank=0 if is_chosen else None))
    return replace(snapshot, toolkits=tuple(toolkits))


def _with_library_path(snapshot: Snapshot, change: Change) -> Snapshot:
    binaries = [
        replace(binary, loads=tuple(_after_path_change(load, change) for load in binary.loads))
        for binary in snapshot.binaries
    ]
    driver, libcuda = snapshot.driver, snapshot.libcuda and _after_path_change(snapshot.libcuda, change)
    if driver and libcuda != snapshot.libcuda:
        driver = replace(driver, cuda_status=None)  # that was the other copy's answer
    return replace(snapshot, binaries=tuple(binaries), libcuda=libcuda, driver=driver)


def _after_path_change(load: Load, change: Change) -> Load:
    def inside(path: str | None) -> bool:
        return bool(path) and folder_of(path) in (change.value or "")

    if change.operation == "drop" and inside(load.path) and load.via == change.name:
        winner = next((copy for copy in load.losers if copy.origin != Place.NOT_SEARCHED), Library(None))
    elif change.operation == "prepend" and load.via == Place.NVIDIA_WHEELS and inside(load.path):
        return replace(load, via=change.name)
    elif change.operation == "prepend" and not load.path:
        winner = next((copy for copy in load.losers if inside(copy.path)), Library(None))
    else:
        return load
    return replace(load, path=winner.path, via=winner.origin, version=winner.version, losers=(), lacks=())
