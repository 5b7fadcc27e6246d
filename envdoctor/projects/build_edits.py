"""Edits of a step that compiles: its compiler, its variables and its list of architectures."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from envdoctor.choose import toolkits
from envdoctor.matrix import Matrix
from envdoctor.model import arch
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Finding
from envdoctor.model.location import Location
from envdoctor.projects.image_edits import with_nvcc
from envdoctor.projects.judging import Judged
from envdoctor.projects.rewriting import Cure, Rewriting
from envdoctor.sources.project.contents import Built
from envdoctor.sources.project.words import Word


def with_other_gcc(word: Word, old: str, new: int) -> Callable[[Rewriting], bool]:
    """Wherever the file installs or names it."""

    def rewrite(rewriting: Rewriting) -> bool:
        for number in range(1, rewriting.tree.text(word.place.file).count("\n") + 2):
            place = Location(word.place.file, number)
            rewriting.put(place, re.sub(rf"\b(gcc|g\+\+)-{old}\b", rf"\1-{new}", rewriting.line(place)))
        return True

    return rewrite


def with_variable(step: Location, name: str, value: str) -> Callable[[Rewriting], bool]:
    def rewrite(rewriting: Rewriting) -> bool:
        places = (Location(step.file, number) for number in range(step.line, 0, -1))
        start = next((place for place in places if re.match(r"\s*RUN\b", rewriting.line(place), re.I)), None)
        return bool(start and value and rewriting.insert_before(start, f'ENV {name}="{value}"'))

    return rewrite


def without_architectures(word: Word, refused: list[int]) -> Callable[[Rewriting], bool]:
    def rewrite(rewriting: Rewriting) -> bool:
        if "code=" not in word.text:
            kept = [item for item in re.split(r"[; ,]+", word.text) if arch.number(_dotted(item)) not in refused]
            return bool(kept) and rewriting.substitute(word, word.text, _separator(word).join(kept))
        option = rf"\s*(-gencode|--generate-code)[= ]\s*arch=compute_({'|'.join(map(str, refused))})\b\S*"
        for number in range(word.place.line, word.place.line + 40):
            place = Location(word.place.file, number)
            rest = re.sub(option, "", rewriting.line(place))
            rewriting.put(place, rest) if rest.strip() != "\\" else rewriting.remove(place)
        return True

    return rewrite


def _dotted(item: str) -> str:
    found = re.match(r"(\d{1,2})\.?(\d)(?!\d)", item)
    return f"{found[1]}.{found[2]}" if found else ""


def _separator(word: Word) -> str:
    return next((mark for mark in " ," if mark in word.text), ";")


def with_architectures(word: Word, cards: list[int]) -> Callable[[Rewriting], bool]:
    def rewrite(rewriting: Rewriting) -> bool:
        if "code=" in word.text:
            more = "".join(f" -gencode arch=compute_{sm},code=sm_{sm}" for sm in cards)
            return rewriting.substitute(word, word.text, word.text + more)
        if word.text.startswith(("sm_", "compute_")):
            return rewriting.substitute(word, word.text, f"sm_{cards[0]}")
        names = [str(sm) if re.match(r"\d\d", word.text) and "." not in word.text else arch.dotted(sm) for sm in cards]
        listing = _separator(word).join([word.text, *names])
        is_bare = any(
            re.search(rf"=\s*{re.escape(word.text)}(\s|$)", rewriting.line(p)) for p in (word.place, *word.set_at)
        )
        return rewriting.substitute(word, word.text, f'"{listing}"' if is_bare else listing)

    return rewrite


def cures(finding: Finding, built: Built, judged: Judged, matrix: Matrix) -> Iterator[Cure]:
    cause, step, compilation = finding.cause, built.step, built.compilation
    if cause is Cause.NVCC_MISSING and built.image:
        yield from with_nvcc(built.image, matrix)
    elif (
        cause is Cause.HOST_COMPILER_UNSUPPORTED and step.compiler and (row := matrix.compiler_range(compilation.nvcc))
    ):
        yield (
            f"Compile with gcc {row.gcc[1]}",
            with_other_gcc(step.compiler, compilation.gcc or "", row.gcc[1]),
        )
    elif cause is Cause.BUILD_SETUP and compilation.lacks_variable:
        value = ";".join(map(arch.dotted, _cards(built, judged, matrix))) if compilation.framework else "1"
        yield (
            f"Set {compilation.lacks_variable}",
            with_variable(step.place, compilation.lacks_variable, value),
        )
    elif word := step.architectures_from:
        refused = list(compilation.refused)
        if cause is Cause.TOOLKIT_LACKS_ARCH:
            yield (
                f"Leave out {' and '.join(map(arch.dotted, refused))}",
                without_architectures(word, refused),
            )
        if cards := _cards(built, judged, matrix):
            yield (
                f"Compile for {' and '.join(map(arch.dotted, cards))}",
                with_architectures(word, cards),
            )


def _cards(built: Built, judged: Judged, matrix: Matrix) -> list[int]:
    cuda = built.compilation.nvcc or built.compilation.framework_cuda
    targets = (toolkits.target_for(gpu, cuda, matrix) for gpu in judged.report.facts.gpus)
    return sorted(set(filter(None, targets)))
