"""What a report says besides its findings: what could not be checked, and what was ruled out."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.choose.compatibility import DriverFit, Fit, driver_fit
from envdoctor.choose.workloads import Workload
from envdoctor.matrix.package_rows import Build, Release
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.causes import NO_USABLE_CARD, Cause
from envdoctor.model.findings import Finding
from envdoctor.model.paths import file_name
from envdoctor.model.provenance import Origin, Place
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import NotChecked
from envdoctor.model.versions import major, numbers, pair, short
from envdoctor.rules.case import Case, names
from envdoctor.rules.containers import remarks
from envdoctor.rules.environment import environment_notes
from envdoctor.rules.libraries import library_gaps, preloading_gaps

OLD_MATRIX_DAYS = 180
_UNSETTLED = "the files do not settle which of its builds the installer takes; --resolve asks the solver"
_NOT_INSTALLED = "the matrix does not list its GPU code; run `check` once it is installed"
# With one of these, the CUDA versions on a machine may well conflict.
_ABOUT_CUDA_VERSIONS = {
    Cause.NO_KERNEL_FOR_GPU, Cause.DRIVER_TOO_OLD, Cause.PTX_TOO_NEW, Cause.NVCC_MISMATCH, Cause.LIBRARY_MISSING,
    Cause.LIBRARY_SHADOWED, Cause.MULTIPLE_TOOLKITS, *NO_USABLE_CARD,
}  # fmt: skip


def gaps(case: Case) -> Iterator[NotChecked]:
    snapshot = case.snapshot
    if snapshot.origin is Origin.REPORT:
        return
    yield from _driver_gap(case)
    if not snapshot.gpus:
        yield NotChecked("the cards", "none is known; --gpu names one", True)
    for package, profile in case.frameworks:
        if package.gpu_build is None and profile.packaging.self_contained and profile.files.version_files:
            why = f"its {file_name(profile.files.version_files[0])} is missing or unreadable; reinstall it"
            why = _UNSETTLED if snapshot.origin is Origin.PROJECT else why
            yield NotChecked(f"what {package.label} was built for", why, True)
    for workload in case.workloads:
        yield from _kernel_gap(case, workload)
        yield from _runtime_gap(case, workload)
    yield from _unjudged(case)
    yield from library_gaps(case)
    yield from preloading_gaps(case)


def _unjudged(case: Case) -> Iterator[NotChecked]:
    judged = {workload.subject for workload in case.workloads}
    for package in case.snapshot.packages:
        profile = case.catalog.identify(package.name)
        if package.family in judged or package.role is Role.PART or (package.damage and package.damage.lost_files):
            continue
        if not profile and package.gpu_build:
            yield NotChecked(package.label, "it calls CUDA, but holds no GPU code to judge it by", package=package.name)
        elif profile and profile.does_gpu_work and not _is_read(case, profile):
            files = (*profile.files.deciding_files, *profile.files.opening_files)
            why = f"no file like {files[0]} was read" if files else "its files were not recognised"
            is_predicted = case.snapshot.origin is Origin.PROJECT
            is_vital = is_predicted and profile.is_main_framework
            if not (is_predicted and package.name in profile.packaging.cpu_distributions):
                yield NotChecked(package.label, _NOT_INSTALLED if is_predicted else why, is_vital, package.name)


def _is_read(case: Case, profile: PackageProfile) -> bool:
    """Or needs no word here."""
    is_known = any(package.gpu_build is not None for package in case.snapshot.flavours(profile.name))
    has_own_gap = profile.packaging.self_contained and profile.files.version_files
    is_passed_over = profile.judging.only_if_required and not case.requires(profile.name)
    return bool(is_known or has_own_gap or is_passed_over or profile.packaging.pure_python)


def _runtime_gap(case: Case, workload: Workload) -> Iterator[NotChecked]:
    """A driver of the newest major runs the native code of any CUDA."""
    package, newest = workload.package, max(major(level.cuda) for level in case.matrix.levels)
    is_doubtful = not workload.code.cuda and workload.code.sass and 0 < major(case.snapshot.driver_cuda) < newest
    if package and is_doubtful:
        what = f"whether the driver is new enough for {package.label}"
        yield NotChecked(what, "nothing tells which CUDA it was built with", package=package.name)


def _driver_gap(case: Case) -> Iterator[NotChecked]:
    snapshot, driver = case.snapshot, case.snapshot.driver
    if driver and driver.state == "unknown":
        yield NotChecked("the driver", driver.detail or "neither NVML nor nvidia-smi answered", True)
    elif case.workloads and not snapshot.driver_cuda:
        vital = snapshot.origin is Origin.MACHINE and not snapshot.system.jetson
        yield NotChecked("whether the driver is new enough", "its version is not known; --driver gives one", vital)


def _is_predicted_before_the_matrix(case: Case, workload: Workload) -> bool:
    """A release older than every build that is listed compiles with tools that may not know the card."""
    if not (case.snapshot.origin is Origin.PROJECT and workload.profile and workload.package):
        return False
    floors = [numbers(build.versions.partition("-")[0]) for build in workload.profile.rows(Build)]
    return bool(floors and workload.package.version) and numbers(workload.package.version) < min(floors)


def _kernel_gap(case: Case, workload: Workload) -> Iterator[NotChecked]:
    gpus = [gpu for gpu in case.cards if case.fit(workload.code, gpu) is Fit.UNKNOWN]
    if not gpus:
        return
    what = f"whether {workload.label} runs on {names(gpus)}"
    if not gpus[0].compute_capability:
        yield NotChecked(what, "the card's compute capability is not known", True)
    elif workload.package:
        compiles_its_own = workload.profile and workload.profile.judging.compiles_at_run_time
        why = "neither its files nor the matrix list its architectures; --deep tries it"
        why = _NOT_INSTALLED if case.snapshot.origin is Origin.PROJECT else why
        was_run = any(not trial.loads_only for trial in case.snapshot.trials)
        is_trusted = compiles_its_own and not _is_predicted_before_the_matrix(case, workload)
        is_vital = not (is_trusted or workload.optional or was_run)
        yield NotChecked(what, why, is_vital, None if compiles_its_own else workload.package.name)


def _cuda_meanings(case: Case) -> dict[str, str]:
    """Each CUDA version in sight, with what it is the version of."""
    snapshot = case.snapshot
    installed = [w for w in case.workloads if w.package and w.package.role in (Role.FRAMEWORK, Role.LIBRARY)]
    versions = [
        (snapshot.driver_cuda, "the newest the driver can run"),
        *((workload.code.cuda, f"what {workload.subject} was built with") for workload in installed),
        *((copy.version, "the environment's own runtime") for copy in snapshot.runtimes if copy.origin != Place.SYSTEM),
        *((toolkit.version, "a toolkit, used only for compiling") for toolkit in snapshot.toolkits),
    ]
    meanings: dict[str, str] = {}
    for version, meaning in versions:
        if version:
            meanings.setdefault(short(version), meaning)
    # A major alone is no other version than a release of it.
    return {cuda: text for cuda, text in meanings.items() if not any(each.startswith(f"{cuda}.") for each in meanings)}


def ruled_out(case: Case, findings: list[Finding]) -> Iterator[str]:
    faults = {finding.cause for finding in findings if finding.severity != "info"}
    yield from remarks(case)
    meanings = _cuda_meanings(case)
    runnable = all(driver_fit(cuda, case.snapshot, case.matrix) <= DriverFit.NATIVE_ONLY for cuda in meanings)
    is_beside_the_point = case.snapshot.origin is Origin.PROJECT and faults
    if len(meanings) > 1 and runnable and not is_beside_the_point and not faults & _ABOUT_CUDA_VERSIONS:
        listed = "; ".join(f"{cuda} is {meaning}" for cuda, meaning in meanings.items())
        is_any_later = any(pair(cuda) > pair(case.snapshot.driver_cuda) > (0, 0) for cuda in meanings)
        why = " A driver also runs builds for the later minor releases of its CUDA." if is_any_later else ""
        yield f"These {len(meanings)} CUDA versions do not conflict: {listed}.{why}"
    if case.snapshot.origin is Origin.REPORT and not faults & {Cause.NO_KERNEL_FOR_GPU, Cause.PTX_JIT_ONLY}:
        for workload in case.workloads:
            if workload.code.cuda and case.runs_natively(workload.code):
                yield f"{workload.label} has kernels for {names(case.cards)}."


def notes(case: Case) -> Iterator[str]:
    snapshot, matrix = case.snapshot, case.matrix
    yield from environment_notes(case)
    if matrix.age_in_days > OLD_MATRIX_DAYS:
        yield f"The matrix is {matrix.age_in_days} days old, so newer builds may exist; update envdoctor or run `envdoctor matrix update`."
    for package, profile in case.frameworks:
        releases = [pair(release.version) for release in profile.rows(Release)]
        if package.sass and releases and pair(package.version) > max(releases):
            yield f"{package.label} is newer than the matrix, and was judged from its own files."
    if snapshot.run.blue_screens and not any(event.kind == "bugcheck" for event in snapshot.events):
        yield "Read the blue screen's stop code before touching TdrDelay: only 0x116 is a GPU time-out. `envdoctor check` on that machine finds it in the event log."
    if snapshot.driver and snapshot.driver.slow_seconds:
        cure = " An administrator can keep the cards awake with `nvidia-smi -pm 1`." if snapshot.os == "linux" else ""
        yield f"The driver was slow, not stuck: it took {snapshot.driver.slow_seconds} s to answer, and GPU programs may take as long to start.{cure}"
    if snapshot.system.jetson:
        yield f"This is a Jetson (L4T {snapshot.system.jetson}); the desktop driver tables were not applied."
