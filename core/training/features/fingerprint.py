"""A hash of everything that the cached views depend on."""

import hashlib
import json
from dataclasses import fields

from ...data.pipeline.config import DataLoaderConfig
from ...utils.files import get_file_status
from ...utils.framework import keras
from ..plan import TrainingPlan

CACHE_VERSION = 1  # increment it if a view's pixels or its stored format change


def compute_fingerprint(plan: TrainingPlan, frozen_network: keras.Model, runtime: str) -> str:
    """Hash the training set, the augmentation, the frozen weights and the runtime's description."""
    options = [getattr(plan.hyperparameters, option.name) for option in fields(DataLoaderConfig)]
    # A default of 0 is 0.0 once it has been read from the settings of a resumed run.
    options = [float(value) if isinstance(value, int) else value for value in options]
    model_config = plan.model_config
    feature_shapes = [output.shape for output in frozen_network.outputs]
    settings = [CACHE_VERSION, runtime, options, feature_shapes]
    settings += [model_config.get_input_size(), model_config.resize]
    digest = hashlib.sha256(json.dumps(settings, default=int).encode())
    for weight in frozen_network.weights:
        digest.update(weight.numpy().tobytes())
    for sample in plan.data.train.samples:
        status = get_file_status(sample.image_path)
        file_version = status and (status.st_size, status.st_mtime_ns)
        digest.update(json.dumps([sample.image_path.name, file_version]).encode())
        for array in (sample.boxes, sample.class_ids, sample.difficult):
            digest.update(array.tobytes())
    return digest.hexdigest()
