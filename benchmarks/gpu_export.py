"""Export YOLOv3's training step and forward pass as StableHLO, for `gpu_timing.py` to run.

    python benchmarks/gpu_export.py DIRECTORY

These are the programs that XLA compiles on a GPU. Exporting them requires no GPU, and timing them
requires no TensorFlow.
"""

import argparse
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from tf_yolo.data.pipeline.augmentation import Example
from tf_yolo.dataset import Batch, Targets, assign_anchors, collate_batch
from tf_yolo.layers import convolution
from tf_yolo.model import Yolo
from tf_yolo.structures.classes import VOC_CLASSES
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.training.config import Hyperparameters
from tf_yolo.training.distributed import DistributedContext
from tf_yolo.training.parameters import configure_trainable_layers
from tf_yolo.training.train_step import MAX_PADDED_BOX_COUNT, TrainStep
from tf_yolo.utils.framework import keras, tf

INPUT_SIZE = 416
BATCH_SIZE = 8
BOXES_PER_IMAGE = 8


def create_random_example(class_count: int, rng: np.random.Generator) -> Example:
    top_left = rng.uniform(0, INPUT_SIZE / 2, (BOXES_PER_IMAGE, 2))
    box_sizes = rng.uniform(16, INPUT_SIZE / 2, (BOXES_PER_IMAGE, 2))
    boxes = np.hstack([top_left, top_left + box_sizes])
    image = rng.integers(256, size=(INPUT_SIZE, INPUT_SIZE, 3), dtype=np.uint8)
    class_ids = rng.integers(class_count, size=BOXES_PER_IMAGE)
    difficult = np.zeros(BOXES_PER_IMAGE, bool)
    return Example(image, boxes, class_ids, difficult)


def pad_box_axis(values: np.ndarray) -> np.ndarray:
    """Pad axis 1 to the fixed box count of a compiled step."""
    padding = [(0, 0)] * values.ndim
    padding[1] = (0, MAX_PADDED_BOX_COUNT - values.shape[1])
    return np.pad(values, padding)


def create_random_batch(model_config: ModelConfig, hyperparameters: Hyperparameters) -> Batch:
    rng = np.random.default_rng(0)
    class_count = len(model_config.class_names)
    examples = [create_random_example(class_count, rng) for _ in range(BATCH_SIZE)]
    batch = collate_batch(
        examples, lambda example: assign_anchors(example, model_config, hyperparameters)
    )
    boxes, class_ids, difficult, matched_gt_indices = batch.targets
    targets = Targets(
        pad_box_axis(boxes), pad_box_axis(class_ids), pad_box_axis(difficult), matched_gt_indices
    )
    return Batch(batch.images, targets)


def export_program(
    function: Callable[..., Any], inputs: Sequence[Any], model: Yolo, path_stem: Path
) -> None:
    """Write the program (.mlir), its inputs (.npz), and its weights' names and shapes (.json)."""
    compiled = tf.function(function, jit_compile=True, autograph=False)
    tensors = tf.nest.map_structure(tf.constant, inputs)
    program = compiled.experimental_get_compiler_ir(*tensors)(stage="stablehlo")
    # TensorFlow emits mhlo.copy, which StableHLO lacks. A reshape to the same shape is equivalent.
    program = re.sub(r"mhlo\.copy (\S+) : (\S+)", r"stablehlo.reshape \1 : (\2) -> \2", program)

    names_by_handle = {id(weight.value.handle): weight.name for weight in model.weights}
    weight_specs = []
    for handle in compiled.get_concrete_function(*tensors).captured_inputs:
        shape = tf.TensorShape(handle._handle_data.shape_and_type[0].shape)
        weight_specs.append((names_by_handle[id(handle)], shape.as_list()))

    path_stem.with_suffix(".mlir").write_text(program)
    path_stem.with_suffix(".json").write_text(json.dumps(weight_specs))
    np.savez(path_stem.with_suffix(".npz"), *tf.nest.flatten(inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    directory.mkdir(parents=True, exist_ok=True)

    context = DistributedContext()
    hyperparameters = Hyperparameters(batch_size=BATCH_SIZE, xla=True)
    keras.config.set_dtype_policy("mixed_bfloat16")
    model = Yolo(ModelConfig.from_architecture("yolov3", VOC_CLASSES))
    trainable_weights = configure_trainable_layers(
        model, hyperparameters, heads_only=False, transferred_layer_count=0
    )
    step = TrainStep(model, trainable_weights, hyperparameters, context)
    batch = create_random_batch(model.model_config, hyperparameters)
    loss_scale = np.float32(1)
    single_image = batch.images[:1] / np.float32(255)
    with patch.object(convolution, "has_gpu", return_value=True):
        export_program(step._compute_gradients, [batch, loss_scale], model, directory / "step")
        export_program(model.__call__, [single_image], model, directory / "forward")


if __name__ == "__main__":
    main()
