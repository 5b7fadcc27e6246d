"""The lines of a file that belonged to a framework's earlier build."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from envdoctor.envfile.candidate import Candidate
from envdoctor.envfile.document import Entry, Section
from envdoctor.envfile.draft import Draft
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.package_rows import Tie
from envdoctor.matrix.profile import PackageProfile
from envdoctor.matrix.rows import KnownBug
from envdoctor.matrix.sections import matches
from envdoctor.model.requirement import Requirement, name_of, satisfies
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import cuda_from_tag, major, numbers, pair, public, short, within
from envdoctor.sources.declared import FORGE, INDEX_OPTION, SELECTORS
from envdoctor.sources.releases import tie_of

_LAST_CUDATOOLKIT_DEV = (11, 7)
COMPILERS = re.compile(r"cuda|cuda-(toolkit|compiler|nvcc.*)|cudatoolkit-dev")
_TOOLKIT_PARTS = re.compile(
    r"cuda|cuda-(?!python|core|bindings|pathfinder|version).+|cudatoolkit-dev|cudnn|nccl|nsight-compute|gds-tools"
    r"|lib(cu(blas|dnn|fft|file|rand|solver|sparse|dss)|npp|nvj|nvfatbin).*"
)
_LIKE_AN_EXTENSION = re.compile(
    r"(?<![a-z])(ops|csrc|cuda|ext|extensions?|kernels?|knn|apex|detectron2)(?![a-z])|rast(er|$|\W)|chamfer|pointnet|sparse",
    re.I,
)
_RUNTIME_WHEELS = re.compile(
    r"nvidia-(cublas|cuda-(cupti|nvcc|nvrtc|runtime)|cudnn|cufft|cufile|curand|cusolver|cusparse(lt)?|nccl"
    r"|nvjitlink|nvtx|nvshmem)(-cu\d+)?"
)


def is_part_of_cuda(name: str) -> bool:
    return name in SELECTORS or bool(_TOOLKIT_PARTS.fullmatch(name) or _RUNTIME_WHEELS.fullmatch(name))


def untie_toolkit_parts(draft: Draft, cuda: Requirement) -> None:
    """A pin on one of them holds conda at its CUDA. Only those named cuda-* are numbered as that is."""
    for entry in (entry for entry in draft.live(Section.CONDA) if _TOOLKIT_PARTS.fullmatch(entry.name)):
        pin = entry.requirement
        suits = pin and entry.name.startswith("cuda") and cuda.accepts(short(pin.likely_version))
        if pin and pin.is_capped and not suits and entry.name not in ("cudnn", "nccl"):
            draft.change(entry, entry.name, f"it follows {cuda.name}")


def built_for_condas_cuda(entries: Iterable[Entry], moving: Sequence[PackageProfile], catalog: Catalog) -> list[str]:
    """Of conda's lines, those that stay and are tied to its CUDA: by their build, or as an old release of a GPU package."""
    own = {profile.name for profile in moving}
    goes_with_them = [pattern for profile in moving for pattern in profile.packaging.comes_with]

    def is_tied(entry: Entry) -> bool:
        profile = catalog.identify(entry.name)
        if is_part_of_cuda(entry.name) or matches(entry.name, goes_with_them):
            return False
        if profile and profile.name in own:
            return False
        if cuda_from_tag(entry.spec):
            return True
        if profile is None or profile.identity.built_on or profile.judging.only_if_required:
            return False
        return profile.role is Role.SPECIALIST and bool(entry.requirement and entry.requirement.series)

    return [entry.name for entry in entries if is_tied(entry)]


def links_to(entry: Entry, address: str) -> bool:
    option = INDEX_OPTION.fullmatch(entry.spec)
    return bool(option and urlsplit(address).netloc in option[2])


@dataclass
class Leftovers:
    draft: Draft
    candidate: Candidate
    catalog: Catalog
    untouched: Callable[..., list[Entry]]  # the user's lines of some sections that the move has not dealt with
    profile: PackageProfile
    new: Package

    def clear_out(self, old: Package | None) -> None:
        for follower in self.catalog.built_on(self.profile.name):
            if follower.name in self.candidate.left_behind:
                self._leave_behind(follower)
            elif (0, 0) < pair(follower.packaging.ended_with) < pair(self.new.version):
                self._leave_out_for_good(follower)
            elif follower.role is Role.SPECIALIST:
                self._outgrow(follower)
        is_same_cuda = old is not None and pair(old.cuda) == pair(self.new.cuda)
        if old and is_same_cuda and public(old.version) == self.new.version and not self._goes_to_pip(old):
            return
        for entry in self.untouched():
            if why := self._why_stale(entry):
                self.draft.retire(entry, why)
        if not is_same_cuda:
            self._move_toolkit(is_later=old is not None and pair(old.cuda) < pair(self.new.cuda))
            self._warn_of_others(old)
        if old:
            self._warn_of_new_interface(old)
        if old and pair(old.version) != pair(self.new.version):
            self._warn_of_add_ons()

    def _goes_to_pip(self, old: Package | None) -> bool:
        return old is not None and old.installer == "conda" and self.profile.name in map(name_of, self.candidate.pip)

    def _why_stale(self, entry: Entry) -> str | None:
        profile, label = self.profile, self.new.label
        brings_wheels = profile.packaging.self_contained or any("[" in pin for pin in self.candidate.pip)
        if matches(entry.name, profile.packaging.comes_with):
            return f"it belongs to the earlier build; {label} brings what it needs"
        if brings_wheels and _RUNTIME_WHEELS.fullmatch(entry.name):
            return f"{label} brings the release that it needs"
        if profile.shipped.index and links_to(entry, profile.shipped.index):
            return f"{label} does not come from there"
        if INDEX_OPTION.fullmatch(entry.spec) and re.search(rf"{profile.name}[-_]?\d|/{profile.name}_", entry.spec):
            return f"its wheels are for an earlier {profile.name}"
        return None

    def _leave_behind(self, follower: PackageProfile) -> None:
        entries = [entry for entry in self.untouched() if self.catalog.family(entry.name) == follower.name]
        pin = entries[0].requirement if entries else None
        name = pin.name if pin and pin.name in follower.distributions else follower.name
        command = f"pip install --no-build-isolation {name}" + (f"=={public(pin.series)}" if pin and pin.series else "")
        why = reason = f"{follower.name} has no ready build for {self.new.label} here"
        how = follower.judging.advice
        if follower.name in self.candidate.unserved:
            why = reason = f"{follower.name} has no kernels for this card"
            how = "Compiling it does not help; the program must do without it"
        elif follower.packaging.source_only:
            tools = f"conda install -c conda-forge cuda-nvcc cuda-libraries-dev cuda-version={short(self.new.cuda)}"
            flags = f"envdoctor flags {follower.packaging.rebuilt_as or self.profile.name}"
            how = (
                f"Once the environment is made, get nvcc with `{tools}`, set what `{flags}` prints, and run `{command}`"
            )
            why = f"{reason}; afterwards: {command}"
        for entry in entries:
            self.draft.retire(entry, why)
        self.draft.warn(f"{reason}, so the file leaves it out. {how}.")

    def _leave_out_for_good(self, follower: PackageProfile) -> None:
        why = f"{follower.name} ended with {self.profile.name} {follower.packaging.ended_with}"
        for entry in (entry for entry in self.untouched() if entry.name == follower.name):
            self.draft.retire(entry, why)
            self.draft.warn(f"{why}, so the file leaves it out. What the program takes from it must be replaced.")

    def _outgrow(self, follower: PackageProfile) -> None:
        """A conda pin on a release that is tied to the earlier framework. pip's solver sees that of its own lines."""
        rows = follower.rows(Tie)
        for entry in (entry for entry in self.untouched(Section.CONDA) if entry.name == follower.name):
            own = tie_of(follower, entry.requirement.series) if entry.requirement and entry.requirement.series else None
            later = rows[rows.index(own) :] if own else []
            row = next((row for row in later if satisfies(self.new.version, row.asks)), own)
            if row and row is not own:
                self.draft.retire(entry, f"it is tied to the earlier {self.profile.name}")
                self.draft.add(
                    Section.PIP, f"{follower.name}=={row.releases[0]}", f"the first that takes {self.new.label}"
                )

    def _move_toolkit(self, is_later: bool) -> None:
        """What is compiled beside a framework needs its CUDA, and conda holds only one."""
        selectors = (*SELECTORS, *self.profile.packaging.cuda_pinned_by)
        if not any(name_of(spec) in selectors for spec in self.candidate.conda):
            if not any(COMPILERS.fullmatch(entry.name) for entry in self.untouched(Section.CONDA)):
                self._warn_of_unused_libraries()
                self._warn_of_earlier_headers()
                return
            if self._has_a_cuda_that_will_do():
                return
            if holders := self._built_for_condas_cuda():
                self.draft.warn(
                    f"conda's CUDA stays as it is, for {', '.join(holders)}. To compile against {self.new.label}, use the nvcc of CUDA {self._toolkits_cuda}."
                )
                return
            self._select_cuda()
        cuda = short(self.new.cuda)
        for entry in (entry for entry in self.untouched(Section.CONDA) if _TOOLKIT_PARTS.fullmatch(entry.name)):
            part = _part_for(entry.name, cuda)
            if not (is_later and re.fullmatch(rf"{re.escape(part)} *>=? *[\d.]+", entry.spec)):  # a floor still holds
                self.draft.change(entry, part, f"it follows {self.profile.name}'s CUDA")
        for entry in (entry for entry in self.untouched(Section.CHANNELS) if "/label/cuda-" in entry.spec):
            self.draft.change(entry, entry.spec.partition("/")[0], "that label holds the earlier CUDA alone")

    def _built_for_condas_cuda(self) -> list[str]:
        return built_for_condas_cuda(self.untouched(Section.CONDA), [self.profile], self.catalog)

    def _warn_of_unused_libraries(self) -> None:
        lines = [entry.spec for entry in self.untouched(Section.CONDA) if entry.name in ("cudatoolkit", "cudnn")]
        if lines and not self._built_for_condas_cuda() and self.profile.name in map(name_of, self.candidate.pip):
            self.draft.warn(
                f"{self.new.label} does not use {' or '.join(lines)}. Unless another package does, you can take that out."
            )

    def _warn_of_earlier_headers(self) -> None:
        lines = self.untouched(Section.CONDA)
        pins = (entry for entry in lines if entry.name in SELECTORS and entry.requirement and entry.requirement.series)
        pin = next((e for e in pins if e.requirement and major(e.requirement.series) != major(self.new.cuda)), None)
        if pin and any(_TOOLKIT_PARTS.fullmatch(entry.name) and entry.name.endswith("-dev") for entry in lines):
            self.draft.warn(
                f"conda's CUDA headers stay at {pin.spec}. To compile against {self.new.label}, make that {self._toolkits_cuda}."
            )

    @property
    def _toolkits_cuda(self) -> str:
        return self.profile.cuda_to_name(short(self.new.cuda))

    def _has_a_cuda_that_will_do(self) -> bool:
        pins = (entry.requirement for entry in self.untouched(Section.CONDA) if entry.name in SELECTORS)
        return (
            any(pin and pin.series and within(pin.series, self._toolkits_cuda) for pin in pins)
            and not self.profile.has_variants
        )

    def _select_cuda(self) -> None:
        cuda, why = self._toolkits_cuda, f"nvcc must be of the CUDA of {self.new.label}"
        spec = f"{'cuda-version' if major(cuda) >= 12 else 'cudatoolkit'}={cuda}"
        earlier = [entry for entry in self.untouched(Section.CONDA) if entry.name in SELECTORS]
        for entry in earlier[1:]:
            self.draft.retire(entry, f"{spec} takes its place")
        if earlier:
            self.draft.change(earlier[0], spec, why)
        else:
            self.draft.add(Section.CONDA, spec, why)
        self.draft.use_channel(FORGE, f"it has CUDA {cuda}", first=True)

    def _warn_of_others(self, old: Package | None) -> None:
        cuda, sources = self._toolkits_cuda, []
        for entry in (entry for entry in self.untouched() if not self.catalog.identify(entry.name)):
            theirs = cuda_from_tag(entry.spec)
            if entry.name and theirs and not within(theirs, cuda):
                self.draft.warn(f"{entry.spec} was built for CUDA {theirs}; look for its build for CUDA {cuda}.")
            elif entry.is_from_elsewhere:
                sources.append(entry)
        if sources:
            names = " or ".join(entry.short_name for entry in sources)
            self.draft.warn(f"If {names} compiles CUDA code, it now needs the nvcc of CUDA {cuda}.")
        if sources and self._goes_to_pip(old):
            self._see_to_build_order(sources)

    def _see_to_build_order(self, sources: Sequence[Entry]) -> None:
        """Nothing tells what they import while they are built. One that looks like an extension is safer afterwards."""
        self.draft.needs_later_steps = True
        extensions = [entry for entry in sources if _LIKE_AN_EXTENSION.search(entry.spec)]
        for entry in extensions:
            self.draft.put_off(entry)
        if others := [entry.short_name for entry in sources if entry not in extensions]:
            self.draft.warn(
                f"{self.profile.name} now comes from pip, in the same step as {', '.join(others)}. Install one that imports it while it is built afterwards, with `pip install --no-build-isolation`."
            )

    def _warn_of_add_ons(self) -> None:
        """Packages that are named after a framework are often made for one release of it."""
        pinned = (entry for entry in self.untouched() if entry.requirement and entry.requirement.series)
        judged = {name for bug in self.profile.rows(KnownBug) for name in bug.beside}
        unjudged = (entry for entry in pinned if entry.section is Section.CONDA or entry.name not in judged)
        add_ons = (entry for entry in unjudged if entry.name.startswith(f"{self.profile.name}-"))
        specs = [entry.spec for entry in add_ons if not self.catalog.identify(entry.name)]
        if specs:
            self.draft.warn(
                f"{', '.join(specs)} was pinned for the earlier {self.profile.title}; if it holds compiled code, take the release made for {self.new.version}."
            )

    def _warn_of_new_interface(self, old: Package) -> None:
        title, releases = self.profile.title, [self.profile.release(each.version) for each in (old, self.new)]
        for companion in (
            each for each in self.catalog.companions_of(self.profile.name) if self.draft.named(each.name)
        ):
            before, after = (each.companions.get(companion.name) if each else None for each in releases)
            if loss := companion.break_between(before, after):
                self.draft.warn(f"{companion.name} moved to {after}, where {loss}.")
        if loss := self.profile.break_between(old.version, self.new.version):
            self.draft.warn(f"{title} moved to {self.new.version}, where {loss}.")
        elif old.version and not within(self.new.version, public(old.version)):
            was, is_back = public(old.version), numbers(self.new.version) < numbers(old.version)
            pins = (Requirement.parse_or_none(entry.was or "") for entry in self.draft.named(self.profile.name))
            if is_back and any(pin and pin.series for pin in pins):
                self.draft.warn(
                    f"{title} moved back from {was} to {self.new.version}; the program may need what came later."
                )
            elif is_back:
                self.draft.warn(f"{title} is held at {self.new.version}, where the file would get {was}.")
            else:
                move = f"moved from {was} to {self.new.version}"
                self.draft.warn(f"{title} {move}. Try your imports: packages made for {was} may have to follow.")


def _part_for(name: str, cuda: str) -> str:
    """From CUDA 12 the parts follow `cuda-version` by themselves."""
    if major(cuda) >= 12:
        return "cuda-toolkit" if name == "cudatoolkit-dev" else name
    if name == "cudatoolkit-dev" and pair(cuda) > _LAST_CUDATOOLKIT_DEV:
        return f"nvidia/label/cuda-{cuda}.0::cuda-toolkit"
    return f"{name}={cuda}" if name.startswith("cuda") else name
