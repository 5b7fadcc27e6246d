"""One matrix as files: a folder of them, or the same files inside a bundle. Each is parsed on first use."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cached_property

from envdoctor.disk import LOCAL_DISK
from envdoctor.files import InputError, parse_json, read_text, state_folder
from envdoctor.matrix import schema1
from envdoctor.matrix.document import SCHEMA, Document
from envdoctor.matrix.rows import TABLES, Row
from envdoctor.matrix.sections import Identity, Shipped
from envdoctor.model.codec import check_schema
from envdoctor.model.versions import numbers

_SHARED_FILES = ("matrix", "cuda", "cards", "known_bugs")
# Where a matrix has none of its own, the bundled one serves.
_LATER_FILES = ("status_codes", "advice", "images", "dependencies", "source_builds", "removals")


def bundled_folder() -> str:
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    installed = os.path.join(package, "compat_matrix")
    return installed if os.path.isdir(installed) else os.path.join(os.path.dirname(package), "compat_matrix")


def update_path() -> str:
    return os.path.join(state_folder(), "matrix-bundle.json")


class Store:
    """Files are named by their path inside the matrix, without `.toml`."""

    def __init__(self, place: str, texts: Mapping[str, str] | None = None) -> None:
        self.place, self._texts = place, texts
        self._documents: dict[str, Document] = {}

    def _name(self, file: str) -> str:
        return os.path.join(self.place, *f"{file}.toml".split("/"))

    def text(self, file: str) -> str:
        return read_text(self._name(file)) if self._texts is None else self._texts.get(file, "")

    def _has(self, file: str) -> bool:
        return os.path.isfile(self._name(file)) if self._texts is None else file in self._texts

    def document(self, file: str) -> Document:
        if file not in self._documents:
            self._documents[file] = Document.parse(self.text(file), self._name(file))
        return self._documents[file]

    def _files_in(self, folder: str) -> list[str]:
        if self._texts is not None:
            return sorted(file for file in self._texts if file.startswith(folder + "/"))
        names = LOCAL_DISK.entries(os.path.join(self.place, folder))
        return [f"{folder}/{name[:-5]}" for name in names if name.endswith(".toml") and not name.startswith(".")]

    @property
    def is_schema_1(self) -> bool:
        return bool(self.document("matrix").data["schema"] == 1)

    @property
    def files(self) -> list[str]:
        if self.is_schema_1:
            return list(schema1.FILES)
        later = filter(self._has, _LATER_FILES)
        return [*_SHARED_FILES, *later, *self._files_in("symptoms"), *self._files_in("packages")]

    @property
    def version(self) -> str:
        version = self.document("matrix").data.get("version")
        if not isinstance(version, str) or not re.fullmatch(r"\d{4}\.\d\d\.\d\d(\.\d{1,4})?", version):
            raise InputError(f"{self._name('matrix')} is damaged: version should be a date such as 2026.12.25")
        return version

    @cached_property
    def _bundled(self) -> Store:
        return self if self.place == bundled_folder() else Store(bundled_folder())

    def rows(self, table: str) -> list[Row]:
        file = TABLES[table][0]
        is_later = (self.is_schema_1 and table in schema1.LATER_TABLES) or (
            file in _LATER_FILES and not self._has(file)
        )
        if is_later and self is not self._bundled:
            return self._bundled.rows(table)
        if rows := [row for document in self._documents_of(file) for row in document.rows(table)]:
            return rows
        raise InputError(f"{self._name(file)} is damaged: it has no {table}")

    def _documents_of(self, file: str) -> list[Document]:
        """The symptoms are a folder of files, each of which says where it comes in the order."""
        if file != "symptoms" or self.is_schema_1:
            return [self.document(file)]
        documents = [self.document(each) for each in self._files_in(file)]
        for document in documents:
            if type(document.data.get("order")) is not int:
                raise InputError(f"{document.name} is damaged: order should be a whole number")
        return sorted(documents, key=lambda document: document.data["order"])

    def identities(self) -> list[Identity]:
        if self.is_schema_1:
            return self._bundled.identities()
        identities = []
        for file in self._files_in("packages"):
            identities.append(Document.parse_top(self.text(file), self._name(file)).identity())
            if file != f"packages/{identities[-1].name}":
                raise InputError(f"{self._name(file)} should be called {identities[-1].name}.toml, after its package")
        if not identities:
            raise InputError(f"{self.place} is damaged: it has no packages")
        return identities

    def package_documents(self, name: str) -> list[Document]:
        if not self.is_schema_1:
            document = self.document(f"packages/{name}")
            document.identity()  # refuses a misspelt section
            return [document]
        bundled = self._bundled.document(f"packages/{name}")
        if name not in schema1.PACKAGES:
            return [bundled]
        kept = {table: rows for table, rows in bundled.table("rows").items() if table not in schema1.REPLACED_TABLES}
        old = (schema1.as_package_files(self.document(file)).get(name) for file in ("frameworks", "cuda"))
        return [*filter(None, old), Document(bundled.name, {**bundled.data, "rows": kept})]

    def shipped(self, name: str) -> Shipped:
        """Always from envdoctor's own files: a matrix from elsewhere holds no code and no address."""
        file = f"packages/{name}"
        if file not in self._bundled._files_in("packages"):
            return Shipped()
        return Shipped(**self._bundled.document(file).section("shipped", Shipped))


def checksum(texts: Mapping[str, str]) -> str:
    import hashlib

    joined = "".join(f"{file}\0{texts[file]}\0" for file in sorted(texts))
    return hashlib.sha256(joined.encode("utf-8", "replace")).hexdigest()


def open_bundle(text: str, name: str) -> Store:
    bundle = parse_json(text, name)
    check_schema(bundle, SCHEMA, name, "matrix bundle")
    texts = bundle.get("files")
    is_whole = isinstance(texts, dict) and set(_SHARED_FILES) <= set(texts)
    if not is_whole or not all(isinstance(text, str) for text in texts.values()):
        raise InputError(f"{name} is damaged: it lacks some of the matrix's files")
    if bundle.get("sha256") != checksum(texts):
        raise InputError(f"{name} is damaged: its checksum does not match")
    return Store(name, texts)


def active_store() -> Store:
    """ENVDOCTOR_MATRIX if set; otherwise the newer of the bundled matrix and an installed update."""
    if folder := os.environ.get("ENVDOCTOR_MATRIX"):
        return Store(folder)
    bundled, path = Store(bundled_folder()), update_path()
    if not os.path.exists(path):
        return bundled
    try:
        update = open_bundle(read_text(path), path)
    except InputError as error:
        raise InputError(f"{error}; `envdoctor matrix update --reset` returns to the bundled matrix") from None
    return update if numbers(update.version) >= numbers(bundled.version) else bundled
