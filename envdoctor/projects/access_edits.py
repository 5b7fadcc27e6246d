"""Edits of how a container is given its cards."""

from __future__ import annotations

import re
from collections.abc import Iterator

from envdoctor.model.causes import Cause
from envdoctor.model.containers import CAPABILITIES, RESERVATION
from envdoctor.model.findings import Finding
from envdoctor.model.location import Location
from envdoctor.model.visibility import MASK
from envdoctor.projects.judging import Judged
from envdoctor.projects.rewriting import Cure, Rewriting, substitution
from envdoctor.sources.project.words import Word

_RESERVATION = ("deploy:", "resources:", "reservations:", "devices:", "- driver: nvidia")


def add_capability(rewriting: Rewriting, word: Word, first: str) -> bool:
    line = rewriting.line(word.place)
    if re.fullmatch(rf"""\s*- ["']?{re.escape(first)}["']?\s*""", line):
        return rewriting.insert_before(word.place, "- compute")
    return rewriting.replace(
        [word.place],
        rf"""(?=["']?\b{re.escape(first)}\b)""" if "[" in line else rf"(?=\b{re.escape(first)}\b)",
        "compute, " if "[" in line else "compute,",
    )


def reserve(rewriting: Rewriting, service: Location) -> bool:
    heading, first = rewriting.line(service), rewriting.line(Location(service.file, service.line + 1))
    indent = len(first) - len(first.lstrip())
    lines = [" " * (indent + 2 * depth) + text for depth, text in enumerate(_RESERVATION)]
    lines += [" " * (indent + 2 * len(_RESERVATION)) + text for text in ("count: all", "capabilities: [gpu]")]
    return rewriting.put(service, "\n".join([heading, *lines]))


def cures(finding: Finding, judged: Judged) -> Iterator[Cure]:
    access, container = judged.setup.access, judged.report.facts.container
    if not access or not container or finding.cause is not Cause.GPU_HIDDEN:
        return
    if finding.subject == CAPABILITIES and (word := access.capabilities or access.variables.get(CAPABILITIES)):
        first = word.text.split(",")[0]
        yield "Add the capability compute", lambda rewriting: add_capability(rewriting, word, first)
    elif finding.subject == RESERVATION and container.route == "none" and (place := access.place):
        yield "Reserve the GPUs for it", lambda rewriting: reserve(rewriting, place)
    elif finding.subject == RESERVATION and len(access.cards) == 1:
        yield "Ask for card 0", substitution(access.cards[0], access.cards[0].text, "0")
    elif not finding.subject and (mask := access.variables.get(MASK)):
        count = len(container.cards) or len(judged.report.facts.gpus)
        yield (
            "Number the container's own cards from 0",
            substitution(mask, mask.text, ",".join(map(str, range(count)))),
        )
