from ruamel.yaml import YAML

ADA, BLACKWELL = ({"gpu": gpu, "driver": "580"} for gpu in ("RTX 4090", "RTX 5090"))
CU118 = "--extra-index-url https://download.pytorch.org/whl/cu118"


def file_of(conda, pip=(), channels=("pytorch", "nvidia")):
    lines = ["name: lab", "channels:", *(f"  - {each}" for each in channels), "dependencies:"]
    lines += [f"  - {spec}" for spec in (*conda, *(["pip", "pip:"] if pip else []))]
    return "\n".join([*lines, *(f"      - {spec}" for spec in pip), ""])


def specs(result):
    *conda, last = YAML(typ="safe").load(result.out)["dependencies"]
    return [*conda, *last["pip"]] if isinstance(last, dict) else [*conda, last]
