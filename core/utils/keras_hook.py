"""Registering the model class for `keras.models.load_model`, without importing Keras."""

import importlib
from types import ModuleType
from typing import Any

import wrapt

REGISTERED_NAME = "tf_yolo>Yolo"


def register_model_with_keras(module_name: str) -> None:
    """Register the class `Yolo` of `module_name` as soon as Keras is imported.

    That module imports Keras itself, so a proxy is registered until it has loaded.
    """

    class ModelProxy:
        @staticmethod
        def from_config(config: dict[str, Any]) -> Any:
            return importlib.import_module(module_name).Yolo.from_config(config)

    def register_proxy(keras: ModuleType) -> None:
        keras.saving.get_custom_objects().setdefault(REGISTERED_NAME, ModelProxy)

    wrapt.register_post_import_hook(register_proxy, "keras")
