"""Reading an environment.yml or requirements.txt, with the line that each entry stands on."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from envdoctor.files import MIB, InputError, decode, parse_yaml, read_bytes, unfenced
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.text_enum import TextEnum

_MAX_BYTES, _MAX_INCLUDES = MIB, 50
_INCLUDE = re.compile(r"(?:-r|--requirement[= ])\s*(?:file:)?(?!\w+://)(.+)")
_NAMED = re.compile(r"(\S+::)?[A-Za-z0-9][\w.-]*([\[ =<>!~;(@]|$)")


class Section(TextEnum):
    CONDA = "dependencies"
    PIP = "pip"
    CHANNELS = "channels"
    VARIABLES = "variables"


@dataclass(frozen=True, eq=False)
class Entry:
    section: Section
    spec: str  # of a variable, its name
    line: int | None = None  # in the user's file; for one that is included, the line that includes it
    included_from: str | None = None
    was: str | None = None  # the user's own words, where we changed them
    why: str = ""
    retired: bool = False  # it stays in the file, as a comment
    value: str = ""  # of a variable

    @property
    def name(self) -> str:
        """Empty for an option, a path or a bare address."""
        return name_of(self.spec) if _NAMED.match(self.spec) else ""

    @property
    def requirement(self) -> Requirement | None:
        return Requirement.parse_or_none(self.spec) if self.name else None

    @property
    def is_from_elsewhere(self) -> bool:
        """A folder or a repository, which pip builds."""
        is_option = self.spec.startswith("-") and not self.spec.startswith(("-e", "--editable"))
        return self.section is Section.PIP and not is_option and (not self.name or "@" in self.spec)

    def with_its_marker(self, spec: str) -> str:
        """Another spec, for the same systems as this line."""
        marker = self.spec.partition(";")[2].partition(" --")[0].strip()
        return f"{spec} ; {marker}" if marker else spec

    @property
    def short_name(self) -> str:
        return (self.name if self.name != "file" else "") or short_name(self.spec)

    @property
    def build_as_written(self) -> str:
        """conda's build string in the user's own line, if it has one."""
        found = re.search(r"[\w.*]=+[\w.*+!]+=([\w.+]+)$", self.was or self.spec)
        return found[1] if found else ""

    @property
    def is_for_any_python(self) -> bool:
        return bool(re.match(r"py(h\w+)?_\d", self.build_as_written))

    @property
    def is_ours(self) -> bool:
        return self.line is None or self.was is not None or self.retired


@dataclass
class Document:
    text: str  # as the user wrote it
    lines: list[str]  # with one entry a line
    is_yaml: bool
    entries: list[Entry] = field(default_factory=list)
    keys: dict[str, int] = field(default_factory=dict)  # the line of each top-level key
    pip_headings: list[int] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # included files that are not there
    line_end: str = "\n"


def short_name(spec: str) -> str:
    """The last part of a path or an address."""
    last = re.sub(r"^-e |^--editable[= ]|file:|.*/(?=[^/])", "", spec.partition("#")[0])
    name = re.split(r"\.git\b|[@#]", last)[0] or spec
    return "the project's own folder" if re.fullmatch(r"\./?(\[.*\])?", name) else name


def read_base(path: str) -> Document:
    data = read_bytes(path, _MAX_BYTES)
    text = _as_text(data)
    is_yaml = path.lower().endswith((".yml", ".yaml")) or re.search(r"^dependencies\s*:", text, re.M)
    document = parse_environment(text, path) if is_yaml else parse_requirements(text)
    document.line_end = "\r\n" if b"\r\n" in data.replace(b"\0", b"") else "\n"
    seen = [os.path.realpath(path)]
    document.entries = list(_with_included(document, document.entries, os.path.dirname(path), seen))
    return document


def _as_text(data: bytes) -> str:
    return unfenced(decode(data)).replace("\u00a0", " ")


def _with_included(document: Document, entries: list[Entry], folder: str, seen: list[str]) -> Iterator[Entry]:
    """Each `-r` gives way to what it includes. pip and conda both look beside the file that names it."""
    for entry in entries:
        found = _INCLUDE.fullmatch(entry.spec) if entry.section is Section.PIP else None
        name = found[1].strip("\"'") if found else ""
        path = os.path.join(folder, name)
        if not found or not os.path.isfile(path):
            document.unread += [name] if found else []
            yield entry
        elif os.path.realpath(path) not in seen:
            seen.append(os.path.realpath(path))
            if len(seen) > _MAX_INCLUDES:
                raise InputError(f"{path}: more than {_MAX_INCLUDES} files are included")
            origin = entry.included_from or name
            included = parse_requirements(_as_text(read_bytes(path, _MAX_BYTES)))
            inner = [replace(each, line=entry.line, included_from=origin) for each in included.entries]
            yield from _with_included(document, inner, os.path.dirname(path), seen)


def parse_requirements(text: str) -> Document:
    lines = re.sub(r"[ \t]{0,80}\\\n\s*", " ", text).splitlines()
    specs = ((number, re.sub(r"(^|\s)#.*", "", line).strip()) for number, line in enumerate(lines))
    return Document(text, lines, False, [Entry(Section.PIP, spec, number) for number, spec in specs if spec])


def parse_environment(text: str, name: str) -> Document:
    root, lines = _load_environment(text, name), text.splitlines()
    if reflowed := _one_entry_a_line(root, text):
        root, lines = _load_environment(reflowed, name), reflowed.splitlines()
    blocks, variables = _pip_blocks(root), root.get("variables")
    entries = [
        *_entries(Section.CHANNELS, root.get("channels"), name),
        *_entries(Section.CONDA, root["dependencies"], name, skip=blocks),
        *(entry for block in blocks for entry in _entries(Section.PIP, block["pip"], name)),
    ]
    if isinstance(variables, dict):
        entries += [Entry(Section.VARIABLES, key, number) for key, number in _keys(variables).items()]
    return Document(text, lines, True, entries, _keys(root), [block.lc.key("pip")[0] for block in blocks])


def _load_environment(text: str, name: str) -> Any:
    root = parse_yaml(text, name)
    if not isinstance(root, dict) or "dependencies" not in root or not isinstance(root["dependencies"] or [], list):
        raise InputError(f"{name} has no list of dependencies, so it is not a conda environment file")
    return root


def _pip_blocks(root: Any) -> list[Any]:
    return [item for item in root["dependencies"] or () if isinstance(item, dict) and "pip" in item]


def _one_entry_a_line(root: Any, text: str) -> str | None:
    """The file written out again, if an entry may be in brackets or borrowed from elsewhere; we edit whole lines."""
    from ruamel.yaml import YAML
    from ruamel.yaml.tokens import AliasToken

    has_alias = "*" in text and any(isinstance(token, AliasToken) for token in YAML().scan(text))
    blocks = _pip_blocks(root)
    parts = [root, root["dependencies"], root.get("channels"), root.get("variables")]
    parts += [*blocks, *(block["pip"] for block in blocks)]
    if not has_alias and all(map(_is_plain_block, parts)):
        return None
    root = _own_copy(root)
    for key in {"dependencies", "channels", "variables"} & set(root):
        root[key] = _own_copy(root[key])
    for place, item in enumerate(root["dependencies"] or ()):
        if any(item is block for block in blocks):
            root["dependencies"][place] = copy = _own_copy(item)
            copy["pip"] = _own_copy(item["pip"])
    stream = io.StringIO()
    writer = YAML()
    writer.width = _MAX_BYTES  # or it would fold a long entry
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(root, stream)
    return re.sub(r"(?m): (\[\]|\{\})$", ":", stream.getvalue())


def _is_plain_block(part: Any) -> bool:
    """Whether each of its entries stands on a line of its own."""
    if not hasattr(part, "fa"):
        return not (part and isinstance(part, list))
    is_merged = isinstance(part, dict) and any(key not in (part.lc.data or ()) for key in part)  # type: ignore[attr-defined]
    return not (part.fa.flow_style() or is_merged)


def _own_copy(part: Any) -> Any:
    """A list or a mapping in block style, with its comments, and with what it merges or borrows spelled out."""
    from ruamel.yaml.comments import Comment, CommentedMap, CommentedSeq

    copy: Any
    if isinstance(part, dict):
        copy = CommentedMap(part.items())
    elif isinstance(part, list):
        copy = CommentedSeq(str(item) if isinstance(item, str) else item for item in part)
    else:
        return part
    setattr(copy, Comment.attrib, deepcopy(getattr(part, "ca", Comment())))
    return copy


def _keys(mapping: Any) -> dict[str, int]:
    return {str(key): mapping.lc.key(key)[0] for key in mapping}


def _is_for_another_tool(section: Section, item: Any) -> bool:
    """A list under a key other than pip, which micromamba passes over."""
    return section is Section.CONDA and isinstance(item, dict) and all(isinstance(each, list) for each in item.values())


def _entries(section: Section, items: Any, name: str, skip: Sequence[Any] = ()) -> Iterator[Entry]:
    if isinstance(items, dict) or (items and not isinstance(items, list)):
        raise InputError(f"{name}: channels and pip should be lists")
    for place, item in enumerate(items or ()):
        number = items.lc.item(place)[0]
        if isinstance(item, str):
            is_quoted_version = section is Section.CONDA and "[" not in item  # conda takes python='3.10'
            yield Entry(section, " ".join((re.sub("['\"]", "", item) if is_quoted_version else item).split()), number)
        elif not any(item is block for block in skip) and not _is_for_another_tool(section, item):
            raise InputError(f"{name}, line {number + 1}: expected a package or a channel")
