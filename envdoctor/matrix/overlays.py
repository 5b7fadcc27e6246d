"""A site's own files, which are consulted before ours: rows of the shared tables, or the file of a package."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import partial

from envdoctor.files import InputError, read_text
from envdoctor.matrix import schema1
from envdoctor.matrix.document import Document
from envdoctor.matrix.package_rows import Build
from envdoctor.matrix.profile import PackageProfile
from envdoctor.matrix.rows import TABLES
from envdoctor.matrix.sections import matches
from envdoctor.matrix.store import Store
from envdoctor.model.roles import Role
from envdoctor.model.versions import major, numbers, within


def read_overlays() -> list[Document]:
    paths = filter(None, os.environ.get("ENVDOCTOR_MATRIX_OVERLAY", "").split(os.pathsep))
    documents = [Document.parse(read_text(path), path) for path in paths]
    for document in documents:
        if "shipped" in document.data:
            raise InputError(f"{document.name}: an overlay may not hold [shipped], which is code and addresses")
        if "role" in document.data and not is_package_file(document):
            raise InputError(f'{document.name} describes a package, so its top needs a line such as name = "ours"')
        if not is_package_file(document):
            old_tables = schema1.TABLES if document.data["schema"] == 1 else ()
            document.refuse_unknown(document.data, [*TABLES, *old_tables, "schema", "sources"])
    return documents


def is_package_file(document: Document) -> bool:
    return "name" in document.data


def load_profiles(store: Store, overlays: Sequence[Document]) -> list[PackageProfile]:
    identities = {identity.name: identity for identity in store.identities()}
    stored = set(identities)
    site: dict[str, list[Document]] = {}
    for document in reversed(overlays):
        if is_package_file(document):
            identity = document.identity(identities.get(str(document.data["name"])))
            identities[identity.name] = identity
            about = {identity.name: document}
        else:
            about = schema1.as_package_files(document)
        for name, own in about.items():
            site.setdefault(name, []).insert(0, own)

    def documents(name: str) -> list[Document]:
        return [*site.get(name, ()), *(store.package_documents(name) if name in stored else ())]

    profiles = [
        PackageProfile(identity, partial(documents, name), partial(store.shipped, name))
        for name, identity in identities.items()
    ]
    # A site should hear of a slip in its file at once, and not on the day that the package is installed.
    for profile in (profile for profile in profiles if profile.name in site):
        profile.validate()
        if not any(map(is_package_file, site[profile.name])):
            continue  # rows of schema 1 were never held to more than their form
        if slip := next(_slips(profile, set(identities)), None):
            raise InputError(f"{site[profile.name][0].name}: {slip}")
    return profiles


def _slips(profile: PackageProfile, packages: set[str]) -> Iterator[str]:
    """Values that are each well formed, but cannot be what was meant."""
    for name in (profile.identity.built_on, profile.files.borrows_from, *profile.judging.bystander_beside):
        if name and name not in packages:
            yield f"it refers to {name}, which is no package of the matrix"
    if profile.role is Role.COMPANION and not profile.identity.built_on:
        yield "a companion needs built_on"
    if profile.files.deciding_files and profile.role in (Role.COMPANION, Role.APPLICATION, Role.PROGRAM):
        yield f"deciding_files are not read for the role {profile.role}; use framework"
    named = (*profile.packaging.gpu_distributions, *profile.packaging.cpu_distributions)
    for name in (*named, *(build.name for build in profile.rows(Build))):
        if name and "*" not in name and not matches(name, profile.distributions):
            yield f"{name} is not among its distributions"
    for build in profile.rows(Build):
        low, _, high = build.python.partition("-")
        if build.pin and not within(build.pin.replace("*", "99"), build.versions):
            yield f"the pin {build.pin} lies outside its row's versions, {build.versions}"
        if major(build.cuda) > 30:
            yield f"cuda = {build.cuda} should have a dot, as in 12.1"
        if high and numbers(low) > numbers(high):
            yield f"python = {build.python} should run from the oldest to the newest"
