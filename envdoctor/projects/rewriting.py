"""Small changes to a project's text. Each says whether it found its place."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from envdoctor.model.location import Edit, Location
from envdoctor.sources.project.kinds import Kind, kind_by_name
from envdoctor.sources.project.tree import Tree, is_inside
from envdoctor.sources.project.words import Word

_CLAUSES = r"(?:\s*,?\s*(?:===?|[<>!~]=|[<>])\s*\d[\w.*+!]*)+"
_GONE = "\0"  # no text that was read holds one


def _whole(text: str) -> str:
    """Not as a part of a longer number."""
    return rf"(?<![\d.]){re.escape(text)}(?!\.?\d)"


@dataclass
class Rewriting:
    """New lines go inside the old ones' strings, so that every line keeps its number until the end."""

    tree: Tree
    _lines: dict[str, list[str]] = field(default_factory=dict)

    def line(self, place: Location) -> str:
        lines = self._of(place.file)
        return lines[place.line - 1] if 0 < place.line <= len(lines) else ""

    def _of(self, file: str) -> list[str]:
        if file not in self._lines:
            self._lines[file] = self.tree.text(file).split("\n") if is_inside(file, self.tree.root) else []
        return self._lines[file]

    def put(self, place: Location, text: str) -> bool:
        lines = self._of(place.file)
        if is_there := 0 < place.line <= len(lines):
            lines[place.line - 1] = text
        return is_there

    def replace(self, places: Iterable[Location], pattern: str, new: str) -> bool:
        """On the first of the lines that has it, and not in a comment."""
        for place in places:
            line = self.line(place)
            found = re.search(pattern, re.split(r"(?:^|\s)#", line)[0], re.I)
            if found:
                return self.put(place, line[: found.start()] + new + line[found.end() :])
        return False

    def remove(self, place: Location) -> bool:
        return self.put(place, _GONE)

    def can_substitute(self, word: Word, old: str) -> bool:
        return any(re.search(_whole(old), self.line(place)) for place in (word.place, *word.set_at))

    def substitute(self, word: Word, old: str, new: str) -> bool:
        """Where the word stands, or else where a variable in it is set."""
        return old == new or (bool(old) and self.replace((word.place, *word.set_at), _whole(old), new))

    def respecify(self, word: Word, name: str, extras: str, specifier: str, needs_quotes: bool = False) -> bool:
        """Gives a requirement another specifier, and other extras if any are named."""
        spelt = "[-_.]+".join(map(re.escape, name.split("-")))
        rest = rf"(\[[^\]]*\])?(\s*\({_CLAUSES}\s*\)|{_CLAUSES})?(?![\w./-]|\s*[=<>~!$%])"
        for place in (word.place, *word.set_at):
            # A variable is often named after its package, in capitals.
            own = spelt if place == word.place else f"(?-i:{spelt})"
            pattern = rf"(?<![\w./$%{{-])({own}){rest}"
            if found := re.search(pattern, self.line(place), re.I):
                new, before = found[1] + (extras or found[2] or "") + specifier, found.string[: found.start()]
                if needs_quotes and place != word.place:
                    return False
                return self.replace(
                    [place], pattern, f'"{new}"' if needs_quotes and before[-1:] not in ("'", '"') else new
                )
        return False

    def insert_before(self, place: Location, text: str) -> bool:
        line = self.line(place)
        return self.put(place, f"{line[: len(line) - len(line.lstrip())]}{text}\n{line}")

    def append(self, file: str, lines: list[str]) -> bool:
        end = Location(file, len(self._of(file)))
        last = self.line(end)
        return self.put(end, "\n".join([*([last] if last else []), "", *lines, ""]))

    @property
    def texts(self) -> dict[str, str]:
        texts = {
            file: "\n".join(line for line in lines if line != _GONE) for file, lines in self._lines.items() if lines
        }
        return {file: text for file, text in texts.items() if text != self.tree.text(file)}


def is_script(file: str) -> bool:
    return kind_by_name(file) in (Kind.SHELL, Kind.BATCH, Kind.DOCKERFILE, Kind.README)


def edits_between(before: Tree, texts: Mapping[str, str]) -> Iterator[Edit]:
    for file, text in texts.items():
        old, new = before.text(file).split("\n"), text.split("\n")
        for verb, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
            if verb != "equal":
                yield Edit(file, start + 1, tuple(old[start:end]), tuple(new[new_start:new_end]))


Cure = tuple[str, Callable[[Rewriting], bool]]  # what it does, and the doing


def substitution(word: Word, old: str, new: str) -> Callable[[Rewriting], bool]:
    return lambda rewriting: rewriting.substitute(word, old, new)
