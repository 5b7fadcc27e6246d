import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from envdoctor.files import InputError
from envdoctor.model.requirement import InstallTarget, Requirement, name_of, satisfies


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("torch>=2.4.0a0,<2.6", Requirement("torch", ">=2.4.0a0,<2.6")),
        ("torch (==2.6.0)", Requirement("torch", "==2.6.0")),
        ("Flash_Attn == 2.7.4.post1 --hash=sha256:00", Requirement("flash-attn", "==2.7.4.post1")),
        ("onnxruntime-gpu[cuda,cudnn]~=1.23", Requirement("onnxruntime-gpu", "~=1.23", ("cuda", "cudnn"))),
        ("jax; os_name=='nt'", Requirement("jax", marker='os_name == "nt"')),
        ("pytorch=2.5", Requirement("pytorch", "==2.5.*")),
        ("conda-forge::pytorch=2.5.1=cuda126*", Requirement("pytorch", "==2.5.1.*", build="cuda126*")),
        ("pytorch 2.5.* *cuda*", Requirement("pytorch", "==2.5.*", build="*cuda*")),
        ("pytorch=*=cuda12*", Requirement("pytorch", build="cuda12*")),
        ("pytorch >=2.1, <2.6 cuda*", Requirement("pytorch", ">=2.1,<2.6", build="cuda*")),
        ("pytorch[version='>=2.1,<3', build=cuda*]", Requirement("pytorch", ">=2.1,<3", build="cuda*")),
        ("tensorflow=2.10*", Requirement("tensorflow", "==2.10.*")),
        ("_libgcc_mutex=0.1=main", Requirement("-libgcc-mutex", "==0.1.*", build="main")),
    ],
)
def test_pips_and_condas_spellings(text, expected):
    assert Requirement.parse(text) == expected


@pytest.mark.parametrize("text", ["", "torch>=", "-r other.txt", "torch==two", "a\nb", "a;" + "(" * 999, "a" * 3000])
def test_what_is_no_requirement_is_refused(text):
    with pytest.raises(InputError):
        Requirement.parse(text)


@given(st.text("torch 2.6=<>!~*,|;[]()'+-:@\"a", max_size=30))
def test_any_text_is_read_or_refused(text):
    if requirement := Requirement.parse_or_none(text):
        assert requirement.name == name_of(text) or "::" in text
        assert requirement.accepts("2.6.0") in (True, False)


@pytest.mark.parametrize(
    ("version", "specifier", "met"),
    [
        ("0.0.28.post1", ">=0.0.28.post3", False),
        ("0.0.28.post3", ">=0.0.28.post3", True),
        ("2.6.0+cu124", "==2.6.0+cu124", True),
        ("2.6.0+cu118", "==2.6.0+cu124", False),
        ("2.6.0+cu118", "==2.6.0", True),
        ("2.7.0.dev20250101+cu128", ">=2.7", True),
        ("2.7.0a0+git1", "<2.7", False),
        (None, ">=1", False),
    ],
)
def test_a_nightly_counts_as_its_release_unless_the_bound_is_finer(version, specifier, met):
    assert satisfies(version, specifier) is met


RELEASES = st.sampled_from(["2.6", "2.6.0", "2.6.1", "2.10"])
SUFFIXES = st.sampled_from(["a0", "rc1", ".post1", ".post3", ".dev2"])


@given(RELEASES, SUFFIXES | st.just("+cu124"), st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), RELEASES, SUFFIXES)
def test_finer_bounds_mean_what_they_mean_to_pip(release, suffix, sign, bound, finer):
    version, specifier = release + suffix, sign + bound + finer
    assert satisfies(version, specifier) == SpecifierSet(specifier).contains(version, prereleases=True)


@pytest.mark.parametrize(
    ("marker", "target", "applies"),
    [
        ("sys_platform == 'win32'", InstallTarget("linux-64"), False),
        ("sys_platform == 'win32'", InstallTarget("win-64"), True),
        ("platform_system == 'Darwin'", InstallTarget(), False),
        ("sys_platform != 'darwin'", InstallTarget("linux-64"), True),
        ("platform_machine == 'aarch64'", InstallTarget("linux-aarch64"), True),
        ("python_version < '3.9'", InstallTarget("linux-64", "3.11.7"), False),
        ("python_version < '3.9'", InstallTarget("linux-64"), True),
        ("extra == 'test'", InstallTarget("linux-64", "3.11"), False),
    ],
)
def test_markers_are_judged_for_the_target_and_not_for_this_machine(marker, target, applies):
    assert Requirement.parse(f"torch==2.6.0; {marker}").applies_to(target) is applies


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (">=6.31.1,<8", ">=4.25,!=6.31.*,!=6.32.*,!=6.33.*", True),
        (">2.1,<2.1.1", ">=2", True),
        ("<2", ">=2", False),
        ("<=2", ">=2", True),
        ("==1.26.*", ">=2", False),
        ("==2.6.0+cu124", "==2.6.*", True),
        ("", "", True),
    ],
)
def test_two_ranges_overlap_if_any_version_meets_both(one, other, expected):
    one, other = Requirement("a", one), Requirement("a", other)
    assert one.overlaps(other) is other.overlaps(one) is expected


_SMALL_VERSIONS = [f"{major}.{minor}" for major in range(3) for minor in range(3)]
_RANGES = st.lists(
    st.builds(
        str.format,
        st.sampled_from(["<{}", "<={}", ">{}", ">={}", "!={}", "!={}.*", "=={}.*", "~={}"]),
        st.sampled_from(_SMALL_VERSIONS),
    ),
    max_size=3,
).map(",".join)


@given(_RANGES, _RANGES)
def test_overlap_agrees_with_a_search_by_packaging(one, other):
    versions = [f"{major}.{minor}.{patch}" for major in range(4) for minor in range(4) for patch in range(2)]
    is_met = any(SpecifierSet(f"{one},{other}").filter(versions))
    assert Requirement("a", one).overlaps(Requirement("a", other)) is is_met
