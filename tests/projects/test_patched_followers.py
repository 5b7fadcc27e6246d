"""What a patch moves along with a framework."""

from pathlib import Path

import pytest

from tests.helpers import write
from tests.projects.helpers import INDEX, NEW_CARD, hardware, patched


def test_what_a_framework_pins_moves_with_it_though_the_line_is_for_another_system(cli):
    text = """[project]
name = "x"
version = "1"
dependencies = [
    "torch==2.6.0",
    "triton==3.2.0; sys_platform == 'linux'",
]
[tool.uv]
"""
    windows = ("--gpu", "RTX 5090", "--driver", "580", "--platform", "win-64")
    after = patched(cli, {"pyproject.toml": text}, *windows)
    assert '"torch==2.7.1"' in after and "triton==3.3.1; sys_platform == 'linux'" in after


def test_what_a_framework_pins_moves_with_it_in_a_later_step(cli):
    after = patched(cli, {"install.sh": "pip install torch==2.3.0\npip install triton==3.1.0\n"}, *NEW_CARD)
    assert after.splitlines()[1] == "pip install triton==3.3.1"


def test_a_framework_that_borrows_its_libraries_follows_their_lender_to_another_cuda(cli):
    text = "--extra-index-url https://download.pytorch.org/whl/cu118\ntorch==2.3.0\nonnxruntime-gpu==1.18.0\n"
    assert patched(cli, {"requirements.txt": text}, *NEW_CARD).splitlines()[1:] == [
        "torch==2.7.1+cu128",
        "onnxruntime-gpu==1.19.2",
    ]


def test_a_release_is_passed_over_whose_follower_has_a_known_bug_on_the_card(cli):
    after = patched(cli, {"requirements.txt": "torch==2.2.2\nxformers==0.0.25.post1\n"}, *NEW_CARD)
    assert after.split() == ["torch==2.9.1", "xformers==0.0.33.post2"]


def test_a_companion_that_would_not_follow_by_itself_is_pinned(cli):
    after = patched(cli, {"requirements.txt": "torch==2.2.2\ntorchaudio\ntorchvision\n"}, *NEW_CARD)
    assert after.splitlines()[1:] == ["torch==2.7.1+cu128", "torchaudio==2.7.1+cu128", "torchvision"]


def test_a_part_moves_with_its_framework(cli):
    text = "FROM nvidia/cuda:12.2.2-cudnn8-runtime-ubuntu22.04\nRUN pip install jax==0.4.26 jaxlib==0.4.26+cuda12.cudnn89 -f https://example.invalid/j\n"
    assert "jax[cuda12]==0.6.2 jaxlib==0.6.2 -f" in patched(cli, {"Dockerfile": text}, *NEW_CARD)


def test_a_file_that_adds_to_the_main_one_moves_with_it(cli):
    files = {"requirements-train.txt": "xformers==0.0.28\n", "requirements.txt": "torch==2.4.1\n"}
    assert patched(cli, files, *NEW_CARD) == "xformers==0.0.33.post2\n"
    assert Path("requirements.txt").read_text() == "torch==2.9.1\n"


def test_a_cap_stays_below_the_release_whose_companion_would_come_for_another_cuda(cli):
    after = patched(cli, {"requirements.txt": "torch\nfacexlib\n"}, *hardware("GTX 1080"))
    assert after.splitlines()[:2] == ["--extra-index-url https://download.pytorch.org/whl/cu126", "torch<=2.13.0"]


def test_a_capped_follower_moves_on_where_pip_would_take_it_back_by_years(cli):
    after = patched(cli, {"requirements.txt": "vllm<=0.6.3\n"}, *NEW_CARD)
    assert {"torch==2.7.1+cu128", "vllm==0.10.1.1"} < set(after.split())


def test_a_pin_in_another_step_that_the_new_release_rules_out_moves(cli):
    after = patched(cli, {"install.sh": "pip install torch==2.6.0\npip install sympy==1.13.1\n"}, *NEW_CARD)
    assert after.splitlines()[1] == 'pip install "sympy>=1.13.3,<2"'


def test_advice_with_no_patch_names_what_must_follow(check):
    text = "torch==2.2.1 --hash=sha256:0\ntorch-scatter==2.1.2 --hash=sha256:0\n"
    finding = check({"requirements.txt": text}, gpu="RTX 5090").json["findings"][0]
    assert "with the builds of torch-scatter made for it" in finding["remedies"][0]["summary"]


def test_an_images_companions_move_with_the_framework_that_a_patch_replaces(cli):
    image = "FROM pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime\nCOPY . .\nRUN pip install -r requirements.txt\n"
    files = {"requirements.txt": "torch==2.6.0\ntransformers==4.49.0\n", "Dockerfile": image}
    assert "torchvision==0.22.1+cu128" in patched(cli, files, *NEW_CARD)


def test_every_step_that_pins_the_framework_moves(cli):
    steps = f"pip install torch==2.4.0 torchvision==0.19.0 -i {INDEX}cu124\npip install xformers==0.0.28.post1\n"
    first = patched(cli, {"install.sh": steps}, *NEW_CARD).splitlines()[0]
    assert first == f"pip install torch==2.9.1 torchvision==0.24.1 -i {INDEX}cu128"


def test_a_follower_moves_whose_own_release_the_matrix_lacks(cli):
    steps = f"pip install torch==2.1.0 -i {INDEX}cu118\npip install xformers==0.0.22.post4 -i {INDEX}cu118\n"
    assert f"xformers==0.0.33.post2 -i {INDEX}cu128" in patched(cli, {"install.sh": steps}, *NEW_CARD)


def test_what_a_follower_asks_for_moves_with_it(cli):
    assert "transformers==4.55.*" in patched(cli, {"requirements.txt": "vllm<=0.6.3\ntransformers<4.48\n"})


def test_the_image_follows_for_an_extension_that_is_always_compiled(cli):
    start = "FROM nvidia/cuda:11.8.0-devel-ubuntu22.04\nRUN pip install torch==2.0.1 -i {INDEX}cu118\n"
    steps = start.format(INDEX=INDEX) + "RUN pip install git+https://github.com/NVlabs/tiny-cuda-nn.git\n"
    assert "FROM nvidia/cuda:12.8" in patched(cli, {"Dockerfile": steps})


def test_an_earlier_steps_companions_follow_with_its_framework(cli):
    first = f"pip install torch==2.7.1 torchvision torchaudio==2.7.1 -i {INDEX}cu128\n"
    files = {"install.sh": first + "pip install torch==2.11.0 torchaudio==2.11.0\n"}
    assert "2.7.1" not in patched(cli, files, *hardware("GTX 1080"))


def test_a_later_pin_that_overruled_the_framework_already_stays(cli):
    steps = f"pip install torch==2.13.0 -i {INDEX}cu130\npip install setuptools==69.5.1\n"
    assert patched(cli, {"install.sh": steps}, *hardware("GTX 1080")) == steps.replace("cu130", "cu126")


def test_the_image_follows_for_a_package_that_compiles_while_it_runs(cli):
    steps = "FROM nvidia/cuda:12.1.1-devel-ubuntu22.04\nRUN pip install torch==2.8.0 deepspeed\n"
    assert patched(cli, {"Dockerfile": steps}) == steps.replace("12.1.1", "12.8.1")


def test_a_pin_that_must_rise_goes_no_further_than_it_must(cli):
    text = patched(cli, {"requirements.txt": "jax[cuda12]==0.4.26\nnumpy==1.24.3\npandas==2.0.3\n"}, *NEW_CARD)
    assert "numpy==1.26.*" in text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch==2.5.1\ntransformers>=4.31\n", "torch==2.5.1\ntransformers>=4.31,<5.19\n"),
        ("diffusers==0.24.0\ntorch==2.6.0\n", "huggingface-hub<0.26\ndiffusers==0.24.0\ntorch==2.6.0\n"),
    ],
)
def test_an_open_helper_that_would_break_another_package_is_held_back(cli, before, after):
    assert patched(cli, {"requirements.txt": before}, *hardware()) == after


def test_a_patch_says_what_a_companions_new_interface_costs(cli):
    write(".", {"requirements.txt": "torch==2.0.1\ntorchaudio==2.0.2\nxformers==0.0.22\n"})
    assert "need torchcodec" in cli("fix", ".", *NEW_CARD, "--format", "json").json["steps"][0]["summary"]


def test_an_exports_compiler_libraries_may_follow_a_later_cuda(cli):
    pins = ["cudatoolkit=10.2.89=h1_1", "libstdcxx-ng=9.1.0=h1_0", "python=3.7.10", "pytorch=1.8.1=py3.7_cuda10.2_0"]
    export = "channels: [pytorch, conda-forge]\ndependencies:\n" + "".join(f"- {pin}\n" for pin in pins)
    text = patched(cli, {"environment.yml": export}, *hardware())
    assert "- cudatoolkit=11.1" in text and "- libstdcxx-ng>=9.1.0" in text


def test_a_companion_from_a_page_of_links_keeps_its_release_and_gets_the_tag(cli):
    line = f"pip install torch==1.9.0+cu102 torchvision==0.10.0+cu102 numpy==1.23.5 -f {INDEX}torch_stable.html\n"
    assert "torchvision==0.10.0+cu111" in patched(cli, {"install.sh": line}, *hardware())


def test_a_cap_on_a_helper_is_repeated_where_a_later_install_would_undo_it(cli):
    text = patched(cli, {"install.sh": "pip install torch==2.2.2 tqdm\npip install opencv-python\n"}, *hardware())
    assert text.count('"numpy<2"') == 2


def test_an_old_jax_gets_a_cap_on_the_jaxlib_that_its_libraries_bring(cli):
    text = "jax==0.4.20\nchex==0.1.85\nnumpy==1.24.3\nscipy<1.13\ntorch==2.6.0\n"
    assert patched(cli, {"requirements.txt": text}, *hardware()) == "jaxlib<=0.4.20\n" + text


def test_no_patch_moves_a_framework_past_the_last_release_that_its_add_on_takes(cli):
    text = "dependencies:\n- python=3.6\n- cudatoolkit=10.1\n- cudnn=7\n- pip:\n  - tensorflow==2.3.1\n  - tensorflow-addons==0.11.2\n"
    assert "==2.2" not in patched(cli, {"environment.yml": text})


def test_a_patch_names_a_build_that_it_leaves_on_the_earlier_cuda(cli):
    write(".", {"requirements.txt": "-f https://example.invalid/dgl.html\ntorch==1.13.1\ndgl==1.0.2+cu116\n"})
    steps = cli("fix", "requirements.txt", *NEW_CARD, "--format", "json").json["steps"]
    assert "dgl==1.0.2+cu116 is built for the earlier CUDA" in steps[0]["summary"]


def test_a_framework_that_borrowed_the_earlier_cudnn_is_in_the_plan(cli):
    lines = "--extra-index-url https://example.invalid/onnxruntime-cuda-12/\nonnxruntime-gpu==1.18.0\ntorch==2.3.1\n"
    write(".", {"requirements.txt": lines})
    assert "onnxruntime-gpu==1.19.2" in cli("fix", ".", *NEW_CARD).out


def test_a_follower_that_is_installed_without_its_dependencies_moves_too(cli):
    script = "pip install torch==2.1.0\npip install xformers==0.0.23 --no-dependencies\n"
    assert "xformers==0.0.23 " not in patched(cli, {"install.sh": script})


def test_a_pinned_follower_with_no_pairing_moves_to_a_release_that_admits_the_new_framework(cli):
    text = patched(cli, {"requirements.txt": "torch>=2.0.1\ntorchdata==0.6.1\n"})
    assert "torchdata==0.9.0" in text and "torch==2.7.1" in text


def test_two_frameworks_that_pin_nvidias_wheels_do_not_both_get_them(cli):
    files = {"requirements.txt": "torch==2.2.0\ntensorflow==2.15.0\n"}
    assert "and-cuda" not in patched(cli, files, *hardware("V100", "470.256.02"))


def test_a_later_tensorflow_image_has_no_py3_in_its_tag(cli):
    assert "py3" not in patched(
        cli, {"Dockerfile": "FROM tensorflow/tensorflow:1.13.1-gpu-py3\n"}, *hardware("RTX 3090")
    )


SHARED_JAX = {
    "requirements.txt": "jax==0.4.26\nnumpy<2\n",
    "docker/Dockerfile": "FROM nvidia/cuda:12.2.2-cudnn8-runtime-ubuntu22.04\nRUN apt-get install python3-pip\nCOPY . /app\n"
    "RUN pip3 install -r /app/requirements.txt && pip3 install -U jax==0.4.26 jaxlib==0.4.26+cuda12.cudnn89 -f https://example.invalid\n",
}


def test_a_shared_file_is_not_moved_from_under_an_image_that_pins_the_framework_again(cli):
    after = patched(cli, SHARED_JAX, *hardware("GTX 1080", "535"))
    assert "0.4.26" in after and Path("docker/Dockerfile").read_text() == SHARED_JAX["docker/Dockerfile"]


def test_a_pin_that_an_earlier_step_repeats_moves_too(cli):
    assert "==0.6.2" in patched(cli, SHARED_JAX)
    assert "==0.6.2" in Path("docker/Dockerfile").read_text()


@pytest.mark.parametrize(
    ("old", "new"), [("deepspeed==0.12.3", "deepspeed==0.14.4"), ("flash-attn==2.6.3", "flash-attn==2.8.3")]
)
def test_a_package_that_comes_as_source_moves_too(cli, old, new):
    assert patched(cli, {"requirements.txt": f"torch==2.1.1\n{old}\n"}).splitlines()[-1] == new


def test_an_attention_library_that_refuses_the_card_leads_the_report(cli):
    write(".", {"requirements.txt": "torch==2.8.0\nflash-attn==2.6.3\n"})
    assert cli("check", ".", *NEW_CARD).out.startswith("WARNING: flash-attn before 2.7.3 refuses")
    assert cli("check", ".", *hardware()).out.startswith("OK")


def test_a_floor_keeps_its_release_in_the_advice(cli):
    write(".", {"requirements.txt": "torch==2.8.0\nbitsandbytes==0.45.1\n"})
    assert "Install bitsandbytes 0.45.3 or later" in cli("check", ".", *NEW_CARD).out


def test_advice_in_the_place_of_a_patch_installs_the_ready_builds_too(check):
    wheel = "https://data.pyg.org/whl/torch-2.2.0%2Bcu118/torch_scatter-2.1.2%2Bpt22cu118-cp310-cp310-linux_x86_64.whl"
    lines = f"--extra-index-url {INDEX}cu118\ntorch==2.2.1+cu118\ntorch_scatter @ {wheel}\n"
    commands = check({"requirements.txt": lines}, gpu="RTX 5090").json["findings"][0]["remedies"][0]["commands"]
    assert "torch-scatter -f https://data.pyg.org/whl/torch-2.7.0+cu128.html" in commands[1]


def test_an_open_diffusers_goes_back_as_far_as_a_pinned_transformers_needs(cli):
    lines = patched(cli, {"requirements.txt": "torch==2.6.0\ntransformers==4.19.2\ndiffusers\n"}, *hardware()).split()
    assert {"transformers==4.19.2", "diffusers<0.12", "huggingface-hub<0.26"} <= {*lines}


@pytest.mark.parametrize(("line", "verdict"), [("jax-md==0.2.8", "unknown"), ("tqdm==4.66.1", "ok")])
def test_a_patch_that_may_strand_a_pin_is_not_called_ok(cli, line, verdict):
    write(".", {"requirements.txt": f"jax==0.4.20\njaxlib==0.4.20\n{line}\n", ".python-version": "3.11"})
    result = cli("fix", ".", *hardware("RTX 5090"), "--format", "json")
    assert (result.status, result.json["verdict_after"]) == (0, verdict)
