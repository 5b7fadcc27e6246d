"""pip knows nothing of what conda's packages need, and takes a shared one back for the sake of a framework that we moved."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.solving import Solved
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import numbers


def _taken_back(conda: Solved, pip: Solved) -> Iterator[tuple[Package, str]]:
    """Each release of pip's, with a package of conda's that stays and needs a later one."""
    installed = {package.name: numbers(package.version) for package in conda.packages}
    replaced = {p.name: p for p in pip.packages if installed.get(p.name, numbers(p.version)) != numbers(p.version)}
    earlier = {name: package for name, package in replaced.items() if numbers(package.version) < installed[name]}
    for asker, needs in conda.depends.items():
        shared = (
            Requirement.parse_or_none(need) for need in needs if name_of(need) in earlier and asker not in replaced
        )
        yield from (
            (earlier[need.name], asker) for need in shared if need and not need.accepts(earlier[need.name].version)
        )


def overruled_by_pip(
    draft: Draft, parts: Mapping[Section, Solved], verdict: Verdict, solve_conda: Callable[[Draft], Solved]
) -> Iterator[Fault]:
    """With the same bound on conda's side, it takes releases that go with pip's."""
    conda, pip = parts.get(Section.CONDA), parts.get(Section.PIP)
    if not (draft.has_moved and conda and pip) or verdict.faults:
        return
    gpu_side = {package.name for package in verdict.packages if package.role in (Role.FRAMEWORK, Role.COMPANION)}
    askers = {
        package.name: (package, asker) for package, asker in _taken_back(conda, pip) if package.name not in gpu_side
    }
    for package, asker in askers.values():
        summary = f"pip would put {package.label} in the place of the later one that conda's {asker} needs"
        bounded, bound = draft.copy(), f"{package.name}<={package.version}"
        bounded.add(Section.CONDA, bound)
        if solve_conda(bounded).packages:
            yield Fault(summary, pins=(bound,), section=Section.CONDA)
            return
        verdict.warnings.append(f"{summary}, so {asker} may fail on import.")
        verdict.flawed |= {framework.family: summary for framework in verdict.frameworks}
