"""From what the user has and wants to a file that works: the smallest change that solves and passes the rules."""

from __future__ import annotations

import re
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from envdoctor.envfile import cures, exports
from envdoctor.envfile.assess import Assessor
from envdoctor.envfile.assessment import Assessment
from envdoctor.envfile.bounding import Contradiction, give_way
from envdoctor.envfile.candidate import ANY_PYTHON, Candidate, Pythons, nearest_python
from envdoctor.envfile.chooser import Chooser
from envdoctor.envfile.curing import PARTIAL_MIRROR, Curing, Rejected, hint, is_condas
from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.kept_numpy import mark_too_new
from envdoctor.envfile.leftovers import built_for_condas_cuda
from envdoctor.envfile.move import moved
from envdoctor.envfile.outcome import Outcome, for_the_same_hardware, outcome_of
from envdoctor.envfile.pinning import pin, pin_frameworks_held_back
from envdoctor.envfile.refusal import refusal
from envdoctor.envfile.search_order import SearchOrder
from envdoctor.envfile.solving import Reach
from envdoctor.envfile.wants import Want, wants_around
from envdoctor.files import JobError
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.requirement import name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import pair, short
from envdoctor.rules.case import names

_OTHER_PYTHONS = 6
_PINS_LIKE_AN_EXPORT = 15
_SECONDS_FOR_A_BETTER_ONE = 120


@dataclass
class Composer:
    assessor: Assessor
    say: Callable[[str], None]
    python: str | None = None  # where the user named one, which then never moves
    _chosen: dict[str, Want] = field(default_factory=dict)
    _before: dict[str, Package] = field(default_factory=dict)
    _never_solved: bool = False  # not even as the user had it
    _reasons: list[str] = field(default_factory=list)

    @property
    def _catalog(self) -> Catalog:
        return self.assessor.catalog

    def compose(self, draft: Draft, wants: Sequence[Want]) -> Outcome:
        """A framework that was not asked for is left as it is until it proves to be at fault."""
        others = [want.text for want in wants if not want.covered]
        self._chosen = {want.name: want for want in wants if want.covered}
        self._reasons += filter(None, [exports.port(draft), cures.rename_toolkit(draft), cures.respell(draft)])
        as_it_is = None if draft.is_new else self.assessor.assess(draft)
        if as_it_is and as_it_is.unsolvable and not (draft.is_yaml or self.python):
            as_it_is = self._on_another_python(draft) or as_it_is
        if as_it_is:
            self._never_solved = bool(as_it_is.unsolvable)
            solved = as_it_is.parts[Section.PIP].packages if Section.PIP in as_it_is.parts else ()
            draft.solved_before = {package.name: package.version or "" for package in solved}
            for name in list(self._chosen):
                self._take_in(name, draft, as_it_is)
        elif self._chosen and others:
            self._learn_from(others, draft)
        while True:
            try:
                return self._first_that_works(draft, others, as_it_is.python if as_it_is else draft.target.python)
            except Rejected as rejection:
                if not self._takes_in_more(rejection, draft):
                    why = re.sub("^it ", "the file ", str(rejection))
                    said = f"{why}. No other build cures that, so nothing was written.{hint(why)}"
                    raise JobError(said) from None

    def _takes_in_more(self, rejection: Rejected, draft: Draft) -> bool:
        """Frameworks pin the same NVIDIA wheels, so all that are at fault must move together."""
        assessment, before = rejection.assessment, len(self._chosen)
        if not (rejection.fault.framework and assessment):
            return False
        for fault in (rejection.fault, *(fault for fault in assessment.verdict.faults if not fault.other_cuda)):
            if fault.framework and fault.framework not in self._chosen:
                self._reasons += [] if draft.is_new else [fault.summary + hint(fault.summary)]
                self._take_in(fault.framework, draft, assessment, fault.other_cuda)
        return len(self._chosen) > before

    def _on_another_python(self, draft: Draft) -> Assessment | None:
        """A requirements file names none, and its pins may have no wheels for ours."""
        own = pair(draft.target.python or nearest_python(ANY_PYTHON))
        for _, minor in sorted(ANY_PYTHON - {own}, key=lambda each: (abs(each[1] - own[1]), each))[:_OTHER_PYTHONS]:
            other = replace(draft.copy(), target=replace(draft.target, python=f"3.{minor}"))
            if not (assessment := self.assessor.assess(other)).unsolvable:
                draft.target = other.target
                draft.warn(
                    f"Its pins do not resolve on Python 3.{own[1]}. Use Python 3.{minor}, the nearest on which they do."
                )
                return assessment
        return None

    def _take_in(self, name: str, draft: Draft, assessment: Assessment, cuda: str | None = None) -> None:
        """Makes a framework ours to choose, with all that belongs to its release."""
        profile, package = self._catalog.identify(name), assessment.package(name)
        if profile is None or profile.role is not Role.FRAMEWORK:
            return
        if package:
            self._before[name] = package
        specs = {entry.spec: entry.section is Section.PIP for entry in reversed(draft.live())}
        channel = assessment.forecast.channel_of(profile)
        wants = wants_around(profile, specs, assessment.verdict.packages, self._catalog)
        conda = assessment.parts.get(Section.CONDA)
        # A later conda build needs later system libraries than an export pins, and only a solver can tell which.
        pins = sum(bool(entry.requirement and entry.requirement.series) for entry in draft.live(Section.CONDA))
        is_frozen = (
            (draft.is_export or pins >= _PINS_LIKE_AN_EXPORT) and conda is not None and conda.status == "unverified"
        )
        is_held = is_frozen or self._others_hold_cuda(draft, {want.name for want in wants})
        for want in wants:
            if want.name == name:
                want = replace(want, channel=channel, near_cuda=cuda or want.near_cuda, by_pip=want.by_pip or is_held)
            self._chosen.setdefault(want.name, want)

    def _others_hold_cuda(self, draft: Draft, moving: set[str]) -> bool:
        """conda has one CUDA for all, so beside a build that is tied to it only a wheel can bring another."""
        profiles = list(filter(None, map(self._catalog.identify, moving)))
        return bool(built_for_condas_cuda(draft.live(Section.CONDA), profiles, self._catalog))

    def _learn_from(self, others: list[str], draft: Draft) -> None:
        """Packages that stand on a framework say which of its releases they take, and bring its companions."""
        solved = self.assessor.pip.solve(others, draft.target.python or "3.12", (), None)
        packages = self._catalog.classified(solved.packages)
        for name, own in list(self._chosen.items()):
            if own.profile and any(package.family == name for package in packages):
                framework, *beside = wants_around(own.profile, {}, packages, self._catalog)
                self._chosen[name] = replace(own, near=framework.near, by_pip=True)
                self._chosen |= {w.name: w for w in beside if w.role is Role.COMPANION and w.name not in self._chosen}

    def _first_that_works(self, draft: Draft, others: list[str], python: str | None) -> Outcome:
        if not self._chosen:
            return self._settled(draft.copy(), others)
        reasons: list[str] = []
        flawed: list[Outcome] = []  # these work, with a known bug that another choice may be free of
        started, order, tried = time.monotonic(), self._search_order(draft), set[str]()
        for candidate in order:
            if flawed and not self._may_be_better(candidate, flawed[0]):
                continue
            releases = " ".join(f"{name}=={new.version}" for name, new in candidate.frameworks.items())
            if flawed and time.monotonic() - started >= _SECONDS_FOR_A_BETTER_ONE:
                if releases in tried:
                    continue
                advice = f"The search for a better build ran out of time. Next would be: envdoctor env {releases} --base FILE"
                flawed[0].warnings.append(for_the_same_hardware(advice, self.assessor.snapshot))
                break
            tried.add(releases)
            lines = (line.partition(" @ ")[0] for line in (*candidate.conda, *candidate.pip, *others))
            self.say("Trying " + " ".join(islice(lines, 4)))
            try:
                outcome = self._settled(moved(draft, candidate, self._before, python, self._catalog), others, candidate)
                if outcome.is_late and (unsolved := next(filter(is_condas, reasons), None)):
                    outcome.warnings.append(f"It may not solve either, for with another build {unsolved}.")
                ours = {*self._chosen, *candidate.frameworks}
                if not (bugs := [summary for name, summary in outcome.flawed.items() if name in ours]):
                    is_no_gain = flawed and (outcome.at_odds - flawed[0].at_odds) & ours
                    return flawed[0] if is_no_gain else outcome
                self.say(f"  only if there is no better: {bugs[0]}")
                flawed.append(outcome)
                continue
            except Contradiction as contradiction:
                reasons.append(str(contradiction))
                is_about_our_choice = False
            except Rejected as rejection:
                if rejection.fault.framework not in (None, *self._chosen, *candidate.frameworks):
                    raise
                if self._lacks_companions(rejection, candidate, draft):
                    return self._first_that_works(draft, others, python)
                if rejection.fault.framework and rejection.fault.last_good:
                    order.try_next(rejection.fault.framework, rejection.fault.last_good)
                is_unsolvable = self._never_solved and bool(rejection.assessment and rejection.assessment.unsolvable)
                reasons.append(str(rejection))
                is_about_our_choice = rejection.fault.framework is not None and not is_unsolvable
            self.say(f"  no: {textwrap.shorten(reasons[-1], 200, placeholder=' ...')}")
            if reasons[-3:] == reasons[-1:] * 3 and not is_about_our_choice:
                break
        if flawed:
            return flawed[0]
        raise self._failure(draft, reasons)

    def _may_be_better(self, candidate: Candidate, flawed: Outcome) -> bool:
        """No framework steps back but one that is too new, which must, and only as far as its line admits."""
        for name, new in candidate.frameworks.items():
            old, want = self._before.get(name), self._chosen.get(name)
            steps_back = bool(old and pair((new.version or "").replace("*", "99")) < pair(old.version))
            if name in flawed.too_new:
                if not (steps_back and want and want.admits(new.version)):
                    return False
            elif steps_back:
                return False
        return True

    def _failure(self, draft: Draft, reasons: list[str]) -> JobError:
        own = re.sub("^it ", "the file ", self._reasons[0]).removesuffix(f" {PARTIAL_MIRROR}") if self._reasons else ""
        if not reasons:
            lack = refusal(self._chooser(draft, self._own_pythons(draft)), list(self._chosen.values()))
            return JobError(f"{own}, and {lack}{hint(own)}" if own else lack)
        ((reason, count),) = Counter(reasons).most_common(1)
        tried = f"none of {len(reasons)} candidates works" if reasons[1:] else "the only candidate does not work"
        which = "It" if not reasons[1:] else "The first" if count == 1 else f"{count} of them"
        lead = f"{own}. {tried.capitalize()}" if own else tried
        return JobError(f"{lead}, so nothing was written. {which} failed with: {reason}{hint(own) or hint(reason)}")

    def _lacks_companions(self, rejection: Rejected, candidate: Candidate, draft: Draft) -> bool:
        """Whether the solver brought one that we did not know of. It is ours to choose from now on."""
        packages = rejection.assessment.verdict.packages if rejection.assessment else ()
        named = {*self._chosen, *map(name_of, (*candidate.conda, *candidate.pip))}
        new = [p.name for p in packages if p.role is Role.COMPANION and p.name not in named]
        self._chosen |= {name: Want.parse(name, self._catalog, soft=True) for name in new}
        return bool(new)

    def _chooser(self, draft: Draft, pythons: Pythons) -> Chooser:
        return Chooser(self.assessor.snapshot, self.assessor.matrix, pythons, pip_only=not draft.is_yaml)

    def _own_pythons(self, draft: Draft) -> Pythons:
        if draft.is_yaml and draft.named("python", Section.CONDA):
            return draft.pythons
        python = self.python or (None if draft.is_yaml and not draft.is_new else draft.target.python)
        return frozenset([pair(python)]) if python else ANY_PYTHON

    def _search_order(self, draft: Draft) -> SearchOrder:
        wants, own = list(self._chosen.values()), self._own_pythons(draft)
        return SearchOrder(wants, own, not self.python, partial(self._chooser, draft), self._catalog)

    def _settled(self, draft: Draft, others: list[str], candidate: Candidate | None = None) -> Outcome:
        self._place_others(draft, others, candidate)
        cured: list[str] = []
        assessment = Curing(self.assessor).cured(draft, cured)
        if assessment.parts and draft.is_changed:
            pin(draft, assessment, self._catalog)
            pin_frameworks_held_back(draft, assessment, self.assessor.pip)
            assessment = Curing(self.assessor).cured(draft, cured)
        if candidate:
            mark_too_new(candidate, draft, assessment.verdict)
        reasons = [] if draft.is_new else [*self._reasons, *self._why_another_release(candidate), *cured]
        return outcome_of(draft, assessment, reasons, self.assessor.snapshot, self.assessor.matrix)

    def _why_another_release(self, candidate: Candidate | None) -> Iterator[str]:
        """Where the first fault says nothing of the machine, and so does not explain a move."""
        cards = names(self.assessor.snapshot.visible_gpus)
        if not candidate or not self._reasons or any(cards in each or "driver" in each for each in self._reasons):
            return
        for name, new in candidate.frameworks.items():
            if (old := self._before.get(name)) and old.version and pair(old.version) != pair(new.version):
                yield f"no other way to install {name} {short(old.version)} suits {cards} and the other lines"

    def _place_others(self, draft: Draft, others: list[str], candidate: Candidate | None) -> None:
        """Beside a pip framework, conda would bring a second, CPU copy of it for any package that depends on it."""
        has_pip_framework = candidate and Role.FRAMEWORK in map(self._catalog.role_of, map(name_of, candidate.pip))
        by_conda = [
            spec for spec in others if not re.search(r"[\[@;/]", spec) and not self._catalog.identify(name_of(spec))
        ]
        if by_conda and draft.is_yaml and not has_pip_framework and self.assessor.reach is not Reach.NOTHING:
            trial = draft.copy()
            for spec in by_conda:
                trial.add(Section.CONDA, spec)
            if self.assessor.solve_conda(trial).status != "solved":
                by_conda = []
        else:
            by_conda = []
        for spec in others:
            for entry in draft.named(name_of(spec)):
                give_way(draft, entry, spec)
            draft.add(Section.CONDA if spec in by_conda else Section.PIP, spec, "" if draft.is_new else "asked for")
        if draft.is_new and draft.is_yaml and not draft.named("python", Section.CONDA):
            draft.add(Section.CONDA, f"python={draft.target.python or '3.12'}", first=True)
