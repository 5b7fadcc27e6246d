"""Which of a project's setups decide its verdict. One that works will do where they are alternatives."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace

from envdoctor.model.causes import Cause
from envdoctor.model.findings import BEST_TO_WORST, Finding, Remedy
from envdoctor.model.roles import Role
from envdoctor.projects.judging import Judged
from envdoctor.projects.lock_trial import manifest_of
from envdoctor.sources.project.install_stops import is_a_stop
from envdoctor.sources.project.kinds import Kind
from envdoctor.sources.project.steps import PipInstall


def _frameworks(each: Judged) -> frozenset[str]:
    return frozenset(package.family for package in each.report.facts.packages if package.role is Role.FRAMEWORK)


def has_gpu_code(each: Judged) -> bool:
    """Beside a framework, a specialist that may be for the CPU, as Numba mostly is, does not count."""
    facts, has_framework = each.report.facts, bool(_frameworks(each))
    specialists = (p for p in facts.packages if p.role is Role.SPECIALIST and (p.gpu_build or not has_framework))
    packages = (*(package for package in facts.packages if package.role is Role.FRAMEWORK), *specialists)
    is_cuda_image = bool(facts.container and facts.container.cuda)
    return is_cuda_image or bool(facts.binaries) or any(package.gpu_build is not False for package in packages)


def _is_promising(each: Judged) -> bool:
    """GPU code for another system says no more of this one than a build for the CPU does."""
    errors = (finding.cause for finding in each.report.findings if finding.severity == "error")
    return has_gpu_code(each) and not (each.report.facts.os == "windows" and Cause.PLATFORM_UNSUPPORTED in errors)


def _is_relevant(each: Judged) -> bool:
    """A service that is given no GPU is for other work, unless it plainly needs one."""
    facts = each.report.facts
    if facts.container and facts.container.route == "none":
        return has_gpu_code(each) and "cpu" not in each.setup.variant.lower()
    is_open = any(gap.blocks_verdict for gap in facts.not_checked)
    return has_gpu_code(each) or bool(_frameworks(each)) or is_open or bool(each.report.findings)


def _likeness(each: Judged) -> Hashable:
    facts = each.report.facts
    builds = [(p.name, p.version, p.cuda, p.gpu_build) for p in facts.packages if p.role and p.role is not Role.LIBRARY]
    faults = [(finding.cause, finding.summary) for finding in each.report.findings]
    return each.setup.file, facts.container, frozenset(builds), frozenset(faults), facts.not_checked


def _route(each: Judged) -> str | None:
    return each.report.facts.container.route if each.report.facts.container else None


def _is_for_the_cpu(each: Judged) -> bool:
    container = each.report.facts.container
    return bool(container and container.route == "none" and not container.cuda)


def _is_cpu_image(each: Judged) -> bool:
    """It has nothing for a GPU, and nothing asks for one."""
    container = each.report.facts.container
    return bool(container and container.route is None and _frameworks(each) and not has_gpu_code(each))


def is_incidental(each: Judged) -> bool:
    """It names no framework, and gets one only as something else's dependency. Its README will say more."""
    frameworks = [held for name, held in each.contents.held.items() if name in _frameworks(each)]
    return bool(frameworks) and all(
        isinstance(h.step, PipInstall) and not h.line and not h.is_pinned for h in frameworks
    )


def distinct(judged: Sequence[Judged]) -> list[Judged]:
    """Those that bear on the GPU, each once: most extras and many services change nothing of it."""
    unlike: dict[Hashable, Judged] = {}
    others = [each for each in judged if each.reading.found.kind is not Kind.SETUP]
    # A setup.py has the widest bounds, and the other files say how it is installed; but an image only for itself.
    if any(_frameworks(each) and not is_incidental(each) and not each.report.facts.container for each in others):
        judged = others
    for each in sorted(filter(_is_relevant, judged), key=lambda each: each.setup.is_optional):
        unlike.setdefault(_likeness(each), each)
    is_any_given_a_card = any(_route(each) not in (None, "none") for each in unlike.values())
    kept = {id(each) for each in unlike.values() if not (is_any_given_a_card and _is_for_the_cpu(each))}
    return [each for each in judged if id(each) in kept]


def _is_optional(each: Judged) -> bool:
    is_named = each.reading.found.is_usual and not each.setup.is_optional
    return not is_named or _route(each) == "none" or is_incidental(each) or _is_cpu_image(each)


def _depth(each: Judged) -> int:
    return each.setup.file.count("/")


def _choice(each: Judged) -> Hashable:
    """Setups of one choice are for the same work, on different hardware."""
    if not each.setup.is_alternative or each.number:
        return id(each)
    return _work_of(each)


def _work_of(each: Judged) -> Hashable:
    return each.reading.found.kind, os.path.dirname(each.setup.file), _frameworks(each)


def _rank(each: Judged) -> int:
    return BEST_TO_WORST.index(replace(each.report, strict=False).verdict)


def _works(each: Judged) -> bool:
    has_no_card = not each.report.facts.gpus and not each.report.count("error")
    is_whole = (_frameworks(each) or each.report.facts.binaries) and not is_incidental(each)
    is_whole = is_whole and not any(map(is_a_stop, each.report.findings))
    return bool(is_whole) and has_gpu_code(each) and (_rank(each) <= BEST_TO_WORST.index("warning") or has_no_card)


def _softened(each: Judged, instead: Judged | None) -> Judged:
    def soft(finding: Finding) -> Finding:
        if finding.severity != "error":
            return finding
        remedies = (Remedy(f"Use {instead.label}, which suits this machine"),) if instead else finding.remedies
        return replace(finding, severity="warning", remedies=remedies, summary=f"In {each.label}: {finding.summary}")

    gaps = tuple(replace(gap, blocks_verdict=False) for gap in each.report.not_checked)
    return replace(
        each,
        has_alternative=bool(instead),
        report=replace(each.report, findings=tuple(map(soft, each.report.findings)), not_checked=gaps),
    )


def _twin_of(spare: Judged, working: Sequence[Judged]) -> Judged | None:
    """A file of the same kind beside it with the same frameworks, as compose.yaml is to compose-cu128.yaml."""
    twins = (each for each in working if each.reading is not spare.reading and _work_of(each) == _work_of(spare))
    return next(twins, None)


def _is_a_side_project(each: Judged, judged: Sequence[Judged]) -> bool:
    """It lies in a folder of its own, and the README above it installs another framework."""
    told = (other for other in judged if other.reading.found.kind is Kind.README and _depth(other) < _depth(each))
    frameworks = frozenset[str]().union(*map(_frameworks, told))
    return bool(frameworks and _frameworks(each)) and not (each.reading.found.project or frameworks & _frameworks(each))


def _is_a_doubt_aside(best: Judged, members: Sequence[Judged], judged: Sequence[Judged]) -> bool:
    """It must not hide that the usual way stops at one line."""
    stopped = (each for each in judged if not _is_optional(each) and any(map(is_a_stop, each.report.findings)))
    is_a_doubt = best.report.verdict == "unknown" and all(map(_is_optional, members))
    return is_a_doubt and any(has_gpu_code(each) and each.report.verdict == "warning" for each in stopped)


def _is_left_on_the_cpu_on_purpose(each: Judged) -> bool:
    """An extra called `cpu` lacks CUDA's libraries by design, and is not the one to be given them."""
    lacks_them = any(finding.cause is Cause.LIBRARY_MISSING for finding in each.report.findings)
    return lacks_them and each.setup.variant.lower() == "extra cpu"


def deciding(judged: Sequence[Judged]) -> list[Judged]:
    """From distinct setups. The faults of one that nobody has to use become warnings."""
    if any(map(_is_promising, judged)):
        judged = [each for each in judged if has_gpu_code(each) or not _is_optional(each) or not _frameworks(each)]
    if any(_frameworks(each) and not is_incidental(each) for each in judged):
        judged = [each for each in judged if each.reading.found.is_usual or not is_incidental(each)]
    if any(has_gpu_code(each) and not _is_left_on_the_cpu_on_purpose(each) for each in judged):
        judged = [each for each in judged if not _is_left_on_the_cpu_on_purpose(each)]
    choices: dict[Hashable, list[Judged]] = {}
    for each in judged:
        choices.setdefault(_choice(each), []).append(each)
    chosen = []
    for members in choices.values():
        best = min(members, key=lambda each: (_rank(each), not _is_promising(each), _is_optional(each)))
        usual = [each for each in members if not _is_optional(each) and each is not best]
        others = [each for each in judged if _works(each) and each is not best and _depth(each) <= _depth(best)]
        is_doubt_elsewhere = best.report.verdict == "unknown" and any(
            each.reading is not best.reading for each in others
        )
        is_spare = not _works(best) and others and (all(map(_is_optional, members)) or is_doubt_elsewhere)
        is_spare = is_spare or _is_a_doubt_aside(best, members, judged)
        is_spare = is_spare or _is_a_side_project(best, judged)
        chosen.append(_softened(best, _twin_of(best, others)) if is_spare else best)
        if _works(best):
            chosen += [_softened(each, best) for each in usual if each.report.count("error")]
        else:
            chosen += [each for each in usual if each.report.count("error") and has_gpu_code(each)]
    return chosen


def _errors_of(each: Judged) -> Judged:
    errors = tuple(finding for finding in each.report.findings if finding.severity == "error")
    return replace(each, report=replace(each.report, findings=errors))


def _hazards(each: Judged) -> set[str | None]:
    """The subjects of warnings under which it may well fail on this card."""
    findings = (finding for finding in each.report.findings if finding.severity != "info")
    return {finding.subject for finding in findings if finding.cause in (Cause.PTX_JIT_ONLY, Cause.KNOWN_BUG)}


def _only_lacks_cuda(each: Judged) -> bool:
    return {finding.cause for finding in each.report.findings if finding.severity == "error"} == {Cause.CPU_ONLY_BUILD}


def _brings_what_it_lacks(way: Judged, file: Judged) -> bool:
    def lacks_libraries(each: Judged) -> bool:
        return any(f.cause is Cause.LIBRARY_MISSING and f.severity != "info" for f in each.report.findings)

    return lacks_libraries(file) and not lacks_libraries(way) and not way.report.count("error")


def _names_the_culprit(file: Judged, way: Judged) -> bool:
    """A file that only brings the failing framework along leaves the choice of it to the README."""
    held = (file.contents.held.get(finding.subject or "") for finding in way.report.findings)
    return not any(each and isinstance(each.step, PipInstall) and not (each.line or each.is_pinned) for each in held)


def _only_its_clashes(way: Judged, file: Judged) -> Judged:
    """Of the packages that a README's command puts together, and the file alone does not."""
    known = {finding.summary for finding in file.report.findings}
    clashes = (f for f in way.report.findings if f.cause is Cause.PACKAGE_MISMATCH and f.severity == "warning")
    findings = tuple(replace(f, summary=f"In {way.label}: {f.summary}") for f in clashes if f.summary not in known)
    return replace(way, report=replace(way.report, findings=findings, not_checked=()))


def beside_the_readme(chosen: Sequence[Judged], told: Sequence[Judged]) -> list[Judged]:
    """A file is installed by itself, or with a README's command that brings another build. One that works will do."""
    weighed: dict[int, Judged] = {}
    for each in chosen:
        read_by_pip = manifest_of(each.setup.file) or each.setup.file
        ways = [way for way in told if read_by_pip in way.reading.followed and _frameworks(way) & _frameworks(each)]
        working = next((way for way in ways if _works(way) and _hazards(way) <= _hazards(each)), None)
        # Where the file only lacks CUDA, the README's command is the way to the GPU, whatever its own faults.
        meant = working or next((way for way in ways if has_gpu_code(way) and _only_lacks_cuda(each)), None)
        if meant and each.report.count("error"):
            weighed |= {id(meant): meant, id(each): _softened(_errors_of(each), working)}
        elif supplied := next((way for way in ways if _brings_what_it_lacks(way, each)), None):
            weighed[id(supplied)] = supplied
        elif _works(each) and not working and (failing := [way for way in ways if way.report.count("error")]):
            way = _errors_of(failing[0])
            weighed |= {id(each): each, id(failing[0]): _softened(way, each) if _names_the_culprit(each, way) else way}
        elif _works(each) and ways and all(_only_its_clashes(way, each).report.findings for way in ways):
            weighed |= {id(each): each, id(ways[0]): _only_its_clashes(ways[0], each)}
        else:
            weighed[id(each)] = each
    return list(weighed.values())


def failing_alike(chosen: Sequence[Judged], setups: Sequence[Judged]) -> list[Judged]:
    """Requirements files with the very same builds are for different work, not for different hardware."""

    def builds(each: Judged) -> Hashable:
        frameworks = (package for package in each.report.facts.packages if package.role is Role.FRAMEWORK)
        return os.path.dirname(each.setup.file), frozenset((p.family, p.version, p.cuda) for p in frameworks)

    def fails(each: Judged) -> bool:
        faults = (f for f in each.report.findings if f.severity == "error" or f.cause is Cause.PACKAGE_MISMATCH)
        return each.reading.found.kind is Kind.REQUIREMENTS and any(faults)

    failing = {builds(each) for each in chosen if fails(each)}
    return [each for each in setups if fails(each) and builds(each) in failing]
