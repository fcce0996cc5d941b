"""The benchmarks use internal interfaces, so their workloads are run once here, without timing."""

import importlib

import pytest
from helpers.environment import PROJECT_DIRECTORY
from tf_yolo.training.weights import TrainingWeights

BENCHMARK_DIRECTORY = PROJECT_DIRECTORY / "benchmarks"


@pytest.fixture(autouse=True)
def benchmark_path(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)


@pytest.mark.parametrize("module_name", ["accuracy", "everyday", "gpu_export", "run"])
def test_script_imports(module_name):
    assert callable(importlib.import_module(module_name).main)


def test_train_step_workload_has_the_requested_aspect_ratio(
    monkeypatch, tmp_path, three_class_sample
):
    annotation_path = tmp_path / "list.txt"
    annotation_path.write_text(f"{three_class_sample.image_path} 8,8,40,40,0\n")
    image_shapes = []
    train_step = TrainingWeights.train_step

    def record_train_step(weights, batches, *arguments):
        image_shapes.append(batches[0].images.shape)
        return train_step(weights, batches, *arguments)

    monkeypatch.setattr(TrainingWeights, "train_step", record_train_step)
    product = importlib.import_module("product")
    product.create_train_step(annotation_path, "yolov3-tiny", 2, True, aspect_ratio=(4, 1))()
    assert image_shapes == [(2, 128, 416, 3)]
