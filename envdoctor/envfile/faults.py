"""What is wrong with a draft: the faults that must be cured, and what is only to be mentioned."""

from __future__ import annotations

from dataclasses import dataclass, field

from envdoctor.envfile.document import Section
from envdoctor.model.requirement import Requirement
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package


@dataclass(frozen=True)
class Fault:
    summary: str
    framework: str | None = None  # another build of this one may cure it
    pins: tuple[str, ...] = ()  # these would, and nothing else need change
    section: Section | None = None  # where they must go
    twins: str | None = None  # the family of which two distributions overwrite each other
    other_cuda: str | None = None  # that the framework should share with another
    last_good: str | None = None  # a release of the framework that is free of it, though the matrix may not offer it
    with_extras: Requirement | None = None  # what a line of pip's should be instead
    to_pip: tuple[str, ...] = ()  # lines of conda's that should be pip's
    set_aside: dict[str, str] = field(default_factory=dict)  # lines of pip's to become comments, each with its reason
    reworded: dict[str, str] = field(default_factory=dict)  # options of pip's, each with what it should be
    variables: dict[str, tuple[str, str]] = field(default_factory=dict)  # to set, each with its reason
    stands_alone: bool = False  # no other cure changes it, so all such are cured without a solve between them

    @property
    def has_small_cure(self) -> bool:
        return any(
            (self.pins, self.twins, self.with_extras, self.to_pip, self.set_aside, self.reworded, self.variables)
        )


@dataclass
class Verdict:
    packages: tuple[Package, ...] = ()
    faults: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)  # each with the package that it is about
    unjudged: list[str] = field(default_factory=list)  # lines whose GPU code only the installed files show
    flawed: dict[str, str] = field(default_factory=dict)  # the families with a known bug, each with its summary
    too_new: set[str] = field(default_factory=set)  # those among them for which an earlier release is the cure
    at_odds: set[str] = field(default_factory=set)  # those beside which another package fails, with no cure
    without_kernels: set[str] = field(default_factory=set)  # packages that are of no use on this card, and stop nothing
    troubled: set[str] = field(default_factory=set)  # those that will not reach the GPU, though another framework does

    def mark_too_new(self, family: str, why: str) -> None:
        self.flawed.setdefault(family, why)
        self.too_new.add(family)

    @property
    def frameworks(self) -> list[Package]:
        return [package for package in self.packages if package.role is Role.FRAMEWORK]

    @property
    def gpu_users(self) -> list[Package]:
        """With no framework, the packages that reach the card by themselves."""
        return self.frameworks or [p for p in self.packages if p.role is Role.SPECIALIST and p.gpu_build is not False]
