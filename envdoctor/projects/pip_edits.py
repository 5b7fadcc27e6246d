"""A change that the rules chose for an environment, made in the lines that install it instead."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from enum import Enum
from itertools import takewhile

from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import is_nvidias
from envdoctor.matrix.package_rows import Application, Build, Tie, Trait
from envdoctor.model.findings import Change
from envdoctor.model.requirement import InstallTarget, Requirement, name_of, satisfies
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import cuda_from_tag, cuda_tag, numbers, public, within
from envdoctor.projects.followers import capped_followers, followers_of_unknown_tie, newly_needed, outgrown_followers
from envdoctor.projects.judging import Judged
from envdoctor.projects.own_pins import (
    asked_by,
    brings_a_second_cuda,
    has_wheels_of_its_own,
    nearest_to,
)
from envdoctor.projects.pip_additions import Additions, swap_index, swap_uvs_index, swap_variant
from envdoctor.projects.python_edits import raise_python_floor
from envdoctor.projects.rewriting import Rewriting, is_script
from envdoctor.sources.project.contents import Held
from envdoctor.sources.project.pip_lines import PipLines, is_ended_page, requirement_of, spec_of
from envdoctor.sources.project.setup_script import is_read_as_metadata
from envdoctor.sources.project.steps import Index, Line, PipInstall
from envdoctor.sources.project.wheels import variant_in

COMES_WITH_A_BUILD = re.compile(
    r"nvidia-(cublas|cuda-(cupti|nvrtc|runtime)|cudnn|cuf(ft|ile)|curand|cusolver|cusparse(lt)?|nccl|nv(jitlink|shmem|tx))(-cu\d+)?"
)
_CUDA_PYTHON = ("cuda-bindings", "cuda-toolkit")


class Capping(Enum):
    """When a framework with no pin gets only an upper bound, under which others can hold it. In the order to try."""

    ON_A_STEP_BACK = 1
    NEVER = 2
    ALWAYS = 3  # on another Python than was assumed, that may get a CPU build where a pin would fail aloud


def _is_only_a_cap(pin: Requirement) -> bool:
    return bool(pin.clauses) and all(sign[0] == "<" for sign, _ in pin.clauses)


def _is_held_within(own: Requirement, cap: Requirement) -> bool:
    return (
        _is_only_a_cap(cap)
        and not cap.extras
        and own.name == cap.name
        and own.is_capped
        and "~" not in own.specifier
        and cap.accepts(own.likely_version)
    )


def _with_floors_of(own: Requirement, cap: Requirement) -> Requirement:
    """A bare cap would drop the authors' lower bound."""
    if not _is_only_a_cap(cap) or own.name != cap.name or _is_held_within(own, cap):
        return cap
    floors = [floor for floor in own.floors if satisfies(cap.likely_version, floor)]
    return replace(cap, specifier=",".join([*floors, cap.specifier]))


@dataclass
class PipEdit:
    rewriting: Rewriting
    judged: Judged
    matrix: Matrix
    anchor: Held  # the package at fault; new lines go beside its line
    capping: Capping = Capping.NEVER

    def __post_init__(self) -> None:
        assert isinstance(self.anchor.step, PipInstall)
        self.step, self.catalog = self.anchor.step, self.matrix.catalog
        self._new = Additions(self.rewriting, self.judged, self.anchor)

    def make(self, change: Change) -> bool:
        pins = [Requirement.parse(pin.replace("===", "==")) for pin in change.install]
        pins = [pin for pin in pins if not (is_nvidias(pin.name) and has_wheels_of_its_own(self.judged, self.catalog))]
        if (
            not pins
            or any("--hash" in line.spec.text for line in self.step.lines)
            or self._would_lack_dependencies(pins[0])
            or any(map(self._is_ruled_out, pins))
            or any(brings_a_second_cuda(pin, self.judged, self.catalog) for pin in pins)
        ):
            return False
        pins = self._with_the_extra_alone(pins)
        index = self._index_for(pins[0])
        old = variant_in(index.address.text) if index else None
        new = variant_in(change.index or "") or self._default_variant(pins[0])
        pins += followers_of_unknown_tie(pins, cuda_from_tag(new), self.judged, self.catalog)
        pins += outgrown_followers(pins, self.judged, self.catalog)
        pins += newly_needed(pins, self.judged, self.catalog)
        if index and old and new and not swap_index(self.rewriting, index.address, old, new):
            return False
        if change.index and not old and not self._new.add_index(change.index, pins):
            return False
        if new and not old:
            swap_uvs_index(self.rewriting, self.anchor.word.place.file, new)
        keeps_tags = not (index and index.comes_first) and not self._new.is_manifest
        is_made = all(self._pin(pin, change, new if old else None, keeps_tags) for pin in pins)
        return (
            is_made
            and self._move_in_other_steps(pins, change.index, new)
            and self._move_its_repeats(pins)
            and all(map(self._move_in_every_extra, pins))
            and self._cap_its_earlier_lines(pins[0])
            and self._move_what_it_asks_for(pins, cuda_from_tag(new))
            and self._repeat_caps_in_later_steps(pins)
            and self._drop_earlier_builds_wheels(pins)
            and raise_python_floor(self.rewriting, self.anchor.word.place.file, pins[0], self.catalog)
        )

    def _would_lack_dependencies(self, pin: Requirement) -> bool:
        """Another build of a framework asks for other packages, which only compiling the list again would add."""
        is_whole = self.anchor.word.place.file in self.rewriting.tree.whole_lists
        return (
            is_whole and self.catalog.role_of(pin.name) is Role.FRAMEWORK and self.judged.reading.platform != "win-64"
        )

    def _with_the_extra_alone(self, pins: list[Requirement]) -> list[Requirement]:
        """Tried first for an open line, since the project's other pins may hold it below the newest release."""
        held, own = self.judged.contents.held.get(pins[0].name), self._asked.by_name.get(pins[0].name, (None, None))[1]
        if not (self.capping is Capping.ON_A_STEP_BACK and pins[0].extras and held and own) or held.is_pinned:
            return pins
        is_no_step_back = numbers(public(pins[0].exact)) >= numbers(public(held.package.version)) > ()
        libraries = [pin for pin in pins[1:] if is_nvidias(pin.name)]
        return [replace(pins[0], specifier=own.specifier), *libraries] if is_no_step_back else pins

    def _move_in_other_steps(self, pins: list[Requirement], address: str | None, variant: str | None) -> bool:
        """A step whose line has been moved must still install: its pin on the framework and its index follow."""
        moved = (self.judged.contents.held.get(pin.name) for pin in pins)
        steps = {id(held.step): held for held in moved if held and held.line and held.step is not self.step}
        for held in (held for held in steps.values() if isinstance(held.step, PipInstall)):
            if not replace(self, anchor=held)._follow(pins, address, variant):
                return False
        return True

    def _move_its_repeats(self, pins: list[Requirement]) -> bool:
        """Another step that pins the same release would have its helpers chosen for that."""
        pin, all_held = pins[0].without_tag(), self.judged.contents.held
        held, profile = all_held.get(pin.name), self.catalog.identify(pin.name)
        if not (held and pin.exact and profile and profile.role is Role.FRAMEWORK):
            return True
        steps = [step for step in self.judged.setup.steps if isinstance(step, PipInstall) and step is not self.step]
        if profile.has_variants:  # a later step keeps the build that it finds; `_follow` sees to those with companions
            earlier = takewhile(lambda step: step is not self.step, self.judged.setup.steps)
            seen_to = {*map(id, earlier), *(id(all_held[each.name].step) for each in pins if each.name in all_held)}
            steps = [step for step in steps if id(step) not in seen_to]
        lines = (line for step in steps for line in step.lines if name_of(line.spec.text) == pin.name)
        for line, own in ((line, requirement_of(line)) for line in lines if line is not held.line):
            is_a_repeat = own and own.exact == held.package.version != pin.exact
            if own and is_a_repeat and not self._respecify(line, own, pin.name, "", pin.specifier):
                return False
        return True

    def _move_in_every_extra(self, pin: Requirement) -> bool:
        """A manifest's extras often repeat the pin of its main list, and must then go on agreeing with it."""
        setups = self.judged.reading.setups if self.anchor.word.place.file.endswith(".toml") and pin.exact else ()
        pinned = [
            (setup, line, own)
            for setup in setups
            for step in setup.steps
            if isinstance(step, PipInstall)
            for line in step.lines
            if name_of(line.spec.text) == pin.name and (own := requirement_of(line)) and own.exact
        ]
        in_main = {own.exact for setup, _, own in pinned if not setup.variant} - {public(pin.exact)}
        repeats = {line.spec.place: (line, own) for _, line, own in pinned if own.exact in in_main}
        return all(
            self._respecify(line, own, pin.name, "", pin.without_tag().specifier)
            for line, own in repeats.values()
            if "+" not in (own.exact or "") and (own.exact or "") in self.rewriting.line(line.spec.place)
        )

    def _cap_its_earlier_lines(self, pin: Requirement) -> bool:
        """An earlier step that took the newest release would have its helpers chosen for that, and they would stay."""
        held, profile = self.judged.contents.held.get(pin.name), self.catalog.identify(pin.name)
        if not (held and profile and profile.role is Role.FRAMEWORK) or profile.has_variants or held.is_pinned:
            return True
        caps = (sign + bound for sign, bound in pin.clauses if sign[0] == "<")
        cap = f"<={public(pin.exact)}" if pin.exact else ",".join(caps)
        if not (cap and held.package.version) or satisfies(held.package.version, cap):
            return True
        earlier = takewhile(lambda step: step is not self.step, self.judged.setup.steps)
        lines = (line for step in earlier if isinstance(step, PipInstall) for line in step.lines)
        for line, own in ((line, requirement_of(line)) for line in lines if name_of(line.spec.text) == pin.name):
            is_too_wide = own and not own.series and not (own.is_capped and satisfies(own.likely_version, cap))
            kept = (own.floors if own.is_capped else [own.specifier]) if own else []
            specifier = ",".join(filter(None, (*kept, cap))) if is_too_wide else None
            if own and specifier and not self._respecify(line, own, pin.name, "", specifier):
                return False
        return True

    def _follow(self, pins: list[Requirement], address: str | None, variant: str | None) -> bool:
        named, profile = self._asked.by_name, self.catalog.identify(pins[0].name)
        if not (profile and profile.has_variants and profile.role is Role.FRAMEWORK):
            return True
        index = self._index_for(pins[0])
        old = variant_in(index.address.text) if index else None
        if index and old and variant and not swap_index(self.rewriting, index.address, old, variant):
            return False
        needs_index = pins[0].name in named or self.catalog.role_of(self.anchor.package.name) is Role.COMPANION
        if address and not old and needs_index and not self._new.add_index(address, pins[:1]):
            return False
        for pin in (pin for pin in pins if pin.exact and pin.name in named and pin.name != self.anchor.package.name):
            line, own = named[pin.name]
            tag = f"+{variant}" if variant and "+" in (own.exact or "") else ""
            specifier = pin.without_tag().specifier + tag
            if not own.accepts(pin.exact or "") and not self._respecify(line, own, pin.name, "", specifier):
                return False
        return True

    def _move_what_it_asks_for(self, pins: list[Requirement], cuda: str | None) -> bool:
        """In any step and for any system: a later install would put the old release back, and a lock would fail."""
        followers, python = capped_followers(pins[0], cuda, self.judged, self.catalog), self.judged.contents.python
        asked = asked_by([*followers.values(), *pins], python, self.matrix) | followers
        steps = (step for step in self.judged.setup.steps if isinstance(step, PipInstall))
        held = (each.package for each in self.judged.contents.held.values() if each.package.name == pins[0].name)
        earlier = asked_by((Requirement(p.name, f"=={p.version}") for p in held if p.version), python, self.matrix)
        for step, line in ((each, line) for each in steps for line in (*each.lines, *each.constraints)):
            own = requirement_of(line) if name_of(line.spec.text) in asked or ".whl" in line.spec.text else None
            if not (own and own.name in asked) or asked[own.name].overlaps(own):
                continue
            is_overruled_on_purpose = step is not self.step and earlier.get(own.name) == asked[own.name]
            specifier = nearest_to(own, asked[own.name], python, self.matrix)
            if not is_overruled_on_purpose and not self._respecify(line, own, own.name, "", specifier):
                return False
        return True

    def _repeat_caps_in_later_steps(self, pins: list[Requirement]) -> bool:
        """The newest release of a library that is installed there may ask for a later helper, and so undo the cap."""
        caps = [pin for pin in pins if pin.is_capped and not (self.catalog.identify(pin.name) or is_nvidias(pin.name))]
        steps = list(self.judged.setup.steps)
        later = {id(step) for step in steps[steps.index(self.step) + 1 :]} if caps and self.step in steps else set()
        libraries = (h for name, h in self.judged.contents.held.items() if self.catalog.role_of(name) is Role.LIBRARY)
        anchors = {
            id(held.step): held for held in libraries if id(held.step) in later and held.line and not held.is_pinned
        }
        return all(replace(self._new, anchor=held).add_line(spec_of(cap)) for held in anchors.values() for cap in caps)

    def _is_ruled_out(self, pin: Requirement) -> bool:
        """By a pinned application that stands on it."""
        for held in (held for held in self.judged.contents.held.values() if held.is_pinned and held.step is self.step):
            profile = self.catalog.identify(held.package.name)
            rows = (
                [row for row in profile.rows(Application) if within(held.package.version, row.versions)]
                if profile
                else []
            )
            for asked in (Requirement.parse(row.framework) for row in rows[:1]):
                if asked.name == pin.name and pin.exact and not asked.accepts(public(pin.exact)):
                    return True
        return False

    def _drop_earlier_builds_wheels(self, pins: list[Requirement]) -> bool:
        """A frozen list pins NVIDIA's wheels as the earlier build asked for them. The new one brings its own."""
        profile = self.catalog.identify(pins[0].name)
        if not (profile and profile.has_variants) or self.judged.reading.platform == "win-64":
            return True  # on Windows no build asks for them, so they are another package's
        held = self.judged.contents.held.get(profile.name)
        versions = (pins[0].exact, held.package.version if held else None)
        also_its_own = _CUDA_PYTHON if any(profile.trait(Trait.BRINGS_CUDA_PYTHON, each) for each in versions) else ()
        for line in (line for line in self.step.lines if "==" in line.spec.text):
            name, place = name_of(line.spec.text), line.spec.place
            is_alone = re.match(
                rf"""\s*(- )?["']?{re.escape(line.spec.text[:5])}(?!.*["'] *, *["']|.*\])""", self.rewriting.line(place)
            )
            if (COMES_WITH_A_BUILD.fullmatch(name) or name in also_its_own) and (
                is_script(place.file) or not is_alone or not self.rewriting.remove(place)
            ):
                return False
        return True

    @property
    def _asked(self) -> PipLines:
        target = InstallTarget(self.judged.reading.platform, self.judged.contents.python)
        return PipLines(self.step, target, self.catalog)

    def _index_for(self, pin: Requirement) -> Index | None:
        index, profile = self._asked.index_of(pin.name), self.catalog.identify(pin.name)
        return None if index and profile and is_ended_page(index, profile, pin.exact) else index

    def _default_variant(self, pin: Requirement) -> str | None:
        profile = self.catalog.identify(pin.name)
        if not (profile and profile.has_variants):
            return None
        build = self.catalog.resolve(pin, InstallTarget(self.judged.reading.platform))
        return cuda_tag(build.cuda) if isinstance(build, Build) else None

    def _held_for(self, pin: Requirement, change: Change) -> Held | None:
        """Its own line, or that of the flavour which it replaces."""
        held = self.judged.contents.held
        family = (name for name in change.remove if self.catalog.family(name) == self.catalog.family(pin.name))
        own = next((held[name] for name in (pin.name, *family) if name in held and held[name].line), None)
        if own or pin.name in held:
            return own
        line = replace(self._asked, reads_all=True).by_name.get(pin.name, (None, None))[0]
        return Held(Package(pin.name), line.spec, self.step, line, is_pinned=False) if line else None

    def _pin(self, pin: Requirement, change: Change, variant: str | None, keeps_tags: bool) -> bool:
        held = self._held_for(pin, change)
        line = held.line if held else None
        own = requirement_of(line) if line else None
        # A companion follows its framework by itself, unless it has just been found not to.
        moves_framework = self.catalog.role_of(name_of(change.install[0])) is Role.FRAMEWORK
        is_companion = self.catalog.role_of(pin.name) is Role.COMPANION and (moves_framework or not self._outlives(pin))
        is_companion = is_companion and not (own and not own.is_capped and self._has_a_later_untied_release(pin))
        if cap := self._cap(pin, own):
            pin, keeps_tags = cap, False
        if not (held and line and own):
            return (is_companion and not self._would_be_orphaned(pin)) or self._new.add_line(spec_of(pin))
        pin = _with_floors_of(own, pin)
        old_tag = (own.exact or "").partition("+")[2]
        suits_already = not own.specifier or (own.exact and not (pin.exact or old_tag) and pin.accepts(own.exact))
        if (is_companion and suits_already) or _is_held_within(own, pin):
            return True
        frameworks_tag = change.install[0].partition("+")[2] or variant
        if is_companion and old_tag and frameworks_tag and not pin.exact and pin.accepts(public(own.exact)):
            # A page of links has every variant, and pip takes the last by the alphabet.
            pin = replace(pin, specifier=f"=={public(own.exact)}+{frameworks_tag}")
        tag = (pin.exact or "").partition("+")[2] or (variant if pin.exact and self._has_variants(pin) else "")
        # Whoever installs the project itself reads this list with no index for a tag.
        keeps_tags = keeps_tags and not is_read_as_metadata(line.spec.place.file, self.rewriting.tree)
        specifier = pin.without_tag().specifier + (f"+{tag}" if tag and (old_tag or keeps_tags) else "")
        extras = f"[{','.join(pin.extras)}]" if pin.extras else ""
        if (own.name, own.specifier) == (pin.name, specifier) and not extras:
            return True
        if (
            not own.series
            and own.name == pin.name
            and public(held.package.version) == public(pin.exact)
            and not extras
            and variant
        ):
            return True  # the index alone gives the same release
        if own.name != pin.name and not self.rewriting.replace([line.spec.place], re.escape(own.name), pin.name):
            return False
        return self._respecify(line, own, pin.name, extras, specifier)

    def _would_be_orphaned(self, pin: Requirement) -> bool:
        """It is there from an image or an earlier step, and nothing in this one would replace it."""
        held = self.judged.contents.held.get(pin.name)
        return bool(held and held.step is not self.step and not pin.without_tag().accepts(held.package.version))

    def _outlives(self, pin: Requirement) -> bool:
        profile, held = self.catalog.identify(pin.name), self.judged.contents.held.get(pin.name)
        return bool(profile and held and profile.trait(Trait.OUTLIVES_FRAMEWORK, held.package.version))

    def _has_a_later_untied_release(self, pin: Requirement) -> bool:
        """On another Python than is assumed, an open line would get that one, whatever the framework."""
        profile = self.catalog.identify(pin.name)
        untied = (row.releases[-1] for row in (profile.rows(Tie) if profile else ()) if not row.asks)
        return pin.is_capped and any(numbers(release) > numbers(pin.likely_version) for release in untied)

    def _cap(self, pin: Requirement, own: Requirement | None) -> Requirement | None:
        held = self.judged.contents.held.get(pin.name)
        is_open = held and not held.is_pinned and self.catalog.role_of(pin.name) is Role.FRAMEWORK
        if not (held and is_open and pin.exact) or self.capping is Capping.NEVER:
            return None
        is_step_back = numbers(public(pin.exact)) < numbers(public(held.package.version))
        if not (is_step_back or self.capping is Capping.ALWAYS):
            return None
        floors = [floor for floor in (own.floors if own else ()) if satisfies(pin.exact, floor)]
        return replace(pin, specifier=",".join([*floors, f"<={public(pin.exact)}"]))

    def _has_variants(self, pin: Requirement) -> bool:
        profile = self.catalog.identify(pin.name)
        return bool(profile and (profile.has_variants or profile.role is Role.COMPANION))

    def _respecify(self, line: Line, own: Requirement, name: str, extras: str, specifier: str) -> bool:
        rewriting, word = self.rewriting, line.spec
        if "@" in word.text or ".whl" in word.text:
            return False
        is_unquoted_range = is_script(word.place.file) and re.search("[<>]", specifier)
        if rewriting.respecify(word, name, extras, specifier, needs_quotes=bool(is_unquoted_range)):
            return True
        new = specifier.removeprefix("==")
        if word.place.file.endswith(".toml") and not extras:  # Poetry's and pixi's own tables
            version = new if self.step.installer == "poetry" else specifier
            return rewriting.replace([word.place], r"""(?<=["'])[\^~<>=!*\d][^"']*(?=["'])""", version)
        if not own.exact or extras or not specifier.startswith("=="):
            return False
        old_tag, new_tag = (version.partition("+")[2] for version in (own.exact, new))
        is_tagged = not old_tag or swap_variant(rewriting, word, old_tag, new_tag)
        return rewriting.substitute(word, own.exact, new) or (
            is_tagged and rewriting.substitute(word, public(own.exact), public(new))
        )
