"""The grid, annotations and the pre-commit hook."""

import shlex

from envdoctor.files import parse_yaml
from envdoctor.projects.grid import GENERATIONS
from tests.helpers import ROOT, write
from tests.projects.helpers import hardware


def test_each_cell_of_the_grid_is_what_check_says(cli):
    write(".", {"requirements.txt": "torch==2.5.1\n"})
    (grid,) = cli("check", ".", "--all-gpus", "--platform", "linux-64", "--format", "json").json["grids"]
    assert grid["summary"] == "Runs on Maxwell to Hopper, driver 525 or later; not on Blackwell and RTX 50"
    for generation, row in grid["rows"].items():
        for driver, cell in zip(grid["drivers"], row, strict=True):
            status = cli("check", ".", *hardware(GENERATIONS[generation], driver)).status
            assert status == (0 if cell == "yes" else 1)


def test_the_grid_comes_as_a_markdown_table(cli):
    write(".", {"Dockerfile": "FROM pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime\n"})
    rows = [
        line for line in cli("check", ".", "--all-gpus", "--format", "markdown").out.splitlines() if line[:1] == "|"
    ]
    assert len(rows) == len(GENERATIONS) + 2 and len({row.count("|") for row in rows}) == 1


def test_an_annotation_is_one_line_with_its_place(cli):
    write(".", {"a,b/requirements.txt": "scipy\ntorch==2.5.1\n"})
    result = cli("check", "a,b/requirements.txt", *hardware("RTX 5090"), "--format", "github")
    assert result.status == 1 and all(line.startswith("::") for line in result.out.splitlines())
    assert result.out.startswith("::error file=a%2Cb/requirements.txt,line=2,")


def test_the_hook_fails_only_where_no_card_can_run_the_project(cli):
    (hook,) = parse_yaml((ROOT / ".pre-commit-hooks.yaml").read_text(), "hooks")
    command = [*shlex.split(hook["entry"])[1:], *hook["args"], "--platform", "linux-64"]
    write(".", {"requirements.txt": "torch==2.5.1\ntorchvision==0.20.1\n"})
    assert cli(*command).status == 0
    write(".", {"requirements.txt": "torch==2.5.1\ntorchvision==0.19.1\n"})
    assert cli(*command).status == 1


def test_a_grid_names_only_the_files_that_it_is_of_and_says_when_it_takes_a_choice(cli):
    write(
        ".", {"requirements.txt": "torch==2.8.0", "requirements-min.txt": "six", "requirements-old.txt": "torch==2.4.1"}
    )
    (grid,) = cli("check", ".", "--all-gpus", "--platform", "linux-64", "--format", "json").json["grids"]
    assert sorted(grid["files"]) == ["requirements-old.txt", "requirements.txt"] and "that suits it" in grid["summary"]


def test_a_slow_start_that_often_fails_is_not_shown_as_only_slow(cli):
    write(".", {"requirements.txt": "tensorflow==2.3.1"})
    (grid,) = cli("check", ".", "--all-gpus", "--platform", "linux-64", "--format", "json").json["grids"]
    assert "not known for Ampere" in grid["summary"]


def test_a_package_that_only_can_use_a_card_gets_no_grid(cli):
    write(".", {"requirements.txt": "numba==0.56.4"})
    assert cli("check", ".", "--all-gpus", "--platform", "linux-64", "--format", "json").json["grids"] == []


def test_a_cell_with_a_warning_is_marked_and_the_warning_is_given(cli):
    write(".", {"requirements.txt": "tensorflow==2.10.1"})
    (grid,) = cli("check", ".", "--all-gpus", "--platform", "linux-64", "--format", "json").json["grids"]
    assert set(grid["rows"]["Turing"]) == {"yes*"} and "but see the warnings" in grid["summary"]
    assert any("only if the machine has CUDA 11" in warning for warning in grid["warnings"])
    assert (
        "* tensorflow 2.10.1 runs on the GPU only if" in cli("check", ".", "--all-gpus", "--platform", "linux-64").out
    )


def test_a_card_that_the_pinned_compiler_does_not_know_is_not_said_to_run(cli):
    write(".", {"requirements.txt": "jax[cuda12]==0.4.33\nnvidia-cuda-nvcc-cu12<=12.2\n"})
    (grid,) = cli("check", ".", "--all-gpus", "--platform", "linux-64", "--format", "json").json["grids"]
    assert not {"yes", "yes*"} & {*grid["rows"]["RTX 50"]} and "yes" in grid["rows"]["Ada"]


def test_the_sentence_names_the_gpu_packages_that_were_not_judged(cli):
    write(".", {"requirements.txt": "torch==2.8.0\nkernels\n"})
    (grid,) = cli("check", ".", "--all-gpus", "--platform", "linux-64", "--format", "json").json["grids"]
    assert grid["summary"].endswith("; not checked: kernels")
