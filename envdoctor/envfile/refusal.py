"""What to say when no build suits: what was impossible, and the nearest thing that is not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envdoctor.envfile.candidate import ANY_PYTHON, nearest_python
from envdoctor.envfile.chooser import Chooser
from envdoctor.envfile.wants import TOOLCHAIN, Want
from envdoctor.matrix.package_rows import Trait
from envdoctor.model.versions import within
from envdoctor.rules.case import names


def refusal(chooser: Chooser, wants: Sequence[Want]) -> str:
    snapshot, covered = chooser.snapshot, [want for want in wants if want.covered]
    machine = names(snapshot.visible_gpus)
    if snapshot.driver_version:
        machine += f" with driver {snapshot.driver_version}"
    machine += f" on {snapshot.platform}"
    if len(chooser.pythons) == 1:
        machine += f" and Python {nearest_python(chooser.pythons)}"
    asked = " ".join(want.text or want.name for want in covered)
    lack = f"no known build of {asked} runs on {machine}"
    if any(_needs_a_page(want, chooser) for want in covered):
        lack = f"the GPU builds of {asked} are only on its makers' page of links, which envdoctor does not use"
    return f"{lack}, so nothing was written. {_nearest(chooser, covered)}"


def _needs_a_page(want: Want, chooser: Chooser) -> bool:
    profile, version = want.profile, want.exact
    if not (profile and version):
        return False
    builds = [build for build in profile.builds(chooser.snapshot.platform or "") if within(version, build.versions)]
    extras = [build.extra or "" for build in builds]
    return bool(extras) and all(profile.is_so_of_extra(Trait.EXTRA_NEEDS_PAGE, extra, version) for extra in extras)


def _concessions(chooser: Chooser, wants: list[Want]) -> Iterator[tuple[str, Chooser, list[Want]]]:
    """The smallest first, each with the words that introduce it."""
    snapshot, loose = chooser.snapshot, [replace(w.any_version(), near=w.near or w.first_bound) for w in wants]
    yield "", replace(chooser, pythons=ANY_PYTHON), wants
    yield "", replace(chooser, pip_only=all(want.name != TOOLCHAIN for want in wants)), loose
    yield "", replace(chooser, pythons=ANY_PYTHON), loose
    yield "inside WSL2 (--platform linux-64), ", replace(chooser, snapshot=replace(snapshot, os="wsl")), loose
    yield "with a newer driver, ", replace(chooser, snapshot=replace(snapshot, driver=None)), loose
    if len(loose) > 1:
        for want in loose:
            yield "in separate environments, starting with ", chooser, [want]


def _nearest(chooser: Chooser, wants: list[Want]) -> str:
    for condition, other, wanted in _concessions(chooser, wants):
        if found := next((candidate for candidate in other.candidates(wanted) if candidate.pythons), None):
            spec = next(iter({**found.conda, **found.pip}))
            return f"The nearest that works: {condition}{spec} with Python {nearest_python(found.pythons)}"
    any_driver = replace(chooser.snapshot, driver=None)
    hopeless = [
        want.name for want in wants if not replace(chooser, snapshot=any_driver).candidates([want.any_version()])
    ]
    return f"No release of {' or '.join(hopeless) or 'these'} serves every card at once; choose cards with --gpu, or use a CPU build"
