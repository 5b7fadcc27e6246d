"""A small channel and index of our own making, for the real solvers."""

import io
import json
import tarfile
import zipfile

from tests.helpers import write

CUPYS_PARTS = ("cuda-runtime", "cuda-nvrtc", "cublas", "cufft", "curand", "cusolver", "cusparse", "nvjitlink")
TORCH_NEEDS = ["nvidia-cudnn-cu12==9.10.2.21"]


def archive_of(stem, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{stem}/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


class Mirror:
    def __init__(self, root):
        self.root, self.records = root, {}
        write(root, {"conda-forge/noarch/repodata.json": "{}", "simple/.keep": ""})
        for release in ("python 3.8.20", "python 3.9.20", "python 3.12.8", "pip 25.0", "cuda-version 12.9"):
            self.conda(f"{release} h0")
        self.wheel("nvidia-cudnn-cu12 9.10.2.21")

    def conda(self, release, *depends):
        name, version, build = release.split()
        record = {"name": name, "version": version, "build": build, "build_number": 0, "depends": list(depends)}
        self.records[f"{name}-{version}-{build}.tar.bz2"] = {**record, "subdir": "linux-64"}
        write(self.root, {"conda-forge/linux-64/repodata.json": json.dumps({"packages": self.records})})

    def _list(self, name, file):
        folder = self.root / "simple" / name
        folder.mkdir(exist_ok=True)
        with (folder / "index.html").open("a") as page:
            page.write(f'<a href="{file}">{file}</a>')
        return folder / file

    def wheel(self, release, *requires, tag="py3-none-any", files=None):
        name, version = release.split()
        stem = f"{name.replace('-', '_')}-{version}"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        with zipfile.ZipFile(self._list(name, f"{stem}-{tag}.whl"), "w") as wheel:
            wheel.writestr(
                f"{stem}.dist-info/METADATA", "\n".join([*lines, *(f"Requires-Dist: {r}" for r in requires)])
            )
            for path, text in (files or {}).items():
                wheel.writestr(path, text)

    def source(self, release, requires="", imports="", manifest=None):
        """Building it leaves a file, so that a test can tell."""
        stem = release.replace(" ", "-")
        script = f"{imports}\nopen({str(self.root / 'built')!r}, 'w')"
        files = {"own.egg-info/requires.txt": requires, "setup.py": script}
        files |= {} if manifest is None else {"pyproject.toml": manifest}
        self._list(release.split()[0], f"{stem}.tar.gz").write_bytes(archive_of(stem, files))
