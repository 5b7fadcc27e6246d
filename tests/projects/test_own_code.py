"""A patch moves a framework, and the project's code stays as it is."""

import pytest

from tests.helpers import write
from tests.projects.helpers import NEW_CARD

OLD = {"requirements.txt": "torch==1.7.0\ntorchvision==0.8.1\n"}


def said(cli, files):
    write(".", files)
    return " ".join(cli("fix", ".", *NEW_CARD).out.split())


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import os\nfrom torch._six import string_classes\n", "torch._six"),
        ("import torch as th\nspectrum = th.rfft(x, 2).abs()\n", "torch.rfft"),
        (
            "from torchvision import transforms as T\nT.functional_tensor.pad(x)",
            "torchvision.transforms.functional_tensor",
        ),
    ],
)
def test_a_name_that_the_new_release_lacks_is_pointed_out(cli, code, name):
    assert f"has no {name}, which is used at lab/data.py:2." in said(cli, OLD | {"lab/data.py": code})


@pytest.mark.parametrize(
    "code",
    [
        "try:\n    from torch._six import inf\nexcept ImportError:\n    from math import inf\n",
        "import torch\nif torch.__version__ < '1.8':\n    torch.rfft(x)\n",
        "import torch\ntorch.fft.rfft(x)  # was torch.rfft\n",
        "from .torch._six import inf\n",
        "print 'torch._six'\n",
        "_six = " + "(" * 5000,
        "import torch\ntorch" + "._sixty" * 20000,
    ],
    ids=["tried", "asked", "other", "relative", "python2", "nested", "long"],
)
def test_other_code_gets_only_the_general_caution(cli, code):
    text = said(cli, OLD | {"data.py": code})
    assert "needs an edit" not in text and "has not been tried on torch 2.7.1; its files asked for 1.7.0" in text


def test_nothing_is_said_with_no_patch(cli):
    assert "code" not in said(cli, {"requirements.txt": "torch==2.8.0\n", "data.py": "import torch._six\n"})
