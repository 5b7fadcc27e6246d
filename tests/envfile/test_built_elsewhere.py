"""Lines whose builds belong to one CUDA or one framework, and that no solver ties to it."""

from tests.envfile.helpers import ADA, BLACKWELL, file_of, specs


def test_a_cupy_for_one_old_cuda_stays_where_it_runs_and_moves_where_not(repair):
    text = file_of(["python=3.9", "cudatoolkit=11.3"], ["cupy-cuda113"])
    assert "Unchanged" in repair(text, **ADA).err
    assert "cupy-cuda12x==13.6.0" in specs(repair(text, **BLACKWELL))


def test_an_extension_from_a_folder_waits_for_a_framework_that_went_to_pip(repair):
    conda = ["python=3.9", "pytorch=1.12.1", "cudatoolkit=11.3", *(f"helper{each}=1.0" for each in range(15))]
    result = repair(file_of(conda, ["submodules/simple-knn", "-e models/ops", "-e ."]), **BLACKWELL)
    assert "-e ." in specs(result) and "submodules/simple-knn" not in specs(result)
    assert 'afterwards: pip install --no-build-isolation -e "models/ops"' in result.out


def test_a_gpu_build_that_the_matrix_does_not_list_is_left_with_a_doubt(repair):
    result = repair(file_of(["python=3.10", "py-xgboost-gpu=1.7"], channels=["conda-forge"]))
    assert result.status == 0 and "is not known" in result.err


def test_mmcv_gets_its_makers_wheel_since_pip_would_build_it_without_kernels(repair):
    result = repair(file_of(["python=3.10"], ["torch==2.1.2", "numpy<2", "mmcv-full==1.7.2"]), **ADA)
    assert {"mmcv-full==1.7.2", "-f https://download.openmmlab.com/mmcv/dist/cu121/torch2.1.0/index.html"} <= set(
        specs(result)
    )


def test_a_framework_that_pip_has_only_as_source_is_told_of_its_ready_build(repair):
    text = file_of(["python=3.11"], ["cupy"], ["conda-forge"])
    assert "For a ready build: envdoctor env cupy --base" in repair(text, **ADA).err
    assert "only as source" not in repair(text, "cupy", **ADA).err
