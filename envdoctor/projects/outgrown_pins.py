"""The packages beside a framework that a patch moves. They declare no cap on it, so only their code tells."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.rows import KnownBug
from envdoctor.model.requirement import InstallTarget, Requirement
from envdoctor.model.roles import Role
from envdoctor.model.versions import public
from envdoctor.projects.judging import Judged, SolverFindings
from envdoctor.projects.pip_additions import Additions
from envdoctor.projects.rewriting import Rewriting, is_script
from envdoctor.sources.project.pip_lines import PipLines, requirement_of, spec_of
from envdoctor.sources.project.requirements import NO_SUCH_FOLDER
from envdoctor.sources.project.steps import PipInstall
from envdoctor.sources.project.tree import repository_name


@dataclass
class Followed:
    pins: dict[str, str] = field(default_factory=dict)  # that were written, each with its reason
    incurable: str | None = None


def _moved(before: Judged, after: Judged) -> dict[str, str]:
    """Each framework with the release that it has left."""
    was = {each.family: public(each.version) for each in before.report.facts.packages if each.role is Role.FRAMEWORK}
    now = {each.family: public(each.version) for each in after.report.facts.packages if each.role is Role.FRAMEWORK}
    return {name: version for name, version in was.items() if version and now.get(name) not in (None, version)}


def _installs(judged: Judged, catalog: Catalog) -> list[PipLines]:
    target = InstallTarget(judged.reading.platform, judged.contents.python)
    steps = (step for step in judged.setup.steps if isinstance(step, PipInstall) and step.with_dependencies)
    return [PipLines(step, target, catalog, reads_all=True) for step in steps]


def follow_code(
    before: Judged, after: Judged, solver: SolverFindings, rewriting: Rewriting, catalog: Catalog
) -> Followed:
    followed, earlier = Followed(), _moved(before, after)
    frameworks = [held for name, held in after.contents.held.items() if catalog.family(name) in earlier]
    for install in _installs(after, catalog) if earlier else ():
        named = {name: each for name, each in install.by_name.items() if ".whl" not in each[0].spec.text}
        specs = [spec_of(own.without_tag()) for _, own in named.values()]
        specs += [f"{held.package.name}=={public(held.package.version)}" for held in frameworks if held.is_pinned]
        anchor = next((held for held in after.contents.held.values() if held.line and held.step is install.step), None)
        for summary, pins in solver.outgrown(specs, after.contents.python or "", earlier).items():
            for pin in (Requirement.parse(pin) for pin in pins if pin not in followed.pins):
                if pin.name in named:
                    word, own = named[pin.name][0].spec, named[pin.name][1]
                    specifier = pin.specifier if pin.exact else ",".join((*own.floors, pin.specifier))
                    is_made = rewriting.respecify(
                        word, pin.name, "", specifier, not pin.exact and is_script(word.place.file)
                    )
                else:
                    is_made = bool(anchor and Additions(rewriting, after, anchor).add_line(pin.name + pin.specifier))
                followed.pins |= {pin.name + pin.specifier: summary} if is_made else {}
                followed.incurable = followed.incurable or (None if is_made else summary)
            followed.incurable = followed.incurable or (None if pins else summary)
    return followed


def named_for_a_moved_framework(before: Judged, after: Judged, matrix: Matrix) -> list[str]:
    """Pins such as jax-md, of which the matrix knows nothing."""
    catalog, earlier = matrix.catalog, _moved(before, after)
    profiles = filter(None, map(catalog.identify, earlier))
    known = {name for profile in profiles for bug in profile.rows(KnownBug) for name in bug.packages}
    pins = (own for install in _installs(after, catalog) for _, own in install.by_name.values() if own.series)
    unknown = (own.name for own in pins if own.name not in known and not catalog.identify(own.name))
    return list(dict.fromkeys(name for name in unknown if any(re.search(f"^{each}|{each}$", name) for each in earlier)))


def from_an_address(before: Judged, after: Judged, catalog: Catalog) -> list[str]:
    """They may well pin the release that their project did, and neither the matrix nor a solver reads them."""
    moved = _moved(before, after)
    held = (each for name, each in before.contents.held.items() if catalog.family(name) in moved)
    if not any(each.line and (own := requirement_of(each.line)) and own.is_capped for each in held):
        return []
    steps = (step for step in after.setup.steps if isinstance(step, PipInstall) and step.with_dependencies)
    addresses = (word.text for step in steps for word, folder in step.projects if "://" in word.text and not folder)
    return list(dict.fromkeys(repository_name(re.sub(r"(?<=\w)(\.git)?[@#][^/]*$", "", each)) for each in addresses))


def is_moved_beside_an_unread_install(before: Judged, after: Judged) -> bool:
    """An image's own project, say, whose lines may replace or refuse the new release."""
    return bool(_moved(before, after)) and any(gap.why == NO_SUCH_FOLDER for gap in after.contents.gaps)
