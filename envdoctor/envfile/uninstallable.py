"""Lines that stop pip although no solver finds a conflict: the index lacks them, or their source no longer builds."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.solving import Solved

_LETTERS_OF_A_STEM = 4
_FROM_ELSEWHERE = "pip's index does not have it; if it is still missing afterwards, install it from its own source"


def not_on_the_index(draft: Draft, parts: Mapping[Section, Solved], verdict: Verdict) -> Iterator[Fault]:
    """An export lists under `pip:` what came from git, from a folder or from conda. Only the last may do no harm."""
    absent = parts[Section.PIP].absent if Section.PIP in parts else ()
    if not absent:
        return
    solved = parts[Section.CONDA].packages if Section.CONDA in parts else []
    conda_names = {*(entry.name for entry in draft.live(Section.CONDA)), *(package.name for package in solved)}
    certain = [name for name in absent if (solved or draft.is_export) and not _may_be_condas(name, conda_names)]
    if needed := [each for each in verdict.frameworks if each.name in absent and each.name not in conda_names]:
        yield Fault(f"pip's index lacks {needed[0].label}", needed[0].family)
    elif certain or draft.is_changed:
        summary = f"pip's index lacks {', '.join(certain or absent)} as pinned"
        yield Fault(summary, set_aside=dict.fromkeys(absent, _FROM_ELSEWHERE))
    else:
        verdict.warnings.append(
            f"pip's index lacks {', '.join(absent)} as pinned. Unless a conda package brings that, the install stops there; take the line out then."
        )


def _may_be_condas(name: str, conda_names: Collection[str]) -> bool:
    """conda's `pyqt` installs `pyqt5-sip`, and its `faiss-gpu` installs `faiss`."""
    return any(other[:_LETTERS_OF_A_STEM] == name[:_LETTERS_OF_A_STEM] for other in conda_names)
