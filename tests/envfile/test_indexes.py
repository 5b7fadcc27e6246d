"""A file that names PyTorch's own index."""

import pytest

from tests.envfile.helpers import ADA, BLACKWELL, file_of, specs

CU121, CU128 = (f"https://download.pytorch.org/whl/{variant}" for variant in ("cu121", "cu128"))


@pytest.mark.parametrize(("line", "pinned"), [("torch==2.4.1", "torch==2.4.1"), ("torch", "torch==2.5.1+cu121")])
def test_as_the_only_index_it_becomes_an_extra_one(repair, line, pinned):
    result = repair(file_of(["python=3.11"], [f"--index-url {CU121}", line, "gymnasium"]), **ADA)
    assert specs(result)[-3:] == [f"--extra-index-url {CU121}", pinned, "gymnasium"]
    assert "does not have gymnasium" in result.err


def test_it_may_be_the_only_index_for_what_it_has_or_conda_brings(repair):
    text = file_of(["python=3.11", "seaborn"], [f"-i {CU121}", "torch==2.4.1", "numpy", "seaborn"])
    assert repair(text, **ADA).out == text


def test_a_tagged_pin_stays_where_only_its_companion_is_at_fault(repair):
    lines = [f"--extra-index-url {CU128}", "torch==2.9.1+cu128"]
    result = repair(file_of(["python=3.11"], [*lines, "torchaudio"]), **BLACKWELL)
    assert specs(result)[-3:] == [*lines, "torchaudio==2.9.1"]
