from pathlib import Path

import pytest

from tests.envfile.helpers import file_of
from tests.helpers import machine, saved


@pytest.fixture
def env(cli):
    def run(*words, gpu="GTX 1080", driver="535", platform="linux-64", solve=False, packages=()):
        target = saved(machine(gpu, driver, packages, platform))
        return cli(
            "env", *words, "--from", target, "-o", "-", "--default-indexes-only", *([] if solve else ["--no-verify"])
        )

    return run


@pytest.fixture
def repair(env):
    def run(text, *words, **target):
        name = "base.yml" if "dependencies" in text else "base.txt"
        Path(name).write_text(text)
        return env("--base", name, *words, **target)

    return run


@pytest.fixture
def solved(env, mirror):
    def run(conda, pip=(), **target):
        Path("base.yml").write_text(file_of(conda, pip, ["conda-forge"]))
        return env("--base", "base.yml", solve=True, **target)

    return run
