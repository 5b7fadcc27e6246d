"""An environment.yml mended as `env --base` mends it, with no solver."""

from __future__ import annotations

import re

from envdoctor.files import InputError, JobError
from envdoctor.matrix import Matrix
from envdoctor.model.requirement import InstallTarget
from envdoctor.model.snapshot import Snapshot
from envdoctor.sources.project.tree import Tree


def repaired(path: str, tree: Tree, facts: Snapshot, matrix: Matrix) -> str | None:
    from envdoctor.envfile.assess import Assessor
    from envdoctor.envfile.compose import Composer
    from envdoctor.envfile.document import read_base
    from envdoctor.envfile.draft import Draft
    from envdoctor.envfile.solving import Reach

    if path in tree.edited or not facts.visible_gpus:
        return None
    if len(re.findall(r"^\s*- +pip *:", tree.text(path), re.M)) > 1:
        return None  # `env` would join them, though micromamba installs one after another, which a build may need
    machine = Snapshot(facts.os, driver=facts.driver, gpus=facts.gpus, system=facts.system)
    try:
        draft = Draft.of(read_base(path), InstallTarget(facts.platform))
        outcome = Composer(Assessor(machine, matrix, Reach.NOTHING, _say_nothing), _say_nothing).compose(draft, [])
    except (JobError, InputError):
        return None
    if outcome.is_ported:
        return None  # only a solver can tell which of an export's pins exist for another system
    if outcome.needs_later_steps:
        return None  # a source build may stop working, and a patch has no place for the steps that follow
    return outcome.text if outcome.is_changed else None


def _say_nothing(_: str) -> None:
    """There is no solver to wait for."""
