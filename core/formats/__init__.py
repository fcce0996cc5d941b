"""Model file formats (Keras, Darknet, safetensors, TensorFlow 1 and .pb), and downloads."""

from types import ModuleType

from ..utils.lazy_imports import import_submodule


def __getattr__(name: str) -> ModuleType:
    # Imported on first use, since several submodules import TensorFlow.
    return import_submodule(__name__, name)
