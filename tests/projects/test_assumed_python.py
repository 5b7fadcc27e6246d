"""The Python that is assumed where the files name none."""

import pytest

from tests.projects.helpers import builds


@pytest.mark.parametrize(("pin", "torch"), [("numpy==1.19.5", "2.8.0"), ("scipy==1.4.1", "2.4.1")])
def test_an_old_pin_on_numpy_or_scipy_tells_the_python(check, pin, torch):
    assert builds(check({"requirements.txt": f"{pin}\ntorch\n"}))["torch"][0] == torch


def test_a_cap_on_a_companion_tells_the_python(check):
    notes = check({"requirements.txt": "torch>=1.8\ntorchaudio<2.1\n"}).json["notes"]
    assert any("2.0.1 is what an installer would take today for Python 3.11" in note for note in notes)


def test_one_python_runs_all_the_steps_of_a_script(check):
    notes = check({"install.sh": "pip install torch\npip install numpy==1.19.5\n"}).json["notes"]
    assert any("for Python 3.9" in note for note in notes)


def test_a_compatible_release_clause_tells_the_python(check):
    assert any("for Python 3.10" in note for note in check({"requirements.txt": "tensorflow~=2.8.0\n"}).json["notes"])
