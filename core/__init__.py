"""YOLO object detection in TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any

# A second copy of the package would have a second YoloError, Keras registration and fork guard.
if __name__ != "tf_yolo":
    raise ImportError(
        f"This package must be imported as tf_yolo, not as {__name__}. Use `import tf_yolo`, "
        "which also works in the repository root without installation.",
        name=__name__,
    )

from .utils.errors import YoloError
from .utils.keras_hook import register_model_with_keras
from .utils.lazy_imports import import_submodule

if TYPE_CHECKING:
    from .api.convert import convert
    from .api.datasets import load_dataset
    from .api.evaluate import evaluate
    from .api.freeze import freeze
    from .api.inspect import inspect
    from .api.models import create_model, load_model
    from .api.train import train
    from .inference.detections import Detections
    from .inference.detector import Detector

__all__ = [
    "Detections",
    "Detector",
    "YoloError",
    "convert",
    "create_model",
    "evaluate",
    "freeze",
    "inspect",
    "load_dataset",
    "load_model",
    "train",
]
__version__ = "0.5.0"

# Imported on first use, so that `--help` does not wait for NumPy and OpenCV.
_LAZY_ATTRIBUTE_MODULES = {
    "Detections": ".inference.detections",
    "Detector": ".inference.detector",
    "convert": ".api.convert",
    "create_model": ".api.models",
    "evaluate": ".api.evaluate",
    "freeze": ".api.freeze",
    "inspect": ".api.inspect",
    "load_dataset": ".api.datasets",
    "load_model": ".api.models",
    "train": ".api.train",
}

register_model_with_keras(f"{__name__}.model")


def __getattr__(name: str) -> Any:
    if name not in _LAZY_ATTRIBUTE_MODULES:
        return import_submodule(__name__, name)
    module = importlib.import_module(_LAZY_ATTRIBUTE_MODULES[name], __name__)
    return getattr(module, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
