"""New lines and indexes for a pip install, written as its kind of file takes them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from envdoctor.installers.projects import index_name
from envdoctor.model.location import Location
from envdoctor.model.requirement import Requirement
from envdoctor.model.versions import public
from envdoctor.projects.judging import Judged
from envdoctor.projects.rewriting import Rewriting, is_script
from envdoctor.sources.project.contents import Held
from envdoctor.sources.project.setup_script import is_read_as_metadata
from envdoctor.sources.project.steps import PipInstall
from envdoctor.sources.project.tree import folder_of, tidy
from envdoctor.sources.project.words import Word

_LIKE_PIP = "--index-strategy unsafe-best-match"


def swap_index(rewriting: Rewriting, address: Word, old: str, new: str) -> bool:
    """Where the address has it, for a tag on the same line may spell it too."""
    places = (address.place, *address.set_at)
    return rewriting.replace(places, rf"(?<=/){re.escape(old)}\b", new) or swap_variant(rewriting, address, old, new)


def swap_uvs_index(rewriting: Rewriting, file: str, new: str) -> None:
    """pip passes over a manifest's one CUDA index, but uv and Poetry would take the new release from it."""
    lines = enumerate(rewriting.tree.text(file).split("\n") if file.endswith("pyproject.toml") else (), 1)
    addresses = ((number, re.match(r"""\s*url\s*=.*/whl/(cu\d+)/?["']""", line)) for number, line in lines)
    found = [(Location(file, number), address[1]) for number, address in addresses if address]
    for place, old in found if len(found) == 1 else ():
        rewriting.replace([place], rf"(?<=/){old}\b", new)


def swap_variant(rewriting: Rewriting, word: Word, old: str, new: str) -> bool:
    """A variable may hold `cu118`, `118` or `11.8`."""
    spellings = [(old, new)]
    if old[2:].isdecimal() and new[2:].isdecimal():
        spellings += [(old[2:], new[2:]), (f"{old[2:-1]}.{old[-1]}", f"{new[2:-1]}.{new[-1]}")]
    already = any(new in rewriting.line(place) for place in word.set_at)
    return already or any(rewriting.substitute(word, *spelling) for spelling in spellings)


@dataclass
class Additions:
    rewriting: Rewriting
    judged: Judged
    anchor: Held  # they go beside its line

    def __post_init__(self) -> None:
        assert isinstance(self.anchor.step, PipInstall)
        self.step = self.anchor.step

    @property
    def is_manifest(self) -> bool:
        """Its lines become a package's metadata, which has no place for an index."""
        return self.anchor.word.place.file.endswith((".toml", ".py", ".cfg"))

    @property
    def _place_for_new_lines(self) -> Location:
        """What only a solver brought has the place of the whole step, which in a conda file is outside its list."""
        place = self.anchor.word.place
        is_of_a_line = any(line.spec.place == place for line in (*self.step.lines, *self.step.constraints))
        return place if is_of_a_line or not self.step.lines or is_script(place.file) else self.step.lines[0].spec.place

    def add_line(self, text: str) -> bool:
        place = self._place_for_new_lines
        line = self.rewriting.line(place)
        if is_script(place.file):
            return self._add_argument(f'"{text}"' if re.search(r"[<>\[*]", text) else text)
        marker = (self.anchor.line.spec.text if self.anchor.line else "").partition(";")[2].strip()
        text += f"; {marker}".replace('"', "'") if marker and not text.startswith("-") else ""
        if self.is_manifest:
            return bool(re.fullmatch(r"""\s*["'].*["'],?\s*(#.*)?""", line)) and self.rewriting.insert_before(
                place, f'"{text}",'
            )
        return self.rewriting.insert_before(place, f"- {text}" if line.lstrip().startswith("- ") else text)

    def _add_argument(self, text: str) -> bool:
        start, end = self.step.place, self.anchor.word.place
        places = [Location(start.file, number) for number in range(end.line, start.line - 1, -1)]
        return self.rewriting.replace(places, r"\binstall(?!.*\bpip[\d.]* install)(?= |$)", f"install {text}")

    def add_index(self, address: str, pins: list[Requirement]) -> bool:
        if not self.is_manifest:
            if is_read_as_metadata(self._place_for_new_lines.file, self.rewriting.tree):
                return False
            return self.add_line(f"--extra-index-url {address}") and self._let_uv_look_in_every_index()
        file, name = self.anchor.word.place.file, index_name(address)
        names = [pin.name for pin in pins if (held := self.judged.contents.held.get(pin.name)) and held.line]
        if not file.endswith("pyproject.toml") or "[tool.pixi" in self.rewriting.tree.text(file):
            return False
        if "[tool.uv" not in self.rewriting.tree.text(file) and not self.rewriting.tree.is_file(
            tidy(folder_of(file), "uv.lock")
        ):
            return False  # pip and Poetry would pass over uv's tables
        system = "win32" if self.judged.reading.platform == "win-64" else "linux"
        tables = ["[[tool.uv.index]]", f'name = "{name}"', f'url = "{address}"', "explicit = true"]
        for each in names:
            tables += ["", f"[tool.uv.sources.{each}]", f'index = "{name}"', f"marker = \"sys_platform == '{system}'\""]
        return bool(names) and self.rewriting.append(file, tables)

    def _let_uv_look_in_every_index(self) -> bool:
        """uv would take every package that the added index has from there, and it has only some releases of many."""
        place = self.step.place
        if self.step.installer != "uv" or not is_script(place.file):
            return True
        is_told = re.search(r"index.strategy", self.rewriting.tree.text(place.file), re.I)
        verbs = ("install", "sync")
        return bool(is_told) or any(
            self.rewriting.replace([place], rf"uv pip {verb}\b", f"uv pip {verb} {_LIKE_PIP}") for verb in verbs
        )


def beside_the_default_index(place: Location | None, judged: Judged, rewriting: Rewriting) -> bool:
    """An open line would then get the default index's later release, so it is pinned where it was."""
    held = judged.contents.held.values()
    if not (place and rewriting.replace([place], r"(?<!\S)(--index-url|-i)(?=[ =])", "--extra-index-url")):
        return False
    from_there = (
        each
        for each in held
        if isinstance(each.step, PipInstall) and any(index.address.place == place for index in each.step.indexes)
    )
    return all(
        rewriting.respecify(each.word, each.package.name, "", f"=={public(each.package.version)}", needs_quotes=False)
        for each in from_there
        if each.line and not each.is_pinned and "+" in (each.package.version or "")
    )
