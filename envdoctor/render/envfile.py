"""What to say about an environment file that was written."""

from __future__ import annotations

import difflib

from envdoctor.envfile.document import Document
from envdoctor.envfile.outcome import Outcome
from envdoctor.installers.shells import join
from envdoctor.model.shell import Shell


def changed_lines(original: Document | None, original_path: str, outcome: Outcome, path: str) -> list[str]:
    """A diff against the file that was repaired, if there was one."""
    if not original:
        return []
    if not outcome.is_changed:
        return [_unchanged(original_path, outcome)]
    return list(
        difflib.unified_diff(
            original.text.splitlines(), outcome.text.splitlines(), original_path, path, lineterm="", n=1
        )
    )


def remark_lines(outcome: Outcome) -> list[str]:
    remarks = {
        "Changed, because": outcome.reasons,
        "Verified": outcome.verified,
        "Predicted": outcome.predicted,
        "Unverified": outcome.unverified,
        "Warning": outcome.warnings,
    }
    return [f"{label}: {text}" for label, texts in remarks.items() for text in texts]


def _unchanged(path: str, outcome: Outcome) -> str:
    if outcome.verified and not (outcome.predicted or outcome.unverified or outcome.warnings):
        return f"Unchanged: {path} solves, and its GPU builds suit {outcome.cards}. Nothing was installed or imported."
    if not outcome.is_judged:
        return f"Unchanged: whether {path} suits {outcome.cards} is not known; create it, and run `envdoctor check`."
    if outcome.is_doubted:
        return f"Unchanged: whether {path} solves is not known, as the channels in reach gave no solution."
    if outcome.warnings:
        return f"Unchanged: no certain fault was found in {path}, but see the warnings."
    return f"Unchanged: nothing was found in {path} that keeps it off {outcome.cards}. Nothing was imported."


def next_step(path: str, is_yaml: bool, shell: Shell, is_written: bool, scripts: list[str]) -> str:
    installer = ["conda", "env", "create", "-f"] if is_yaml else ["pip", "install", "-r"]
    wrote = f"Wrote {', '.join([path, *scripts])}. " if is_written else ""
    builds = "".join(f"\nThen, with it activated: {join(['python', script], shell)}" for script in scripts)
    return f"{wrote}Next: {join([*installer, path], shell)}{builds}"
