"""`envdoctor env`: write an environment file that works on the machine."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from envdoctor.api import Target
from envdoctor.cli import options
from envdoctor.cli.defaults import read_defaults
from envdoctor.cli.output import print_file, print_json, progress
from envdoctor.disk import LOCAL_DISK
from envdoctor.envfile.assess import Assessor
from envdoctor.envfile.compose import Composer
from envdoctor.envfile.document import Document, read_base
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.outcome import Outcome
from envdoctor.envfile.preparing import first_draft, parse_specs, usable_machine
from envdoctor.envfile.solving import Reach
from envdoctor.envfile.wants import Want
from envdoctor.files import InputError, refuse_overwrite, write_atomically
from envdoctor.installers.shells import arguments, shell_of
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.requirement import InstallTarget
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import short
from envdoctor.plan.recipes import recipe_script, script_name, toolkit_of_the_environment
from envdoctor.render.envfile import changed_lines, next_step, remark_lines
from envdoctor.render.terminal import escape_controls

Kind = Literal["conda", "requirements"]
_NO_DRIVER = "the driver: its version is not known, so a current one was assumed; --driver gives one"


def _parse_python(text: str) -> str:
    if not re.fullmatch(r"3\.\d{1,2}(\.\d+)?", text):
        raise BadParameter(f"{text!r} is not a Python version such as 3.12")
    return short(text)


def command(
    specs: Annotated[
        list[str] | None,
        Argument(
            metavar="SPEC",
            help="torch, tensorflow==2.10, jax, cellpose, opencv, build ... (default: the current environment)",
        ),
    ] = None,
    output: Annotated[
        str | None,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help="where to write; - for stdout (default: environment.yml, or requirements.txt)",
        ),
    ] = None,
    force: options.Force = False,
    python: Annotated[
        str | None,
        Option("--python", parser=_parse_python, metavar="VERSION", help="the Python to use (default: one that suits)"),
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="the environment's name (default: after the first package)")
    ] = None,
    base: Annotated[
        str | None, Option("--base", metavar="FILE", help="repair this environment.yml or requirements.txt")
    ] = None,
    kind: Annotated[
        Kind | None, Option("--to", help="the kind of file to write (default: conda, or that of --base)")
    ] = None,
    no_verify: Annotated[bool, Option("--no-verify", help="run no solver and use no network")] = False,
    no_torch_index: Annotated[
        bool, Option("--no-torch-index", help="verify without contacting PyTorch's own index")
    ] = False,
    default_indexes_only: Annotated[
        bool, Option("--default-indexes-only", help="verify with conda-forge and pip's default index alone")
    ] = False,
    strict: Annotated[bool, Option("--strict", help="write the file, but exit 1 if it comes with a warning")] = False,
    output_format: options.TextOrJson = None,
    shell: options.ForShell = None,
    env: options.Env = None,
    timeout: options.Timeout = None,
    snapshot: options.From = None,
    example: options.Example = None,
    gpus: options.Gpus = None,
    driver: options.Driver = None,
    platform: options.Platform = None,
) -> int:
    named = options.named_target(env, snapshot, example, gpus, driver, platform, timeout, shell=shell)
    defaults = read_defaults()
    target = defaults.target(named)
    matrix = Matrix()
    wants, python = parse_specs(specs or (), python, matrix.catalog)
    original = read_base(base) if base else None
    is_yaml = _writes_yaml(kind, original, output)
    output = output or ("environment.yml" if is_yaml else "requirements.txt")
    destination = _Destination(output, _script_paths(wants, output), base, force)
    destination.refuse_files_in_the_way()

    facts = usable_machine(target.hardware(matrix), matrix)
    draft = first_draft(original, name or (wants[0].name if wants else "gpu"), is_yaml, python, facts)
    if not (original or wants):
        wants = _from_environment(draft, facts, target, matrix.catalog)
    reach = _reach(no_verify, default_indexes_only, no_torch_index)
    outcome = Composer(Assessor(facts, matrix, reach, progress), progress, python).compose(draft, wants)
    if not wants and not outcome.does_gpu_work:
        raise _no_framework(base, draft, matrix.catalog, outcome.unanswered)
    if base:
        words = ["--base", base, *(["--default-indexes-only"] if default_indexes_only else [])]
        words += ["--no-torch-index"] if no_torch_index else []
        outcome.warnings = [each.replace("--base FILE", arguments(words, shell_of(facts))) for each in outcome.warnings]
    if not facts.driver_cuda:
        outcome.unverified.append(_NO_DRIVER)

    recipes = {path: _recipe(want, outcome, facts, matrix) for path, want in destination.scripts.items()}
    is_written = destination.write(outcome, recipes, draft.document.line_end)
    if defaults.format(output_format) == "json":
        _print_json(outcome, output, recipes)
    else:
        last_line = next_step(output, is_yaml, shell_of(facts), is_written, list(recipes))
        _print_text(outcome, changed_lines(original, base or "", outcome, output), output, last_line)
    return 1 if strict and outcome.warnings else 0


@dataclass(frozen=True)
class _Destination:
    output: str
    scripts: dict[str, Want]
    base: str | None
    force: bool

    @property
    def _is_in_place(self) -> bool:
        return bool(self.base and LOCAL_DISK.same_path(self.base, self.output))

    def refuse_files_in_the_way(self) -> None:
        """Before the solver's time is spent. The file to repair is not in the way until it proves to need a change."""
        if self.output != "-" and not self.force:
            for path in (*self.scripts, *([] if self._is_in_place else [self.output])):
                refuse_overwrite(path)

    def write(self, outcome: Outcome, recipes: dict[str, str], line_end: str) -> bool:
        if self.output == "-" and recipes:
            outcome.warnings.append(
                "This is only the build environment; with -o FILE, the recipe is written beside it."
            )
        if self.output == "-" or (self._is_in_place and not outcome.is_changed):
            return False
        for path, text in {self.output: outcome.text.replace("\n", line_end), **recipes}.items():
            write_atomically(path, text, replace=self.force)
        return True


def _script_paths(wants: list[Want], output: str) -> dict[str, Want]:
    compiled = ((want, want.profile) for want in wants if want.is_compiled and want.profile)
    return {os.path.join(os.path.dirname(output), script_name(profile)): want for want, profile in compiled}


def _recipe(want: Want, outcome: Outcome, facts: Snapshot, matrix: Matrix) -> str:
    assert want.profile is not None
    toolkit = toolkit_of_the_environment(outcome.cuda or "")
    return recipe_script(want.profile, want.requirement.series, toolkit, replace(facts, compilers=()), matrix)


def _reach(no_verify: bool, default_indexes_only: bool, no_own_index: bool) -> Reach:
    if no_verify:
        return Reach.NOTHING
    if default_indexes_only:
        return Reach.DEFAULTS
    return Reach.NOT_OWN_INDEXES if no_own_index else Reach.ALL


def _writes_yaml(kind: Kind | None, original: Document | None, output: str | None) -> bool:
    if kind:
        return kind == "conda"
    if original:
        return original.is_yaml
    return not (output or "").endswith(".txt")


def _from_environment(draft: Draft, facts: Snapshot, target: Target, catalog: Catalog) -> list[Want]:
    from envdoctor.envfile.current import current_environment  # it loads probes, which a named machine needs not

    wants = current_environment(facts, catalog, draft, on_disk=not (target.snapshot or target.example))
    if not wants:
        raise _no_framework(None, draft, catalog)
    draft.target = InstallTarget(facts.platform, draft.target.python or short(facts.python_version) or None)
    return wants


def _no_framework(base: str | None, draft: Draft, catalog: Catalog, unanswered: Sequence[str] = ()) -> InputError:
    for name in (entry.name for entry in draft.live() if "@" in entry.spec):
        if catalog.role_of(name) is Role.FRAMEWORK:
            return InputError(
                f"the file installs {name} from an address, which cannot be judged; name a release to take its place, as in `envdoctor env {name} --base FILE`"
            )
    how = "without a solver" if unanswered else "without building anything"
    solvers = f". Of the solvers: {'; '.join(unanswered)}" if unanswered else ""
    return InputError(
        f"{base or 'this environment'} holds no GPU framework that can be seen {how}; name what you want, as in `envdoctor env torch{' --base FILE' if base else ''}`{solvers}"
    )


def _print_json(outcome: Outcome, output: str, recipes: dict[str, str]) -> None:
    print_json(
        {
            "schema": 1,
            "file": None if output == "-" else output,
            "text": outcome.text,
            "recipes": [{"file": None if output == "-" else path, "text": text} for path, text in recipes.items()],
            "changed": outcome.is_changed,
            "reasons": outcome.reasons,
            "verified": outcome.verified,
            "predicted": outcome.predicted,
            "unverified": outcome.unverified,
            "warnings": outcome.warnings,
        }
    )


def _print_text(outcome: Outcome, changes: list[str], output: str, last_line: str) -> None:
    lines = changes + remark_lines(outcome)
    if output == "-":
        print_file(outcome.text)
        for line in lines:
            progress(line)
    else:
        for line in (*lines, *last_line.split("\n")):
            print(escape_controls(line))
