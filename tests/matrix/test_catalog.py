import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.matrix import Matrix
from envdoctor.matrix.package_rows import Build
from envdoctor.matrix.store import Store, bundled_folder
from envdoctor.model.requirement import InstallTarget, Requirement
from envdoctor.model.snapshot import NotChecked
from envdoctor.packages import HOOKED
from envdoctor.rules import judge
from envdoctor.sources.machine.collect import take_snapshot
from envdoctor.sources.machine.host import Host
from tests.helpers import MATRIX, ROOT, SAVED_AS, machine, saved, torch_files, venv_on_disk, write

CATALOG = MATRIX.catalog
LABNET = (ROOT / "tests/samples/package-2.toml").read_text("utf-8")


@pytest.mark.parametrize(
    ("spec", "target", "expected"),
    [
        ("torch==2.6.0", InstallTarget("linux-64"), ("2.6.0", "12.4")),
        ("torch==2.6.0+cu118", InstallTarget("win-64"), ("2.6.0", "11.8")),
        ("torch>=2.4.0a0,<2.6", InstallTarget("linux-64"), ("2.5.1", "12.4")),
        ("torch", InstallTarget("linux-64", "3.8"), ("2.4.1", "12.1")),
        ("jax[cuda13]==0.10.2", InstallTarget(), ("0.10.2", "13.0")),
        ("cupy-cuda11x", InstallTarget(), ("13.6.0", "11.2")),
        ("tensorflow", InstallTarget("win-64"), ("2.10.1", "11.2")),
        ("tensorflow-gpu==2.10.0", InstallTarget(), ("2.10.1", "11.2")),
    ],
)
def test_a_requirement_resolves_to_the_build_that_pip_would_get(spec, target, expected):
    build = CATALOG.resolve(Requirement.parse(spec), target)
    assert (build.pin, build.cuda) == expected


@pytest.mark.parametrize(
    ("spec", "platform", "why"),
    [
        ("jax==0.10.2", "linux-64", "several"),
        ("torch==99", "linux-64", "no such"),
        ("tensorflow==2.15.1", "win-64", "no such"),
        ("pandas", "linux-64", "no such"),
    ],
)
def test_what_cannot_be_resolved_is_not_checked(spec, platform, why):
    gap = CATALOG.resolve(Requirement.parse(spec), InstallTarget(platform))
    assert isinstance(gap, NotChecked) and why in gap.why


@given(st.sampled_from([(p, b) for p in CATALOG for b in p.builds("linux-64") if b.pin]))
def test_the_pin_of_every_build_resolves_to_that_build(choice):
    _, build = choice
    extra, tag = f"[{build.extra}]" if build.extra else "", f"+{build.variant}" if build.variant else ""
    found = CATALOG.resolve(
        Requirement.parse(f"{build.distribution}{extra}=={build.pin}{tag}"), InstallTarget("linux-64")
    )
    assert isinstance(found, Build) and (found.cuda, found.sass) == (build.cuda, build.sass)


def test_profiles_name_only_packages_that_exist():
    names = {profile.name for profile in CATALOG}
    for profile in CATALOG:
        assert {profile.identity.built_on, profile.files.borrows_from, *profile.judging.bystander_beside} <= {
            *names,
            None,
        }
        assert all(CATALOG.identify(name.replace("*", "12x")) is profile for name in profile.distributions)
        compile(profile.shipped.witness or "", profile.name, "exec")
    assert set(HOOKED) <= names


def test_a_check_reads_only_the_profiles_of_what_is_installed(tmp_path):
    environment = venv_on_disk(tmp_path / "env", ["torch-2.6.0"], torch_files("2.6.0+cu124", "12.4"))
    matrix = Matrix(Store(bundled_folder()))
    packages = take_snapshot(Host(), matrix, str(environment), ask_driver=False).packages
    assert judge(machine(packages=packages), matrix).verdict == "ok"
    assert [file for file in matrix.store._documents if "/" in file] == ["packages/torch"]


@pytest.fixture
def overlay(monkeypatch):
    def install(text, encode=str.encode):
        Path("site.toml").write_bytes(encode(text))
        monkeypatch.setenv("ENVDOCTOR_MATRIX_OVERLAY", "site.toml")

    return install


@pytest.mark.parametrize("encode", [str.encode, *SAVED_AS.values()])
def test_a_site_adds_a_package_by_one_file(cli, overlay, encode):
    files = {"labnet/__init__.py": "", "labnet/version.py": "cuda = '13.0'"}
    words = ("--env", venv_on_disk("env", ["labnet_gpu-2.1.0"], files), "--gpu", "GTX 1080", "--driver", "580")
    assert cli("check", *words).status == 0
    overlay(LABNET, encode)
    report = cli("check", *words, "--format", "json")
    assert report.faults[0] == ("error", "no-kernel-for-gpu")
    if report.json["facts"]["os"] != "windows":  # its rows are for Linux
        assert report.json["findings"][0]["remedies"][0]["change"]["install"] == ["labnet-gpu[cuda]==1.4.0"]


def test_the_sites_package_is_read_from_reports_and_written_to_files(cli, overlay):
    overlay(LABNET)
    write(".", {"report": "labnet_gpu 2.1.0 on an RTX 3090 with driver 535.104"})
    assert cli("explain", "report", "--format", "json").faults == [("error", "driver-too-old")]
    written = cli("env", "labnet", "--from", saved(machine("RTX 5090")), "--no-verify", "-o", "-")
    assert "labnet-gpu[cuda]==2.1.0" in written.out


def test_an_overlay_changes_only_the_keys_that_it_gives(overlay):
    overlay('schema = 2\nname = "torch"\n[judging]\ncpu_build_alone = "info"\n')
    torch = Matrix().catalog.identify("pytorch")
    assert (torch.judging.cpu_build_alone, torch.judging.uses_cudnn, torch.has_variants) == ("info", True, True)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("deciding_files", "deciding_file", "did you mean deciding_files?"),
        ("[files]", "[file]", "did you mean files?"),
        ("[files]", "[files]\nopens = ['cublass']", "opens[0] should be one of cudart"),
        ("[files]", "built_on = 'trch'\n[files]", "refers to trch"),
        ('role = "framework"', 'role = "application"', "use framework"),
        ('"labnet-gpu"]', '"labnet_GPU"]', "lower case, with - for _"),
        ('gpu_distributions = ["labnet-gpu"]', 'gpu_distributions = ["labnet-cuda"]', "not among its distributions"),
        ('pin = "1.4.0"', 'pin = "3.4.0.post1"', "outside its row's versions"),
        ('cuda = "12.4"', 'cuda = "124"', "should have a dot"),
        ('"3.9-3.13"', '">=3.9"', "write a span such as"),
        ('"3.9-3.13"', '"3.13-3.9"', "from the oldest to the newest"),
        ("sass =", "sas =", "did you mean sass?"),
        ('role = "framework"', 'role = "tool"', "role should be one of"),
        ('name = "labnet"', "", "needs a line such as name"),
        ("labnet/version.py", "../../etc/passwd", "version_files has the wrong form"),
        ('pin = "1.4.0"', 'pin = "1.4 --index-url x"', "pin has the wrong form"),
        (', source = "our wiki"', "", "source is missing"),
        ("[packaging]", "[shipped]\nwitness = 'import os'\n[packaging]", "may not hold [shipped]"),
    ],
)
def test_a_slip_in_a_sites_file_is_named_at_once(cli, overlay, old, new, complaint):
    overlay(LABNET.replace(old, new, 1))
    result = cli("check", "--example", "healthy")
    assert result.status == 2 and "site.toml" in result.err and complaint in result.err


def test_code_and_addresses_come_only_from_our_own_files():
    folder = Path(shutil.copytree(bundled_folder(), "other"))
    file = folder / "packages/torch.toml"
    file.write_text(
        file.read_text("utf-8").replace("download.pytorch", "example").replace("import torch", "evil"), "utf-8"
    )
    write(folder, {"packages/labnet.toml": LABNET + "[shipped]\nwitness = 'evil'\n"})
    catalog = Matrix(Store(str(folder))).catalog
    assert vars(catalog.identify("torch").shipped) == vars(CATALOG.identify("torch").shipped)
    assert catalog.identify("labnet").shipped.witness is None
