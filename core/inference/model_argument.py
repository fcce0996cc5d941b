"""Resolving `Detector`'s `model`: a path, a training run, a Keras model or a runtime."""

import os
import sys
import weakref
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..utils.errors import YoloError
from ..utils.system_errors import create_temporary_directory, report_temporary_errors
from .runtimes.factory import Runtime

if TYPE_CHECKING:
    from ..model import Yolo


class TemporaryGraph:
    """The path of a .pb that is deleted with this object. Pickling copies its contents."""

    def __init__(self, contents: bytes = b"") -> None:
        cleanup = ExitStack()
        self.path = cleanup.enter_context(create_temporary_directory()) / "model.pb"
        weakref.finalize(self, cleanup.close)
        with report_temporary_errors():
            self.path.write_bytes(contents)

    def __fspath__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return TemporaryGraph, (self.path.read_bytes(),)


def resolve_model_argument(model: Any) -> str | os.PathLike[str] | Runtime:
    """Return a path or a name to load, or `model` itself if it is a `Runtime`. A run is a path."""
    if isinstance(model, str | os.PathLike) or hasattr(model, "square_only"):
        return model
    if _is_keras_model(model):
        return _freeze_model(model)
    raise YoloError(
        "model must be a path, the name of pretrained weights, the result of tf_yolo.train or a "
        f"Keras model from tf_yolo.create_model or tf_yolo.load_model, not {type(model).__name__}"
    )


def _is_keras_model(model: object) -> bool:
    """An instance implies that its module is loaded, so TensorFlow is never imported here."""
    model_class = getattr(sys.modules.get("tf_yolo.model"), "Yolo", None)
    return model_class is not None and isinstance(model, model_class)


def _freeze_model(model: Yolo) -> TemporaryGraph:
    from ..formats.frozen_graph import write_pb
    from ..formats.model_files import check_is_detector, check_is_fully_pretrained

    check_is_detector(model, "model")
    check_is_fully_pretrained(model, "model")
    graph = TemporaryGraph()
    write_pb(model, graph.path)
    return graph
