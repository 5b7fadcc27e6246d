"""Another Python for a project, where a release has no build for its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial

from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.location import Location
from envdoctor.model.requirement import Requirement
from envdoctor.model.versions import pair
from envdoctor.projects.image_edits import on_newer_system
from envdoctor.projects.judging import Judged
from envdoctor.projects.rewriting import Rewriting
from envdoctor.sources.declared import SELECTORS, python_span
from envdoctor.sources.project.system_forecast import SYSTEMS_PIP
from envdoctor.sources.project.words import Word

_FLOOR = r"""^(\s*(?:requires-python|python)\s*=\s*["'][^"']*?(?:>=?|\^|~=)\s*)(3\.\d+)(\.\d+)?"""


def other_pythons(judged: Judged, python: str, matrix: Matrix) -> Iterator[tuple[str, Callable[[Rewriting], bool]]]:
    word, image = judged.contents.python_from, judged.contents.image_from
    if word and word.text == SYSTEMS_PIP and image:
        yield from on_newer_system(image, python, matrix)
    elif word and not _conda_pins_go_with_it(judged) and (own := re.search(r"3\.\d+(\.\d+)?", word.text)):
        yield f"Use Python {python}", partial(_ask_for, word, own[0], python)


def _conda_pins_go_with_it(judged: Judged) -> bool:
    """A pinned conda package may have builds only for the Python of its day. The repair of a whole file sees to those."""
    pins = filter(None, (Requirement.parse_or_none(word.text) for word in judged.contents.conda_specs.values()))
    return any(pin.build or (pin.series and pin.name not in ("python", "pip", *SELECTORS)) for pin in pins)


def _ask_for(word: Word, old: str, new: str, rewriting: Rewriting) -> bool:
    """A command such as python3.8 only calls one that something else has installed."""
    is_command = re.search(rf"(python|pip){re.escape(old)}\s+(-\w*m|install)", rewriting.line(word.place))
    return not is_command and rewriting.substitute(word, old, new)


def raise_python_floor(rewriting: Rewriting, file: str, pin: Requirement, catalog: Catalog) -> bool:
    """uv and Poetry lock for every Python that a manifest admits, and fail on one that a pin is too new for."""
    profile = catalog.identify(pin.name)
    spans = python_span(profile, pin.exact, pin.extras) if profile and pin.exact and file.endswith(".toml") else []
    lowest = min((span.partition("-")[0] for span in spans), key=pair, default=None)
    for number, line in enumerate(rewriting.tree.text(file).split("\n") if lowest else (), 1):
        floor, cap = re.match(_FLOOR, line), re.search(r"<(=?)\s*(3\.\d+)", line)
        is_admitted = not cap or pair(lowest) < pair(cap[2]) or (cap[1] and pair(lowest) == pair(cap[2]))
        if floor and is_admitted and pair(floor[2]) < pair(lowest):
            place = Location(file, number)
            return rewriting.put(place, re.sub(_FLOOR, rf"\g<1>{lowest}", rewriting.line(place)))
    return True
