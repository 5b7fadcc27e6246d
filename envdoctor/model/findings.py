"""What the rules conclude, and the typed changes that would cure it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from envdoctor.model.causes import Cause
from envdoctor.model.codec import to_data
from envdoctor.model.location import Edit, Location
from envdoctor.model.snapshot import NotChecked, Snapshot

Severity = Literal["error", "warning", "info"]
Safety = Literal["safe", "opt-in", "manual"]
Operation = Literal["set", "unset", "prepend", "append", "drop"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")
INSTALL_OF = "the install of "  # how the subject starts, where a finding is of a line that stops an installer
REPORT_SCHEMA = 1
BEST_TO_WORST = ("ok", "warning", "unknown", "error")
EXIT_STATUSES = {"error": 1, "unknown": 3}  # any other verdict is 0


@dataclass(frozen=True)
class Change:
    """An outcome that `fix` can bring about. Commands are derived from it, never stored in the matrix."""

    kind: Literal["pip", "conda", "variable", "toolkit", "tdr", "xorg", "rebuild"]
    install: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    index: str | None = None
    reinstall: tuple[str, ...] = ()  # the same version again, alone, because its files were overwritten
    name: str | None = None  # a variable, a project to rebuild, or the folder of a toolkit's nvcc
    operation: Operation | None = None
    value: str | None = None
    pythons: str | None = None  # the span for which what it installs has builds


@dataclass(frozen=True)
class Evidence:
    what: str
    value: str
    source: str | None = None


@dataclass(frozen=True)
class Remedy:
    summary: str
    safety: Safety = "manual"
    commands: tuple[str, ...] = ()
    change: Change | None = None
    administrator: bool = False
    restart: bool = False
    edits: tuple[Edit, ...] = ()  # of a project's files


@dataclass(frozen=True)
class Finding:
    cause: Cause
    severity: Severity
    summary: str
    evidence: tuple[Evidence, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    message: str | None = None  # the text a user would meet
    subject: str | None = None  # the package family or file at fault
    settle: str | None = None  # what would make an uncertain cause certain
    location: Location | None = None  # in a project's files


@dataclass(frozen=True)
class SetupVerdict:
    """One of the ways to install a project, judged alone."""

    file: str
    variant: str
    verdict: str
    summary: str


@dataclass(frozen=True)
class Report:
    facts: Snapshot
    findings: tuple[Finding, ...]
    matrix_version: str
    not_checked: tuple[NotChecked, ...] = ()
    ruled_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    strict: bool = False
    extra: dict[str, Any] = field(default_factory=dict)
    unexplained: bool = False  # there is a log, and no finding accounts for it
    setups: tuple[SetupVerdict, ...] = ()

    def count(self, severity: Severity) -> int:
        return sum(finding.severity == severity for finding in self.findings)

    @property
    def verdict(self) -> str:
        if self.count("error") or (self.strict and self.count("warning")):
            return "error"
        if any(gap.blocks_verdict for gap in self.not_checked):
            return "unknown"
        return "warning" if self.count("warning") else "ok"

    @property
    def exit_status(self) -> int:
        return EXIT_STATUSES.get(self.verdict, 0)

    def to_dict(self) -> dict[str, Any]:
        """The document that `--format json` prints."""
        facts = to_data(self.facts)
        del facts["not_checked"]
        return {
            "schema": REPORT_SCHEMA,
            "verdict": self.verdict,
            "matrix_version": self.matrix_version,
            "facts": facts,
            **{key: to_data(getattr(self, key)) for key in ("findings", "not_checked", "ruled_out", "notes")},
            **({"setups": to_data(self.setups)} if self.setups else {}),
            **to_data(self.extra),
        }
