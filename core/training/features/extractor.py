"""Runs the frozen layers on the runtime that `Detector` would select."""

from collections.abc import Collection
from functools import partial

import numpy as np

from ...config import RuntimeConfig
from ...data.image_io import ImageSize
from ...formats.frozen_graph import write_feature_pb
from ...inference.runtimes.factory import Runtime, create_runtime
from ...structures.model_config import ModelConfig
from ...utils.framework import keras
from ...utils.system_errors import create_temporary_directory
from .network_split import FEATURE_DTYPE

MAX_STATIC_SIZES = 4  # each has its own copy of the weights
MAX_FEATURE_VALUE = float(np.finfo(FEATURE_DTYPE).max)


class FeatureExtractor:
    """Computes features that depend on the image only, not on the order or number of calls.

    Args:
        network: The frozen layers, in float32.
        model_config: The model that they belong to.
        sizes: Every size that an image can have.
        precision: That of the training run.

    Attributes:
        description: The runtime and its precision, which determine the rounding of the features.
    """

    def __init__(
        self,
        network: keras.Model,
        model_config: ModelConfig,
        sizes: Collection[ImageSize],
        precision: str,
    ) -> None:
        config = RuntimeConfig(precision="float32" if precision == "float32" else "auto")
        self._runtimes: dict[ImageSize, Runtime] = {}
        with create_temporary_directory() as directory:
            path = directory / "features.pb"
            output_names = write_feature_pb(network, model_config, path)
            load_runtime = partial(
                create_runtime,
                path,
                config,
                quick_start=False,
                in_bulk=True,
                output_names=output_names,
            )
            runtime = load_runtime()
            # OpenVINO compiles its first size statically, which is faster. Any second size makes
            # it dynamic, which may round differently, so every size runs once before it is used.
            is_static = runtime.name == "OpenVINO" and len(sizes) <= MAX_STATIC_SIZES
            for width, height in sizes:
                if is_static and self._runtimes:
                    runtime = load_runtime()
                runtime(np.zeros((1, height, width, 3), np.float32))
                self._runtimes[width, height] = runtime
        self.description = f"{runtime.name} in {runtime.precision}"

    def extract_features(self, image: np.ndarray) -> list[np.ndarray]:
        """Return the float16 maps [h, w, C] of a uint8 image [H, W, 3]. It is thread-safe."""
        height, width, _ = image.shape
        outputs = self._runtimes[width, height](image[np.newaxis] / np.float32(255))
        return [
            output[0].clip(-MAX_FEATURE_VALUE, MAX_FEATURE_VALUE).astype(FEATURE_DTYPE)
            for output in outputs
        ]
