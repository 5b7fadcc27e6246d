"""Do the frameworks that bring no CUDA of their own get NVIDIA's libraries from a file, and do they find them?"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.leftovers import is_part_of_cuda
from envdoctor.envfile.library_path import LIBRARY_PATH, library_path, wheel_folder
from envdoctor.matrix.package_rows import Trait
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.nvidia_wheels import lacking_wheels
from envdoctor.model.provenance import Place
from envdoctor.model.snapshot import Package, Snapshot
from envdoctor.model.versions import major
from envdoctor.rules.case import Case
from envdoctor.rules.cudnn import cannot_borrow_cudnn

CUDNN = re.compile(r"cudnn|nvidia-cudnn-cu\d+")
_ALL_OF_CUDA = re.compile(r"cudatoolkit|cuda|cuda-(toolkit|libraries|runtime)")
_CUDA_LIBRARIES = re.compile(rf"{_ALL_OF_CUDA.pattern}|cuda-nvrtc|libcublas")
_CUDA_WHEELS = re.compile(r"nvidia-(cublas|cuda-nvrtc)(-cu\d+)?")
_LIBRARY_WHEEL = re.compile(r"nvidia-(cu(?:blas|dnn|fft|rand|solver|sparse)|cuda-(?:cupti|nvrtc|runtime))-cu(\d+)")


@dataclass(frozen=True)
class Lack:
    package: Package
    summary: str
    # Where the libraries are there and overlooked: what to set. Empty if this kind of file cannot set it.
    variables: dict[str, tuple[str, str]] | None = None
    wheels: tuple[str, ...] = ()  # to add, where the file names some of NVIDIA's and not all


@dataclass
class Supply:
    case: Case
    draft: Draft
    machine: Snapshot  # as it is, with its own toolkits

    def lacks(self) -> Iterator[Lack]:
        for package, profile in self.case.frameworks:
            needs_them = package.gpu_build and package.installer == "pip" and not profile.packaging.self_contained
            if not (needs_them and package.cuda):
                continue
            if not self._gets_them(package, profile):
                cudnn = f" and cuDNN {major(package.cudnn)}" if package.cudnn else ""
                has_some = any(is_part_of_cuda(entry.name) for entry in self.draft.live())
                lack = "and the file does not bring all of that" if has_some else "which nothing brings"
                yield Lack(package, f"{package.label} needs CUDA {major(package.cuda)}{cudnn}, {lack}")
            elif wheels := self._unnamed_wheels(package, profile):
                yield Lack(
                    package, f"{package.label} loads more of NVIDIA's libraries than the file names", wheels=wheels
                )
            elif wheels := self._lacking_on_demand(package, profile):
                summary = f"some functions of {package.label} need more of NVIDIA's libraries than the file brings"
                yield Lack(package, summary, {}, wheels if self.draft.is_changed else ())
            elif LIBRARY_PATH in self.draft.specs(Section.VARIABLES):
                continue
            elif folders := self._overlooked_wheels(package, profile):
                variables = library_path(self.machine, folders) if self.draft.is_yaml else {}
                yield Lack(package, f"{package.label} does not find all of NVIDIA's wheels by itself", variables)
            elif self._overlooks_condas(package, profile):
                summary = f"{package.label} does not look in the environment for conda's CUDA libraries"
                yield Lack(package, summary, library_path(self.machine))
            elif self._borrows_only_if_imported(package, profile):
                lender = profile.files.borrows_from
                yield Lack(package, f"{package.label} finds NVIDIA's wheels only if {lender} is imported first", {})

    def left_to_the_machine(self) -> Iterator[Package]:
        """Those that the file would not serve on a machine with no toolkit."""
        if not self._machines_cuda:
            return
        lacking = {lack.package.name for lack in self.lacks()}
        bare = replace(self, machine=replace(self.machine, toolkits=()))
        yield from (
            lack.package for lack in bare.lacks() if lack.variables is None and lack.package.name not in lacking
        )

    def _unnamed_wheels(self, package: Package, profile: PackageProfile) -> tuple[str, ...]:
        """Of those that it cannot start without, where wheels that are listed one by one are all that it has."""
        cuda = major(package.cuda)
        has_others = {0, cuda} & {*self._providers(_CUDA_LIBRARIES), *self._machines_cuda}
        is_supplied = has_others or self._has_extra(profile) or self._has_lender(package, profile)
        is_listed = {0, cuda} & {*self._providers(_CUDA_WHEELS)}
        if is_supplied or not is_listed:
            return ()
        return lacking_wheels(profile.needed_to_start(package.version), cuda, self._names)

    def _lacking_on_demand(self, package: Package, profile: PackageProfile) -> tuple[str, ...]:
        """Where conda has only single libraries, which came with other packages."""
        cuda = major(package.cuda)
        has_all = cuda in self._machines_cuda or self.case.has_self_contained or [*self._providers(_ALL_OF_CUDA)]
        if has_all or self._has_extra(profile) or not [*self._providers(_CUDA_LIBRARIES)]:
            return ()
        names = self._names
        return lacking_wheels(
            (each for each in profile.files.opens_on_demand if f"lib{each}" not in names), cuda, names
        )

    @property
    def _names(self) -> set[str]:
        return {*(each.name for each in self.case.snapshot.packages), *(entry.name for entry in self.draft.live())}

    def _overlooked_wheels(self, package: Package, profile: PackageProfile) -> list[str]:
        """Their folders."""
        cuda = major(package.cuda)
        is_lent = self._has_lender(package, profile) and not cannot_borrow_cudnn(self.case, package)
        is_helped = is_lent or profile.name in self.draft.unsupplied
        is_on_machine = cuda in self._machines_cuda and self._machine_has_cudnn(major(package.cudnn))
        overlooks = profile.judging.preloading or self.case.catalog.overlooks_wheels(package, self.machine.os)
        if is_helped or is_on_machine or not overlooks:
            return []
        libraries = [
            found[1] for found in map(_LIBRARY_WHEEL.fullmatch, self._names) if found and int(found[2]) == cuda
        ]
        if self._has_extra(profile):
            supply = profile.supply(package.version)
            libraries += [*profile.opened_libraries(package.version), *(supply.wheels if supply else ())]
            libraries += ["cudnn"] if package.cudnn else []
        return sorted({wheel_folder(library, self.draft.target.python, cuda) for library in libraries})

    def _overlooks_condas(self, package: Package, profile: PackageProfile) -> bool:
        cuda = major(package.cuda)
        is_blind = profile.trait(Trait.NEEDS_LIBRARY_PATH, package.version, os=self.machine.os)
        has_others = self._has_extra(profile) or cuda in (*self._providers(_CUDA_WHEELS), *self._machines_cuda)
        return bool(is_blind and self.draft.is_yaml and not has_others)

    def _borrows_only_if_imported(self, package: Package, profile: PackageProfile) -> bool:
        is_alone = profile.trait(Trait.USED_ALONE) and not profile.trait(Trait.IMPORTS_LENDER, package.version)
        cuda = major(package.cuda)
        has_others = {0, cuda} & {*self._providers(_CUDA_LIBRARIES), *self._machines_cuda}
        return bool(is_alone and not has_others and self._has_lender(package, profile))

    def _has_extra(self, profile: PackageProfile) -> bool:
        own_lines = (entry for entry in self.draft.live() if self.case.catalog.family(entry.name) == profile.name)
        return any(re.search(r"\[.*(cud|ctk).*\]", entry.spec) for entry in own_lines)

    def _has_lender(self, package: Package, profile: PackageProfile) -> bool:
        lender = self.case.snapshot.package(profile.files.borrows_from or "")
        is_alike = lender and lender.gpu_build and major(lender.cuda) == major(package.cuda)
        return bool(lender and is_alike and self.case.catalog.lends_enough(lender, package, self.machine.os))

    @property
    def _machines_cuda(self) -> list[int]:
        return [
            major(each.version) for each in self.machine.toolkits if not (self.draft.is_new or each.lacks_libraries)
        ]

    def _gets_them(self, package: Package, profile: PackageProfile) -> bool:
        if self._has_extra(profile) or self._has_lender(package, profile):
            return True
        if profile.is_built_elsewhere(package.version):
            return True  # we have no other build to offer
        if not self.draft.is_yaml and profile.name in self.draft.unsupplied:
            return True  # pip can do no more, and a warning says so
        return self._has_cuda(major(package.cuda)) and (not package.cudnn or self._has_cudnn(major(package.cudnn)))

    def _providers(self, pattern: re.Pattern[str]) -> Iterator[int]:
        """The major of each, or 0 for a line that leaves it open."""
        names = {package.name for package in self.case.snapshot.packages}
        yield from (major(p.version) for p in self.case.snapshot.packages if pattern.fullmatch(p.name))
        yield from (0 for entry in self.draft.live() if pattern.fullmatch(entry.name) and entry.name not in names)

    def _has_cuda(self, cuda: int) -> bool:
        brought = (*self._providers(_CUDA_LIBRARIES), *self._providers(_CUDA_WHEELS))
        return bool({0, cuda} & {*brought, *self._machines_cuda})

    def _has_cudnn(self, generation: int) -> bool:
        return bool({0, generation} & {*self._providers(CUDNN)}) or self._machine_has_cudnn(generation)

    def _machine_has_cudnn(self, generation: int) -> bool:
        copies = () if self.draft.is_new else self.machine.cudnn
        return any(
            major(copy.version) in (0, generation) for copy in copies if copy.origin not in (Place.PIP, Place.CONDA)
        )
