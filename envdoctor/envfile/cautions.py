"""What may go wrong with a file in which no fault is certain."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.envfile.assessment import Assessment
from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.extras import without_their_extra
from envdoctor.envfile.leftovers import is_part_of_cuda
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.roles import Role
from envdoctor.model.versions import public
from envdoctor.sources.declared import FORGE, channel_name, pip_requirement

_NAMES_SHOWN = 8


def _unseen_pins(draft: Draft, assessment: Assessment) -> Iterator[str]:
    entries = (entry for part, solved in assessment.parts.items() if not solved.packages for entry in draft.live(part))
    held = [e.name for e in entries if e.line is not None and not e.retired and e.requirement and e.requirement.series]
    moved = _moved(draft)
    held = [name for name in held if name not in ("pip", "python") and name not in moved and not is_part_of_cuda(name)]
    is_our_python = draft.earlier_python or any(
        entry.line is None or entry.name in moved for entry in draft.named("python", Section.CONDA)
    )
    if is_our_python and held:
        listed = ", ".join(held[:_NAMES_SHOWN]) + (" and more" if len(held) > _NAMES_SHOWN else "")
        yield f"No solver has seen whether the pins of {listed} have builds for Python {assessment.python}; they may have to move too."


def _may_not_solve(draft: Draft, assessment: Assessment) -> Iterator[str]:
    """Where conda-forge comes first, the later channels rarely supply what it refuses. A failure takes it long to word."""
    conda, channels = assessment.parts.get(Section.CONDA), draft.specs(Section.CHANNELS)
    forge_is_first = [*map(channel_name, channels[:1])] == [FORGE]
    if conda and conda.is_late and not conda.is_doubted:
        yield "conda gave no answer in time: its pins may not go together, or this machine or its network was slow. Try `conda env create --dry-run` first."
    elif conda and conda.is_doubted and conda.withdrawn and forge_is_first:
        lacking = ", ".join(sorted(conda.withdrawn)[:_NAMES_SHOWN])
        yield f"conda-forge lacks {lacking} as asked for; another of its channels may have that. Try `conda env create --dry-run` first."
    elif conda and conda.is_doubted and forge_is_first:
        answer = "no solution by itself" if conda.blamed else "no answer in time"
        yield f"conda-forge, which comes first, gave {answer}, so its conda pins may not go together. Try `conda env create --dry-run` first."


def _may_not_exist_here(draft: Draft, assessment: Assessment) -> Iterator[str]:
    conda = assessment.parts.get(Section.CONDA)
    if draft.is_ported and conda and not conda.packages:
        yield "No solver has seen whether the other system's conda pins exist for this one. Take out any that conda does not find."


def _moved(draft: Draft) -> set[str]:
    """Not those that only lost their build string."""
    return {entry.name for entry in draft.live() if entry.was and not entry.was.startswith(entry.spec + "=")}


def _other_pins_that_moved(draft: Draft, catalog: Catalog) -> Iterator[str]:
    """They are easy to miss in the diff of an export."""
    moves = []
    for entry in draft.live():
        old, new = pip_requirement(entry.was or ""), pip_requirement(entry.spec)
        is_told = catalog.role_of(entry.name) in (Role.FRAMEWORK, Role.COMPANION) or is_part_of_cuda(entry.name)
        is_told |= entry.name in ("python", "pip")
        if old and new and new.series and not is_told and not old.without_tag().accepts(public(new.series)):
            moves.append(f"{entry.name} {public(old.series) or old.specifier} to {public(new.series)}")
    if moves:
        yield f"Pins that had to move: {', '.join(dict.fromkeys(moves))}."


def _compiled_at_install(draft: Draft, catalog: Catalog) -> Iterator[str]:
    if draft.has_links:
        return
    for entry in (entry for entry in draft.live(Section.PIP) if "@" not in entry.spec):
        profile = catalog.identify(entry.name)
        if profile and profile.packaging.source_only and profile.identity.built_on and profile.names_its_files:
            yield f"{entry.name} is compiled against {profile.identity.built_on}. If the install stops there, make the environment without it and run `pip install --no-build-isolation {entry.name}`."
        elif profile and entry.name in profile.packaging.source_distributions:
            yield f"pip has {entry.name} only as source, and stops unless a CUDA toolkit is installed. For a ready build: envdoctor env {profile.name} --base FILE"


def cautions(draft: Draft, assessment: Assessment, catalog: Catalog) -> Iterator[str]:
    yield from _may_not_solve(draft, assessment)
    yield from _may_not_exist_here(draft, assessment)
    yield from (f"{solved.conflict}." for solved in assessment.parts.values() if solved.conflict)
    yield from _other_pins_that_moved(draft, catalog)
    yield from _unseen_pins(draft, assessment)
    yield from _compiled_at_install(draft, catalog)
    yield from without_their_extra(draft, catalog)
    for name, channel in assessment.from_old_channels(catalog).items():
        yield f"The {channel} channel gets no new releases. To leave it: envdoctor env {name} --base FILE"
    if draft.is_changed and any("--hash" in entry.spec for entry in draft.entries):
        yield "The new lines have no hashes, which pip demands once any line has one; compile the file again."
