"""Running the probes together. One that fails or overruns becomes "not checked", and the rest still report."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

from envdoctor.files import InputError
from envdoctor.matrix import Matrix
from envdoctor.matrix.package_rows import CondaBuild, Setting
from envdoctor.model.provenance import FoundBy, Place
from envdoctor.model.snapshot import (
    PYTHON_PACKAGES,
    Driver,
    Environment,
    Gpu,
    NotChecked,
    OtherEnvironment,
    Snapshot,
    System,
)
from envdoctor.sources.machine import libraries, named_files, other_environments, system, toolkits
from envdoctor.sources.machine.compilers import probe_compilers
from envdoctor.sources.machine.container_host import probe_container_host
from envdoctor.sources.machine.driver import longest_wait, probe_driver
from envdoctor.sources.machine.environment import find_environment
from envdoctor.sources.machine.gpu_packages import Stack, StackProbe
from envdoctor.sources.machine.host import Host
from envdoctor.sources.machine.project_environments import maker_of
from envdoctor.sources.machine.startup import as_python_starts, for_running_programs

T = TypeVar("T")
_GRACE_SECONDS = 1.0  # a probe's own child is ended at the deadline; this is the time to report that
_VARIABLES = re.compile(
    r"CUDA_(VISIBLE_DEVICES|DEVICE_ORDER|HOME|ROOT|PATH.*|CACHE_\w+)|CUDAHOSTCXX|LD_LIBRARY_PATH|NVCC_\w+"
    r"|NVIDIA_(VISIBLE_DEVICES|DRIVER_CAPABILITIES)|XDG_SESSION_TYPE|SLURM_JOB_ID|XLA_FLAGS|CUDA_(FORCE|DISABLE)_PTX_JIT"
)


class Job(Generic[T]):
    """A daemon thread, so that a stalled network folder cannot keep the program alive."""

    def __init__(self, what: str, work: Callable[[], T], timeout: float, *, vital: bool = False) -> None:
        self.what, self.vital, self.timeout = what, vital, timeout
        self._deadline = time.monotonic() + timeout + _GRACE_SECONDS
        self._results: list[T] = []
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        try:
            self._thread.start()
        except RuntimeError:  # a limit on processes, or a Python without threads
            self._run(work)

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._results.append(work())
        except Exception as error:
            self._error = error

    def result(self, fallback: Any, gaps: list[NotChecked]) -> T:
        if self._thread.is_alive():
            self._thread.join(max(0.0, self._deadline - time.monotonic()))
        if isinstance(self._error, InputError):
            raise self._error
        if not self._results:
            why = f"the probe failed: {self._error!r}" if self._error else f"no answer within {self.timeout:g} s"
            gaps.append(NotChecked(self.what, why, self.vital))
        result: T = self._results[0] if self._results else fallback
        return result


def _read_stack(host: Host, matrix: Matrix, environment: Environment | None, also: Sequence[str]) -> Stack:
    if environment is None:
        return Stack(gaps=[NotChecked(PYTHON_PACKAGES, "no Python environment was found; name one with --env")])
    return StackProbe(as_python_starts(host, environment), matrix, environment).read(also)


def _with_project(host: Host, matrix: Matrix, environment: Environment | None, stack: Stack) -> Environment | None:
    maker = maker_of(host, environment.prefix) if environment and environment.prefix else None
    if not environment or not maker or not maker.tool:
        return environment
    from envdoctor.sources.machine.manifests import read_project

    installed = {package.name for package in stack.packages}
    installed |= {
        row.name for profile in matrix.catalog.profiles_of(stack.packages) for row in profile.rows(CondaBuild)
    }
    gpu_packages = [p.name for p in stack.packages if other_environments.does_gpu_work(matrix.catalog, p.name)]
    try:
        return replace(environment, project=read_project(host, maker, environment, installed, gpu_packages))
    except InputError as error:
        stack.gaps.append(NotChecked("what the project declares, so a fix may not last", str(error)))
        return environment


def _find_others(
    host: Host, matrix: Matrix, environment: Environment | None, stack: Stack
) -> tuple[OtherEnvironment, ...]:
    if any(other_environments.does_gpu_work(matrix.catalog, package.name) for package in stack.packages):
        return other_environments.passed_over_project(host, environment)
    return other_environments.with_gpu_packages(host, matrix.catalog, environment)


def _driver_job(host: Host, ask_driver: bool) -> Job[tuple[Driver | None, tuple[Gpu, ...]]]:
    return Job("the driver", lambda: probe_driver(host) if ask_driver else (None, ()), longest_wait(host), vital=True)


def take_snapshot(
    host: Host,
    matrix: Matrix,
    env: str | None = None,
    binaries: Sequence[str] = (),
    *,
    also: Sequence[str] = (),
    ask_driver: bool = True,
    shell_only: bool = False,
    with_packages: bool = True,
) -> Snapshot:
    try:
        return _take_snapshot(host, matrix, env, binaries, also, ask_driver, shell_only, with_packages)
    finally:
        host.stop_children()


def _telling_variables(host: Host, matrix: Matrix, stack: Stack) -> dict[str, str]:
    profiles = matrix.catalog.profiles_of(stack.packages)
    settings = {name for profile in profiles for row in profile.rows(Setting) for name in row.names}
    variables = sorted(host.variables.items())
    return {name: value for name, value in variables if name in settings or _VARIABLES.fullmatch(name)}


def _take_snapshot(
    host: Host,
    matrix: Matrix,
    env: str | None,
    paths: Sequence[str],
    also: Sequence[str],
    ask_driver: bool,
    shell_only: bool,
    with_packages: bool,
) -> Snapshot:
    gaps: list[NotChecked] = []
    limit = host.timeout
    driver_job = _driver_job(host, ask_driver)
    catalog = matrix.catalog
    shell_host = host
    environment = Job(
        "the environment", lambda: find_environment(shell_host, env, catalog, shell_only=shell_only), limit, vital=True
    ).result(None, gaps)
    if not paths:  # a named program is started by the shell, with the shell's variables
        host = Job("earlier fixes", lambda: for_running_programs(shell_host, environment), limit).result(host, gaps)
    if host is not shell_host:
        driver_job = _driver_job(host, ask_driver)
    prefix = environment.prefix if environment else None
    is_chosen = not environment or environment.found_by is not FoundBy.PROJECT
    toolkit_job = Job("CUDA toolkits", lambda: toolkits.probe_toolkits(host, prefix, is_chosen), limit)
    compiler_job = Job("the host compiler", lambda: probe_compilers(host), limit)
    event_job = Job("recent GPU faults", lambda: system.probe_events(host) if ask_driver else ((), []), limit)
    system_job = Job("memory and watchdog settings", lambda: system.probe_system(host), limit)
    libcuda_job = Job("the search for libcuda", lambda: named_files.probe_libcuda(host) if ask_driver else None, limit)
    read = environment if with_packages else None
    stack_job = Job(PYTHON_PACKAGES, lambda: _read_stack(shell_host, matrix, read, also), limit, vital=True)
    engines_job = Job("container engines", lambda: probe_container_host(host), limit)
    # Files the user named get no deadline: unpacking a large wheel takes as long as it takes.
    binaries = [binary for path in paths for binary in named_files.read_named(host, path, matrix.catalog)]

    stack = stack_job.result(Stack(), gaps)
    others_job = Job(
        "other environments", lambda: _find_others(host, matrix, environment, stack) if with_packages else (), limit
    )
    project_job = Job("the project's manifest", lambda: _with_project(host, matrix, environment, stack), limit)
    found_toolkits, toolkit_gaps = toolkit_job.result(((), []), gaps)

    def find_copies() -> Any:
        roots = [toolkit.path for toolkit in found_toolkits if toolkit.path]
        return libraries.find_copies(
            host, [*stack.folders, *((f, Place.SYSTEM) for f in libraries.system_folders(host, roots))]
        )

    runtimes, cudnn = Job("copies of cuDNN and the CUDA runtime", find_copies, limit).result(((), ()), gaps)
    driver, gpus = driver_job.result((Driver(state="unknown"), ()), gaps)
    events, event_gaps = event_job.result(((), []), gaps)
    return Snapshot(
        os=host.os,
        lists_required=bool(also),
        driver=driver,
        gpus=gpus,
        toolkits=found_toolkits,
        compilers=compiler_job.result((), gaps),
        runtimes=runtimes,
        cudnn=cudnn,
        environment=project_job.result(environment, gaps),
        other_environments=others_job.result((), gaps),
        packages=tuple(stack.packages),
        binaries=(*binaries, *stack.binaries),
        absent_tools=stack.absent_tools,
        libcuda=libcuda_job.result(None, gaps),
        variables=_telling_variables(host, matrix, stack),
        broken_variables=toolkits.broken_variables(host),
        system=system_job.result(System(), gaps),
        events=events,
        container_host=engines_job.result(None, gaps),
        not_checked=(*gaps, *stack.gaps, *toolkit_gaps, *(event_gaps if gpus else ())),
    )
