import shutil
from pathlib import Path

from envdoctor.files import parse_toml
from tests.helpers import write

INDEX = "https://download.pytorch.org/whl/"
CASES = Path(__file__).parent / "cases"
EXPECTED = {
    folder.name: parse_toml((folder / "expect.toml").read_text(encoding="utf-8"), folder.name)
    for folder in sorted(CASES.iterdir())
}


def hardware(gpu="RTX 4090", driver="580.95.05", platform="linux-64"):
    return "--gpu", gpu, "--driver", driver, "--platform", platform


NEW_CARD, WINDOWS = hardware("RTX 5090"), hardware("RTX 3060", "566.36", "win-64")


def copy_case(name):
    """Into the current folder. Returns the arguments that name its file and its machine."""
    shutil.copytree(CASES / name, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("expect.toml"))
    expected = EXPECTED[name]
    return expected["file"], *hardware(expected["gpu"], expected["driver"], expected["platform"])


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.parts[0] != "state"}


def errors(result):
    return [cause for severity, cause in result.faults if severity == "error"]


def builds(result):
    return {each["name"]: (each["version"], each["cuda"]) for each in result.json["facts"]["packages"]}


def patched(cli, files, *machine):
    write(".", files)
    cli("fix", ".", *(machine or NEW_CARD), "--apply", "--yes")
    return Path(next(iter(files))).read_text()
