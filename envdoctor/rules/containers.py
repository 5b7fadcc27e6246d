"""Will a project's container start, and is it given a card that CUDA can use?"""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.choose import containers
from envdoctor.choose.compatibility import DriverFit, driver_fit, uses_windows_driver
from envdoctor.model.causes import Cause
from envdoctor.model.containers import CAPABILITIES, IMAGE, RESERVATION, Container
from envdoctor.model.findings import Evidence, Finding, Remedy
from envdoctor.model.versions import short
from envdoctor.rules.case import Case, card_evidence
from envdoctor.rules.libcuda import NO_DEVICE
from envdoctor.rules.registry import Need, rule

_BRING_CUDA = {"compute", "video", "all"}  # the codecs need its libraries (libnvidia-container, src/options.h)


def _goes_through_cdi(case: Case, container: Container) -> bool:
    """CDI mounts what its file lists, and looks at none of the image's variables."""
    host = case.snapshot.container_host
    return container.route == "cdi" or bool(
        host and (host.mode == "cdi" or "docker" not in host.engines) and host.specs
    )


@rule(needs=Need.PROJECT_FILES)
def image_starts(case: Case) -> Iterator[Finding]:
    snapshot, container = case.snapshot, case.snapshot.container
    passes = containers.passes_requirement(snapshot, case.matrix)
    if not container or passes:
        return
    cuda = short(container.cuda)
    inside = [workload.code.cuda for workload in case.workloads] or [cuda]
    runs = all(driver_fit(each, snapshot, case.matrix) is not DriverFit.IMPOSSIBLE for each in inside)
    summary = f"Docker will refuse to start {container.image} on this driver"
    if is_cdi := _goes_through_cdi(case, container):
        summary = f"{container.image} is for a newer driver; it starts only because CDI does not check that"
    elif passes is None:
        summary += ", if the card is a GeForce"
    outcome = "would run, unless the image's own libcuda is loaded (error 804)" if runs else "would not run either"
    yield Finding(
        cause=Cause.DRIVER_TOO_OLD,
        severity=case.error_if(passes is False and not is_cdi),
        summary=summary,
        evidence=(
            Evidence(IMAGE, f"demands a driver for CUDA {cuda}", "NVIDIA_REQUIRE_CUDA"),
            case.driver_evidence(),
            Evidence("CUDA inside", outcome),
        ),
        remedies=(
            Remedy(f"Use an image for CUDA {case.matrix.ceiling(snapshot.driver_version)} or earlier"),
            *case.driver_change("Or update", case.matrix.own_driver(cuda, uses_windows_driver(snapshot))),
        ),
        message=f"requirement error: unsatisfied condition: cuda>={cuda}",
        subject=IMAGE,
    )


@rule(needs=Need.PROJECT_FILES)
def keeps_the_drivers_libcuda(case: Case) -> Iterator[Finding]:
    """The toolkit's hook takes an image's newer libcuda without looking at the card (NVIDIA/nvidia-docker#1515)."""
    snapshot, container = case.snapshot, case.snapshot.container
    is_started = container and container.route != "none" and containers.passes_requirement(snapshot, case.matrix)
    if not (container and is_started and container.has_compat and snapshot.os == "linux"):
        return
    if containers.is_newer_than_driver(snapshot, case.matrix) and containers.is_for_data_centres(snapshot) is False:
        yield Finding(
            cause=Cause.WRONG_LIBCUDA,
            severity="warning",
            summary=f"{container.image} starts, but brings a newer libcuda, which may be loaded and fails on a GeForce",
            evidence=(Evidence(IMAGE, f"is for CUDA {short(container.cuda)}"), case.driver_evidence()),
            remedies=(
                Remedy(f"Use an image for CUDA {case.matrix.ceiling(snapshot.driver_version)} or earlier"),
                Remedy("Or take it out of the image, with `RUN rm -rf /usr/local/cuda/compat`"),
            ),
            message="Error 804: forward compatibility was attempted on non supported HW",
            subject=IMAGE,
        )


@rule(needs=Need.PROJECT_FILES)
def is_given_a_card(case: Case) -> Iterator[Finding]:
    container, host = case.snapshot.container, case.snapshot.container_host
    if container and container.route == "none" and not (host and host.is_default_runtime):
        yield Finding(
            cause=Cause.GPU_HIDDEN,
            # A plain image may have a GPU build only because that is the default one.
            severity=case.error_if(container.cuda),
            summary=f"The container of {container.image} is given no GPU",
            evidence=(Evidence(RESERVATION, "none"),),
            remedies=(Remedy("Reserve a GPU for the service, under deploy.resources.reservations.devices"),),
            message="Found no NVIDIA driver on your system",
            subject=RESERVATION,
        )


@rule(needs=Need.PROJECT_FILES)
def asks_for_cards_that_exist(case: Case) -> Iterator[Finding]:
    container, gpus = case.snapshot.container, case.snapshot.gpus
    if container and gpus and (absent := [card for card in container.cards if card >= len(gpus)]):
        yield Finding(
            cause=Cause.GPU_HIDDEN,
            severity="error",
            summary=f"The container asks for card {absent[0]}, and the machine's last is card {len(gpus) - 1}",
            evidence=(Evidence(RESERVATION, f"cards {', '.join(map(str, container.cards))}"), *card_evidence(gpus)),
            remedies=(Remedy("Ask only for cards that `nvidia-smi -L` lists; numbers start at 0"),),
            message=f"device error: {absent[0]}: unknown device",
            subject=RESERVATION,
        )


@rule(needs=Need.PROJECT_FILES)
def may_compute(case: Case) -> Iterator[Finding]:
    container = case.snapshot.container
    if not container or not container.capabilities or _BRING_CUDA & set(container.capabilities):
        return
    if case.workloads and not _goes_through_cdi(case, container):
        yield Finding(
            cause=Cause.GPU_HIDDEN,
            severity="error",
            summary="The container gets the driver without CUDA, since its capabilities leave out `compute`",
            evidence=(Evidence(CAPABILITIES, ",".join(container.capabilities)),),
            remedies=(Remedy("Add compute to them"),),
            message=NO_DEVICE,
            subject=CAPABILITIES,
        )


def remarks(case: Case) -> Iterator[str]:
    """Why an image starts although it is for a newer driver."""
    snapshot, container = case.snapshot, case.snapshot.container
    if not container or not snapshot.driver_version or not containers.passes_requirement(snapshot, case.matrix):
        return
    if containers.uses_compat(snapshot, case.matrix):
        yield f"{container.image} starts, and brings a libcuda for CUDA {short(container.cuda)}, which a data-centre card can use on this older driver."
    elif container.cuda and container.route != "none":
        yield f"{container.image} starts on this driver."
