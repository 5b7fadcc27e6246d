"""A project's files are untrusted text."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.files import InputError, decode
from envdoctor.projects.checking import check_project
from envdoctor.projects.judging import Examiner
from tests.helpers import MATRIX, linux_only, machine, write
from tests.projects.helpers import CASES, EXPECTED, errors, hardware

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
FANNING = {f"r{n}.txt": f"-r r{n + 1}.txt\n" * 9 for n in range(15)} | {"r15.txt": "torch\n"}
CALLS = "f0() { pip install a; }\n" + "".join(f"f{n}() {{ {f'f{n - 1}; ' * 30}}}\n" for n in range(1, 8)) + "f7"
FRAGMENTS = [
    *"\n\n\"'\\$(){}[]<>|&;#=:,-%!*@`\t é", "${", "$(", "<<EOF", " --", "\n  - ", "null", "[]", "{}", "true", "1e9", "FROM ",
    "\nRUN ", "torch", "==", "99999999999999999999", "\nif ", "\ncase ", "&a ", "*a",
]  # fmt: skip


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.txt": "-r b.txt", "b.txt": "-r a.txt"}, "a.txt"),
        ({f"r{n}.txt": f"-r r{n + 1}.txt" for n in range(30)}, "limit"),
        ({"environment.yml": ALIASES + "dependencies: [*a39]"}, "limit"),
        ({"compose.yaml": ALIASES + "services: {a: {image: *a39}}"}, "limit"),
        ({"compose.yaml": "services: {a: {extends: b}, b: {extends: a}}"}, "compose.yaml"),
        ({"compose.yaml": "[" * 5000}, "compose.yaml"),
        ({"pyproject.toml": "a = " + "[" * 5000}, "pyproject.toml"),
        ({"install.sh": "$(" * 5000}, "limit"),
        ({"install.sh": "if a; then " * 5000}, "limit"),
        ({"install.sh": CALLS}, "limit"),
        ({"Dockerfile": "FROM ubuntu\n" * 300}, "limit"),
        ({"Dockerfile": "RUN pip install torch"}, "no FROM"),
        ({"requirements.txt": "torch\n" * 400_000}, "limit"),
        ({"uv.lock": "<<<<<<< HEAD\nversion = 1"}, "uv.lock"),
    ],
    ids=lambda value: "" if isinstance(value, str) else next(iter(value)),
)
def test_it_is_refused_with_its_cause(check, files, words):
    result = check(files)
    assert result.status == 2 and words in result.err and len(result.err) < 500


def test_a_file_that_is_included_many_times_is_read_or_refused(check):
    assert check(FANNING).status in (0, 2)


def test_a_value_that_doubles_itself_becomes_unknown(check):
    assert check({"install.sh": "A=1\n" + "A=$A$A\n" * 200 + "pip install torch==$A"}).status == 3


@linux_only
def test_an_included_pipe_is_not_waited_for(check):
    os.mkfifo("pipe.txt")
    assert check({"requirements.txt": "-r pipe.txt"}).status == 3


def test_a_lock_file_of_twenty_megabytes_is_read(cli):
    wheel = f'    {{ url = "https://example.invalid/{"a" * 60}/p-1-py3-none-any.whl", hash = "sha256:{"0" * 64}" }},\n'
    filler = "".join(f'\n[[package]]\nname = "p{n}"\nversion = "1"\nwheels = [\n{wheel * 100}]\n' for n in range(1100))
    write(".", {"uv.lock": (CASES / "playlist-recommender/uv.lock").read_text() + filler})
    assert os.path.getsize("uv.lock") > 20e6
    write(".", {"Dockerfile": "FROM python:3.12\nCOPY . .\nRUN pip install uv && uv sync\n"})
    for file in ("uv.lock", "Dockerfile"):
        assert errors(cli("check", file, *hardware("V100"), "--format", "json")) == ["no-kernel-for-gpu"]


@pytest.mark.parametrize("name", EXPECTED)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(FRAGMENTS)), min_size=1, max_size=3))
def test_a_damaged_file_is_judged_or_refused(name, damage):
    expected = EXPECTED[name]
    text = decode((CASES / name / expected["file"]).read_bytes())
    for share, cut, fragment in damage:
        start = int(share * len(text))
        text = text[:start] + fragment + text[start + cut :]
    write(".", {expected["file"]: text})
    examiner = Examiner(
        machine(expected["gpu"], expected["driver"], platform=expected["platform"], origin="assumed"), MATRIX
    )
    try:
        report = check_project([expected["file"]], examiner)
    except InputError as error:
        assert expected["file"] in str(error)
    else:
        lines = [finding.location.line for finding in report.findings if finding.location]
        assert all(0 < line <= text.count("\n") + 1 for line in lines)
