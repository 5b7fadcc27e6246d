"""Which commands compile CUDA code, for which architectures, and with which host compiler."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from envdoctor.matrix.package_rows import Compiled
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model import arch
from envdoctor.model.requirement import name_of
from envdoctor.sources.project.arguments import Arguments
from envdoctor.sources.project.steps import Compile, PipInstall, Step
from envdoctor.sources.project.tree import tidy
from envdoctor.sources.project.words import Word
from envdoctor.sources.project.workbench import Workbench

_NVCC_VALUES = (
    "-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code", "-ccbin", "--compiler-bindir",
)  # fmt: skip
_ARCHITECTURE = re.compile(r"(?:sm|compute)_\d{2,3}[af]?")
_ANY_COMPILER = "allow-unsupported-compiler"
_ON = ("1", "on", "true", "yes")
_CUDA_SWITCH = re.compile(r"(?!.*(?:DISABLE|NO_|WITHOUT))\w*CU(?:DA|BLAS)")
_CUDA_PROJECT = re.compile(r"^\s{0,2}project\s*\([^)]{0,200}\bCUDA\b|^enable_language\s*\(\s*CUDA", re.M | re.I)


def _compiler(bench: Workbench, named: Word | None, words: Sequence[Word] = ()) -> Word | None:
    """An unknown one where nvcc is told to take any."""
    flags = [
        *words,
        *(
            bench.variables[name]
            for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CUDAFLAGS")
            if name in bench.variables
        ),
    ]
    for word in flags:
        if _ANY_COMPILER in word.text:
            return word.saying("")
    in_flags = (word.saying(found[1]) for word in flags if (found := re.search(r"-ccbin[= ](\S+)", word.text)))
    return named or next(in_flags, None) or bench.variables.get("NVCC_CCBIN")


def nvcc(bench: Workbench, command: Word, words: Sequence[Word]) -> Iterator[Compile]:
    arguments = Arguments.of([word for word in words if not re.fullmatch(r"-[A-Z].*", word.text)], _NVCC_VALUES)
    pairs, (virtual, real) = (
        arguments.values(*_NVCC_VALUES[:2]),
        (arguments.last(*_NVCC_VALUES[i : i + 2]) for i in (2, 4)),
    )
    asked = [name for word in pairs for name in _ARCHITECTURE.findall(word.text.partition("code=")[2])]
    asked += _ARCHITECTURE.findall(real.text if real else virtual.text if virtual else "")
    if virtual and not real:
        asked += [name.replace("sm_", "compute_") for name in _ARCHITECTURE.findall(virtual.text)]
    given = [word for word in (*pairs, real, virtual) if word]
    is_whole = all(word.is_known for word in given) and all(word.is_known for word in arguments.operands)
    yield Compile(
        "the program",
        command.place,
        arch.ordered(asked) if is_whole else (),
        next(iter(given), None),
        _compiler(bench, arguments.last(*_NVCC_VALUES[6:]), words),
        only_asks=not arguments.operands,
    )


def _cmake_architectures(definitions: dict[str, Word], bench: Workbench) -> tuple[tuple[str, ...], Word | None]:
    if native := definitions.get("CUDA_ARCH_BIN"):
        portable = definitions.get("CUDA_ARCH_PTX", native.saying("")).text
        is_plain = re.fullmatch(r"[\d.;, ]+", native.text + portable)
        return (*arch.named("sm", native.text), *arch.named("compute", portable)) if is_plain else (), native
    word = definitions.get("CMAKE_CUDA_ARCHITECTURES") or bench.variables.get("CUDAARCHS")
    items = [re.fullmatch(r"(\d{2,3}[af]?)(-real|-virtual)?", item) for item in (word.text.split(";") if word else ())]
    if not all(items):  # native, all, or a variable
        return (), word
    kinds = (("sm", "-virtual"), ("compute", "-real"))
    return arch.ordered(
        f"{kind}_{item[1]}" for item in items if item for kind, other in kinds if item[2] != other
    ), word


def cmake(bench: Workbench, command: Word, words: Sequence[Word]) -> Iterator[Compile]:
    arguments = Arguments.of(words, ("-D", "-S", "-B", "-G"))
    if arguments.has("--build", "--install", "--version", "-E"):
        return
    pairs = ((word.text.partition("="), word) for word in arguments.values("-D"))
    definitions = {name.partition(":")[0]: word.saying(value.strip("\"'")) for (name, _, value), word in pairs}
    switches = [word.text.lower() in _ON for name, word in definitions.items() if _CUDA_SWITCH.fullmatch(name)]
    source = arguments.last("-S") or next(iter(arguments.operands), command.saying("."))
    architectures, origin = _cmake_architectures(definitions, bench)
    named = definitions.get("CMAKE_CUDA_HOST_COMPILER") or bench.variables.get("CUDAHOSTCXX")
    is_cuda_project = _CUDA_PROJECT.search(_text_of(bench, tidy(source.text, "CMakeLists.txt")))
    is_certain = any(switches) or bool(is_cuda_project) or (not switches and origin in definitions.values())
    if is_certain or (origin and not switches):
        compiler = _compiler(bench, named, words)
        yield Compile("the CMake project", command.place, architectures, origin, compiler, is_certain=is_certain)


def make(bench: Workbench, command: Word, words: Sequence[Word]) -> Iterator[Compile]:
    """A Makefile is a program, so it shows only whether nvcc may be called."""
    arguments = Arguments.of(words, ("-C", "-f"))
    folder, name = arguments.last("-C"), arguments.last("-f")
    text = _text_of(bench, tidy(folder.text if folder else ".", name.text if name else "Makefile"))
    if not text or re.search(r"nvcc|\.cu\b|^-?include\b", text, re.I | re.M):
        yield Compile("what make builds", command.place, is_certain=False, only_asks=True, is_unread=True)


def _text_of(bench: Workbench, name: str) -> str:
    path = bench.find(name)
    return bench.context.tree.text(path) if path and bench.context.tree.is_file(path) else ""


def extension_architectures(listing: str, framework: PackageProfile) -> tuple[str, ...]:
    """Nothing for a list that its builder would not take."""
    named = framework.extensions.named_architectures
    items = [item for part in re.split(r"[; ]+", listing.strip()) for item in named.get(part, part).split(";")]
    found = [re.fullmatch(r"(\d{1,2})\.(\d[af]?)(\+PTX)?", item) for item in items]
    if not all(found):
        return ()
    return arch.ordered(f"{kind}_{f[1]}{f[2]}" for f in found if f for kind in ("sm", "compute")[: 2 if f[3] else 1])


def _frameworks(bench: Workbench) -> list[PackageProfile]:
    return [profile for profile in bench.context.catalog if profile.has_variants and profile.extensions.builder]


def _extension(bench: Workbench, framework: PackageProfile, what: str, word: Word, is_certain: bool) -> Compile:
    name = framework.extensions.architectures_variable
    listing = bench.variables.get(name or "")
    return Compile(
        what,
        word.place,
        extension_architectures(listing.text, framework) if listing else (),
        listing,
        _compiler(bench, bench.variables.get("CC")),
        framework.name,
        lacks_variable=name if bench.is_image and not bench.value(name) else None,
        is_certain=is_certain,
    )


def of_setup_file(bench: Workbench, word: Word, source: str, what: str = "the extension") -> Iterator[Compile]:
    """`source` is the text of its setup.py, which is empty when that cannot be seen."""
    for framework in _frameworks(bench):
        extensions = framework.extensions
        is_forced = bench.value(extensions.force_variable).lower() in _ON
        looks_for_card = "is_available" in source and (bench.is_image and not is_forced)
        if extensions.builder and extensions.builder in source and not looks_for_card:
            is_conditional = re.search(r"is_available|environ|getenv|argv|except\b", source)
            step = _extension(bench, framework, what, word, is_certain=is_forced or not is_conditional)
            has_own_list = re.search(rf"gencode|-arch|{extensions.architectures_variable}", source)
            yield (
                replace(step, architectures=own_architectures(source), architectures_from=None, lacks_variable=None)
                if has_own_list
                else step
            )
        elif not source and bench.value(extensions.architectures_variable):
            yield _extension(bench, framework, what, word, is_certain=is_forced)


def own_architectures(source: str) -> tuple[str, ...]:
    """Those that a setup.py spells out, unless it may choose among them by the toolkit or the card."""
    code = re.sub(r"(?m)^\s*#.*", "", source)
    if re.search(
        r"(?i)cuda_?version|version\.cuda(?! is )|bare_metal|capability|ARCH_LIST|--version|-V\b|compute_[{%\"']", code
    ):
        return ()
    return arch.ordered(re.findall(r"code=((?:sm|compute)_\d{2,3}[af]?)\b", code)) if "code=[" not in code else ()


def setup_script(bench: Workbench, script: Word) -> Iterator[Compile]:
    return of_setup_file(bench, script, _text_of(bench, script.text))


def _known(bench: Workbench, word: Word, name: str, has_page: bool) -> list[Compile] | None:
    """None for a project that the matrix does not list."""
    for framework in _frameworks(bench):
        for row in (row for row in framework.rows(Compiled) if row.name == name):
            if bench.value(row.skipped_by).lower() in _ON or (row.has_pages and has_page):
                return []
            if row.has_own_list:
                return [Compile(name, word.place, framework=framework.name)]
            if row.always:
                return [_extension(bench, framework, name, word, is_certain=True)]
            if not row.when_forced:
                return [Compile(name, word.place, only_asks=True)]
            variable = framework.extensions.force_variable
            if bench.value(variable).lower() in _ON or not bench.is_image:
                return [_extension(bench, framework, name, word, is_certain=bench.is_image)]
            return [Compile(name, word.place, lacks_variable=variable, is_certain=False, only_asks=True)]
    return None


def with_what_pip_compiles(bench: Workbench, steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, PipInstall):
            yield from at_install(bench, step)


def at_install(bench: Workbench, install: PipInstall) -> Iterator[Compile]:
    tree = bench.context.tree
    has_page = any(index.is_page for index in install.indexes)
    for line in (line for line in install.lines if not re.search(r"[@/]", line.spec.text)):
        yield from _known(bench, line.spec, name_of(line.spec.text), has_page) or ()
    for word, folder in install.projects:
        address = re.split(r"\.git\b|[@#]", word.text.rpartition("://")[2])[0]
        name = name_of(address.rstrip("/").rpartition("/")[2])
        setup = tidy(folder or ".", "setup.py")
        if folder and tree.is_file(setup):
            yield from of_setup_file(bench, word, tree.text(setup))
        elif (known := _known(bench, word, name, has_page=False)) is not None:
            yield from known
        elif not (folder and tree.is_file(tidy(folder, "pyproject.toml"))) and "://" not in word.text:
            yield from of_setup_file(bench, word, "")
    if (options := bench.variables.get("CMAKE_ARGS")) and any(
        _is_built_by_cmake(bench, line.spec) for line in install.lines
    ):
        yield from cmake(bench, options.saying(""), [options.saying(part) for part in options.text.split()])


def _is_built_by_cmake(bench: Workbench, spec: Word) -> bool:
    profile = bench.context.catalog.identify(name_of(spec.text))
    return bool(profile and profile.packaging.source_only and not profile.identity.built_on and "@" not in spec.text)
