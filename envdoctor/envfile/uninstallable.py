"""Lines that stop pip although no solver finds a conflict: the index lacks them, or their source no longer builds."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.solving import Solved
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.rows import SourceBuild
from envdoctor.model.requirement import Requirement, satisfies
from envdoctor.model.snapshot import Package
from envdoctor.sources import sole_index
from envdoctor.sources.declared import INDEX_OPTION

_LETTERS_OF_A_STEM = 4
_FROM_ELSEWHERE = "pip's index does not have it; if it is still missing afterwards, install it from its own source"


def not_on_the_index(draft: Draft, parts: Mapping[Section, Solved], verdict: Verdict) -> Iterator[Fault]:
    """An export lists under `pip:` what came from git, from a folder or from conda. Only the last may do no harm."""
    absent = parts[Section.PIP].absent if Section.PIP in parts else ()
    if not absent:
        return
    solved = parts[Section.CONDA].packages if Section.CONDA in parts else []
    conda_names = {*(entry.name for entry in draft.live(Section.CONDA)), *(package.name for package in solved)}
    theirs = [entry.name for entry in draft.live(Section.PIP) if entry.name in absent and entry.line is not None]
    certain = [name for name in theirs if (solved or draft.is_export) and not _may_be_condas(name, conda_names)]
    if needed := [each for each in verdict.frameworks if each.name in absent and each.name not in conda_names]:
        yield Fault(f"pip's index lacks {needed[0].label}", needed[0].family)
    elif certain or (theirs and draft.is_changed):
        summary = f"pip's index lacks {', '.join(certain or theirs)} as pinned"
        yield Fault(summary, set_aside=dict.fromkeys(theirs, _FROM_ELSEWHERE))
    else:
        verdict.warnings.append(
            f"pip's index lacks {', '.join(absent)} as pinned. Unless a conda package brings that, the install stops there; take the line out then."
        )


def shut_in_one_index(draft: Draft, by_conda: Sequence[Package], catalog: Catalog) -> Iterator[Fault]:
    """Beside the default index, an open line would get another build, so a move pins those first."""
    specs, installed = draft.specs(Section.PIP), {package.name for package in by_conda}
    installed |= {entry.name for entry in draft.live(Section.CONDA)}
    options = list(filter(None, map(INDEX_OPTION.fullmatch, specs)))
    is_sole = options and all(option[1] in sole_index.ONLY_THERE for option in options)
    owner = sole_index.owner_of(options[-1][2], catalog) if is_sole else None
    if not (owner and (lacking := [name for name in sole_index.not_there(owner, specs) if name not in installed])):
        return
    summary, family = sole_index.why_it_stops(owner, lacking), (owner, *catalog.companions_of(owner.name))
    lines = (entry.requirement for each in family for entry in draft.named(each.name, Section.PIP))
    if any(line and not line.series for line in lines):
        yield Fault(summary, owner.name)
    else:
        yield Fault(summary, reworded={options[-1][0]: f"--extra-index-url {options[-1][2]}"})


def _may_be_condas(name: str, conda_names: Collection[str]) -> bool:
    """conda's `pyqt` installs `pyqt5-sip`, and its `faiss-gpu` installs `faiss`."""
    return any(other[:_LETTERS_OF_A_STEM] == name[:_LETTERS_OF_A_STEM] for other in conda_names)


def no_longer_built(draft: Draft, parts: Mapping[Section, Solved], verdict: Verdict, matrix: Matrix) -> Iterator[Fault]:
    """The release stays where older tools build it. A requirements file cannot say which tools to use."""
    rows = [row for row in matrix.rows(SourceBuild) if satisfies(draft.target.python, row.python)]
    conda = parts.get(Section.CONDA)
    for name, ask in _lines_to_build(draft, parts).items():
        row = next((row for row in rows if row.is_about(ask)), None)
        if row is None or conda_brings(ask, draft, conda):
            continue
        lacking = [tool for tool in map(Requirement.parse, row.builds_with) if not conda_may_bring(tool, draft, conda)]
        if row.builds_with and not lacking:
            continue
        summary = f"{name}{ask.specifier} does not install: {row.fails}"
        if row.instead:
            yield Fault(summary, pins=(row.instead,))
        elif not row.builds_with:
            why = f"{row.fails}; install it afterwards from its own repository"
            yield Fault(summary, set_aside={name: why} if draft.named(name, Section.PIP) and not draft.is_new else {})
        elif draft.is_yaml:
            yield Fault(summary, pins=tuple(tool.name + tool.specifier for tool in lacking), section=Section.CONDA)
        else:
            tools = " ".join(f'"{tool}"' for tool in row.builds_with)
            verdict.warnings.append(f"{summary}. First run: pip install wheel {tools}")


def compiled_for_want_of_a_wheel(draft: Draft, parts: Mapping[Section, Solved], verdict: Verdict) -> Iterator[Fault]:
    """That may work, given time and the tools, so a file that needs no other change only gets a warning."""
    last_wheels = parts[Section.PIP].last_wheels if Section.PIP in parts else {}
    for name, version in last_wheels.items():
        summary = f"pip would compile the newest {name}, which has no wheel for Python {draft.target.python}"
        if draft.is_changed:
            yield Fault(summary, pins=(f"{name}<={version}",))
        else:
            verdict.warnings.append(f"{summary}. A line `{name}<={version}` gets one.")


def _lines_to_build(draft: Draft, parts: Mapping[Section, Solved]) -> dict[str, Requirement]:
    """With no solver's word on which have wheels, any line may be among them."""
    pip = parts.get(Section.PIP)
    lines = [entry.requirement for entry in draft.live(Section.PIP) if entry.requirement and "@" not in entry.spec]
    has_wheel = {package.name for package in pip.packages} if pip else set()
    brought = filter(None, map(Requirement.parse_or_none, pip.sources if pip else ()))
    built = (Requirement(each.name, f"=={each.version}") for each in (pip.built if pip else ()))
    asks = sorted((*brought, *built, *lines), key=lambda ask: ask.is_capped)
    return {ask.name: ask for ask in asks if ask.name not in has_wheel}


def conda_brings(wanted: Requirement, draft: Draft, conda: Solved | None) -> bool:
    """Whether conda brings such a release, before pip starts."""
    if conda and conda.packages:
        return any(each.name == wanted.name and wanted.accepts(each.version) for each in conda.packages)
    lines = filter(None, (entry.requirement for entry in draft.named(wanted.name, Section.CONDA)))
    return any(not wanted.specifier or (line.is_capped and wanted.accepts(line.likely_version)) for line in lines)


def conda_may_bring(tool: Requirement, draft: Draft, conda: Solved | None) -> bool:
    """One of which any release will do may come with another package, where no solver says."""
    return conda_brings(tool, draft, conda) or not (tool.specifier or (conda and conda.packages))
