"""Holds our Dockerfile and Compose readers against Docker's own parser and `docker-compose config`.

python scripts/compare_readers.py LAB/containers FOLDER
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from envdoctor.matrix import Matrix
from envdoctor.sources.project.compose import access_of
from envdoctor.sources.project.compose_services import Project
from envdoctor.sources.project.docker_syntax import instructions
from envdoctor.sources.project.kinds import Kind, kind_by_name
from envdoctor.sources.project.tree import Context, Tree, table
from envdoctor.sources.project.words import UNKNOWN, Word

_PARSE = """
import dockerfile, json, sys
print(json.dumps([
    [c.cmd.upper(), c.start_line, list(c.flags), c.json, list(c.value), [h.content for h in c.heredocs]]
    for c in dockerfile.parse_file(sys.argv[1])
]))
"""


def dockers_instructions(lab, path):
    variables = {**os.environ, "PYTHONPATH": str(Path(lab) / "parser")}
    for name, line, flags, is_json, values, documents in json.loads(
        subprocess.check_output([sys.executable, "-c", _PARSE, path], env=variables)
    ):
        words = values if is_json else " ".join(values).split()
        yield name, line, flags, words if name in ("RUN", "FROM", "COPY", "ARG", "WORKDIR") else None, documents


def our_instructions(path):
    for each in instructions(Tree(".").text(str(path)), str(path)):
        words = each.arguments.text.split() if each.listed is None else [word.text for word in each.listed]
        words = words if each.name in ("RUN", "FROM", "COPY", "ARG", "WORKDIR") else None
        yield each.name, each.place.line, each.flags, words, [document.text for document in each.documents]


def _blank(word):
    """Compose puts nothing for a variable with no value, where we keep it as unknown."""
    return word.text.replace(UNKNOWN, "") if isinstance(word, Word) else word


def _given(values):
    return {name: value for name, value in values.items() if value}


def our_services(path):
    project = Project(Context(Tree(str(Path(path).parent)), Matrix(), "linux-64"), str(path))
    services = {}
    for name, service in project.services().items():
        build, access = table(service, "build"), access_of(service, {})

        def settled(values):
            return _given({key: _blank(value or project.settings.get(key)) for key, value in values.items()})

        services[name] = {
            "image": _blank(service.get("image")) or None,
            "context": os.path.abspath(_blank(build.get("context")) or Path(path).parent) if build else None,
            "dockerfile": (_blank(build.get("dockerfile")) or "Dockerfile") if build else None,
            "target": _blank(build.get("target")) or None,
            "args": settled(table(build, "args")),
            "environment": settled(table(service, "environment")),
            "has_gpu": access.route != "none",
            "cards": [_blank(card) for card in access.cards],
        }
    return services


def composes_services(lab, path):
    """None for a file that Compose itself refuses."""
    program = next(each for each in Path(lab).rglob("docker-compose") if each.is_file())
    is_usual = Path(path).stem in ("compose", "docker-compose")  # it then finds the override file too
    named = [] if is_usual else ["-f", str(path)]
    command = [program, *named, "--profile", "*", "config", "--format", "json", "--no-env-resolution"]
    done = subprocess.run(command, capture_output=True, cwd=Path(path).parent, env={"HOME": os.devnull})
    if done.returncode:
        return None
    services = {}
    for name, service in json.loads(done.stdout)["services"].items():
        build = service.get("build", {})
        requests = [*service.get("gpus", ()), *table(service, "deploy", "resources", "reservations").get("devices", ())]
        first = next(iter(requests), {})
        by_number = first.get("device_ids") or map(str, range(first.get("count", 0)))
        services[name] = {
            **{key: build.get(key) for key in ("context", "dockerfile", "target")},
            "image": service.get("image"),
            "args": _given(build.get("args", {})),
            "environment": _given({k: v and v.replace("$$", "$") for k, v in service.get("environment", {}).items()}),
            "has_gpu": bool(requests) or service.get("runtime") == "nvidia" or "nvidia" in str(service.get("devices")),
            "cards": [] if first.get("driver") == "cdi" else list(by_number),
        }
    return services


def main():
    lab, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    counts = {"agree": 0, "differ": 0, "refused by Docker": 0}
    for path in sorted(each for each in folder.rglob("*") if each.is_file()):
        if kind_by_name(str(path)) is Kind.DOCKERFILE:
            theirs, ours = list(dockers_instructions(lab, path)), list(our_instructions(path))
        elif kind_by_name(str(path)) is Kind.COMPOSE:
            theirs = composes_services(lab, path)
            ours = theirs and sorted(our_services(path).items())
            theirs = theirs and sorted(theirs.items())
        else:
            continue
        outcome = "refused by Docker" if theirs is None else "agree" if theirs == ours else "differ"
        counts[outcome] += 1
        if outcome != "agree":
            pairs = (pair for pair in zip(theirs or (), ours or (), strict=False) if pair[0] != pair[1])
            print(path, outcome, *next(pairs, ()), sep="\n  ")
    print(counts)
    return bool(counts["differ"])


if __name__ == "__main__":
    sys.exit(main())
