"""A requirement as pip or conda writes it. `packaging` is imported on first use, as many runs need none of it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from envdoctor.files import InputError
from envdoctor.model.versions import cuda_from_tag, normalise, numbers, short

MAX_LENGTH, MAX_NESTING = 2000, 20
SINGLE_EQUALS_SIGN = "pip refuses a line with a single `=`"
_NAME = re.compile(r"\s*(?:[^\s:]+::)?([\w.-]+)")
_CLAUSE = re.compile(r"(===|[<>=!~]=|[<>])(.+)")
_RELEASE = re.compile(r"\d+(?:\.\d+)*")
_CONDA_SPEC = re.compile(
    r"(?P<name>\w[\w.-]*)(?:\s*(?P<version>(?:[<>=!~]{0,2}\s*[\d*][\w.*+!]*\s*[,|]\s*)*[<>=!~]{0,2}\s*[\d*][\w.*+!]*)"
    r"(?:[=\s]\s*(?P<build>[\w.*+]+))?)?"
)
_CHOSEN_BY_MAJOR = re.compile(r"python(-abi)?|(cuda|cudnn|libcu|nccl|nvidia-|gcc|gxx).*|.*-cuda")
_CONDA_BRACKETS = re.compile(r"([\w.-]+)\[(\w+\s*=.*)\]")
_SYSTEMS = {
    "linux": ("linux", "Linux", "posix"),
    "win": ("win32", "Windows", "nt"),
    "osx": ("darwin", "Darwin", "posix"),
}
_PROCESSORS = {"linux-64": "x86_64", "osx-64": "x86_64", "win-64": "AMD64"}
_ANY_PYTHON = tuple(f"3.{minor}" for minor in range(6, 20))


@dataclass(frozen=True)
class InstallTarget:
    """What a requirement is installed for. `None` stands for any."""

    platform: str | None = None  # as conda names it: linux-64, win-64, osx-arm64
    python: str | None = None

    def marker_values(self) -> list[dict[str, str]]:
        """The values of PEP 508's markers, for each system that the target may be."""
        platforms = [self.platform] if self.platform else ["linux-64", "win-64"]
        pythons = [self.python] if self.python else _ANY_PYTHON
        return [_marker_values(platform, python) for platform in platforms for python in pythons]


def _marker_values(platform: str, python: str) -> dict[str, str]:
    system, _, processor = platform.partition("-")
    sys_platform, platform_system, os_name = _SYSTEMS[system]
    full_version = ".".join(map(str, (*numbers(python), 0, 0)[:3]))
    return {
        "sys_platform": sys_platform,
        "platform_system": platform_system,
        "os_name": os_name,
        "platform_machine": _PROCESSORS.get(platform, processor),
        "python_version": short(python),
        "python_full_version": full_version,
        "implementation_version": full_version,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "extra": "",
    }


@dataclass(frozen=True)
class Requirement:
    name: str
    specifier: str = ""  # in PEP 440's words, also when it came from conda
    extras: tuple[str, ...] = ()
    marker: str | None = None
    build: str | None = None  # conda's build string
    for_cuda: str | None = None  # a build's CUDA that is known by other means than the text

    @classmethod
    def parse(cls, text: str) -> Requirement:
        """A line of a requirements file or of a wheel's metadata, or a conda spec."""
        requirement = cls.parse_or_none(text)
        if requirement is None:
            raise InputError(f"{text[:100]!r} is not a package spec such as NAME, NAME==2.10 or NAME>=2.6,<2.9")
        return requirement

    @classmethod
    @lru_cache(maxsize=4096)
    def parse_or_none(cls, text: str) -> Requirement | None:
        text = re.split(r"\s--?[a-zA-Z]", text)[0].strip()  # pip's options for this line, such as --hash
        if len(text) > MAX_LENGTH or text.count("(") > MAX_NESTING or re.search(r"[\x00-\x08\n-\x1f]", text):
            return None
        requirement = _from_pip(text) or _from_conda(text)
        return requirement and _with_its_minor(_with_a_major_as_range(requirement))

    @classmethod
    def of_build(cls, name: str, version: str | None, cuda: str | None) -> Requirement:
        """The requirement that stands for one installed or reported build."""
        return cls(name, f"=={version or 'unknown'}", for_cuda=cuda)

    @property
    def clauses(self) -> list[tuple[str, str]]:
        return [(found[1], found[2]) for part in self.specifier.split(",") if (found := _CLAUSE.fullmatch(part))]

    @property
    def exact(self) -> str | None:
        """The one version that it pins, with its local tag."""
        return next((bound for sign, bound in self.clauses if sign in ("==", "===") and "*" not in bound), None)

    @property
    def series(self) -> str | None:
        """The version that it pins, exactly or with its patch releases, as conda's `=1.7` does."""
        return next((bound.removesuffix(".*") for sign, bound in self.clauses if sign in ("==", "===")), None)

    @property
    def floors(self) -> list[str]:
        """The clauses that stay when it gets another cap: lower bounds and exclusions."""
        return [sign + bound for sign, bound in self.clauses if sign[0] in ">!"]

    @property
    def is_capped(self) -> bool:
        return any(sign in ("==", "===", "<", "<=", "~=") for sign, _ in self.clauses)

    @property
    def cuda(self) -> str | None:
        """The CUDA that it asks for by a tag, as in `==2.6.0+cu124`."""
        return self.for_cuda or cuda_from_tag((self.exact or "").partition("+")[2])

    @property
    def likely_version(self) -> str | None:
        """What an installer would be likely to pick: the pin, or the highest under a cap, or else the floor."""
        bounds = dict(reversed(self.clauses))
        for sign in ("===", "==", "<="):
            if sign in bounds:
                return bounds[sign].removesuffix(".*")
        if "<" in bounds:
            return _just_below(bounds["<"])
        return bounds.get(">=") or bounds.get(">") or bounds.get("~=")

    def as_series(self) -> Requirement:
        """People who type `==2.10` mean any 2.10 release."""
        clauses = (
            f"=={bound}.*" if sign == "==" and _RELEASE.fullmatch(bound) else sign + bound
            for sign, bound in self.clauses
        )
        return replace(self, specifier=",".join(clauses))

    def without_tag(self) -> Requirement:
        clauses = (sign.replace("===", "==") + bound.partition("+")[0] for sign, bound in self.clauses)
        return replace(self, specifier=",".join(clauses))

    def of_releases(self) -> Requirement:
        """With plain release numbers for bounds, so that any build or nightly of a release meets them."""
        clauses = (re.sub(r"^=(==)|(?<=\d)\.?[a-z+].*", r"\1", sign + bound) for sign, bound in self.clauses)
        return replace(self, specifier=",".join(clauses))

    def accepts(self, version: str | None) -> bool:
        return not self.specifier or satisfies(version, self.specifier)

    def overlaps(self, other: Requirement) -> bool:
        """Whether some version meets both."""
        if self.exact or other.exact:
            return other.accepts(self.exact) if self.exact else self.accepts(other.exact)
        bounds = (bound.removesuffix(".*") for _, bound in (*self.clauses, *other.clauses))
        near = (version for bound in bounds for version in _at_and_after(bound))
        return any(self.accepts(version) and other.accepts(version) for version in ("0", *near))

    def applies_to(self, target: InstallTarget) -> bool:
        """False when its marker rules the target out, or when it belongs to an extra."""
        if not self.marker:
            return True
        from packaging.markers import Marker

        marker = Marker(self.marker)
        try:
            return any(marker.evaluate(values) for values in target.marker_values())
        except (ValueError, KeyError):  # it compares what cannot be compared; pip would stop on it
            return True


def in_pips_spelling(spec: str) -> str | None:
    """Of a line with conda's single `=`, at which pip stops. None for any other line."""
    found = re.fullmatch(r"([\w.-]+(?:\[[\w,-]+\])?) *= *(\d[\w.+!]*?)(\.?\*)?(=[\w.]+)?", spec.strip())
    if found is None:
        return None
    is_series = found[3] or (_RELEASE.fullmatch(found[2]) and found[2].count(".") < 2)
    return f"{found[1]}=={found[2]}{'.*' if is_series else ''}"


@lru_cache(maxsize=4096)
def name_of(spec: str) -> str:
    """The package that any line names, whether or not the rest of it can be read."""
    found = _NAME.match(spec)
    return normalise(found[1]) if found else spec


def _with_a_major_as_range(requirement: Requirement) -> Requirement:
    """`==2.*` gets the newest 2.x, and must not be taken for a pin on 2.0."""
    found = re.fullmatch(r"==(\d{1,9})\.\*", requirement.specifier)
    if not found or _CHOSEN_BY_MAJOR.fullmatch(requirement.name):
        return requirement
    return replace(requirement, specifier=f">={found[1]},<{int(found[1]) + 1}")


def _with_its_minor(requirement: Requirement) -> Requirement:
    """`cudnn==8` is 8.0, where a bare 8 would pass for any."""
    is_bare = requirement.name in ("cudnn", "cudatoolkit") and re.fullmatch(r"==\d+", requirement.specifier)
    return replace(requirement, specifier=f"{requirement.specifier}.0") if is_bare else requirement


def _at_and_after(bound: str) -> list[str]:
    """What two ranges share begins at a bound, just past it, or past a series that is ruled out."""
    parts = numbers(bound)
    later = [(*parts, 0, 0, 0, 1), (*parts[:-1], parts[-1] + 1)] if parts else []
    return [bound, *(".".join(map(str, each)) for each in later)]


def _just_below(cap: str) -> str:
    parts = list(numbers(cap))
    while len(parts) > 1 and parts[-1] == 0:
        parts.pop()
    return ".".join(map(str, (*parts[:-1], max(0, parts[-1] - 1), 99))) if parts else "0"


def _from_pip(text: str) -> Requirement | None:
    from packaging import requirements

    try:
        parsed = requirements.Requirement(text)
    except ValueError:
        return None
    # A set has no order, and messages should quote the clauses as they were written.
    written = "".join(text.split())
    clauses = sorted(map(str, parsed.specifier), key=written.find)
    extras = tuple(extra.lower() for extra in sorted(parsed.extras, key=written.find))
    return Requirement(normalise(parsed.name), ",".join(clauses), extras, str(parsed.marker) if parsed.marker else None)


def _from_conda(text: str) -> Requirement | None:
    text = re.sub(r"^[^\s:]+::", "", text)
    if bracketed := _CONDA_BRACKETS.fullmatch(text):
        keys = dict(re.findall(r"""(\w+)\s*=\s*['"]?((?<=['"])[^'"]*|[^,\s]*)""", bracketed[2]))
        text = f"{bracketed[1]} {keys.get('version', '*')} {keys.get('build', '')}".strip()
    name = re.match(r"[\w.-]*", text)
    found = _CONDA_SPEC.fullmatch(text)
    if not found or not name or found["name"] != name[0]:
        return None
    specifier = _conda_specifier(found["version"] or "*")
    return None if specifier is None else Requirement(normalise(found["name"]), specifier, build=found["build"])


def _conda_specifier(version: str) -> str | None:
    """Of alternatives, the last. None when PEP 440 cannot say it, as for the version `9e`."""
    from packaging.specifiers import InvalidSpecifier, Specifier

    clauses = []
    for part in "".join(version.split()).rpartition("|")[2].split(","):
        bound = part.lstrip("<>=!~")
        sign, release = part.removesuffix(bound), bound.rstrip(".*")
        if not release:
            continue
        is_series = bound.endswith("*") or (sign in ("", "=") and _RELEASE.fullmatch(release))
        sign = "==" if sign in ("", "=") else sign
        clauses.append(f"{sign}{release}.*" if is_series and sign in ("==", "!=") else sign + release)
    try:
        return ",".join(str(Specifier(clause)) for clause in clauses)
    except InvalidSpecifier:
        return None


@lru_cache(maxsize=4096)
def satisfies(version: str | None, specifier: str) -> bool:
    """PEP 440 matching, except that against a plain release number a nightly or a rebuild counts as its release.

    Code written for `>=2.7` works with 2.7.0.dev1, and a bug of `<2.7` is not in it.
    """
    from packaging.specifiers import Specifier
    from packaging.version import Version

    release = ".".join(map(str, numbers(version)))
    if not version or not release:
        return False
    for clause in filter(None, "".join(specifier.split()).split(",")):
        try:
            wanted = Specifier(clause)
        except ValueError:
            return False
        try:
            have = Version(release if _RELEASE.fullmatch(wanted.version.removesuffix(".*")) else version)
        except ValueError:
            have = Version(release)
        if not wanted.contains(version if wanted.operator == "===" else have, prereleases=True):
            return False
    return True
