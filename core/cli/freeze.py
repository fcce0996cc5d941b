"""`tf-yolo freeze` and freeze_graph.py."""

import atexit
import gc
from contextlib import ExitStack

from ..api.freeze import FreezeConfig, freeze
from .parser import parse_arguments
from .tables import format_tensors

EXAMPLE = "checkpoint/model.keras --output model.onnx"


def main(arguments: list[str]) -> None:
    config = parse_arguments(FreezeConfig, "freeze", arguments, EXAMPLE, positional_field="model")
    from ..utils.progress import disable_gc

    with ExitStack() as stack:
        # In this short process, scanning TensorFlow's objects for cycles only costs time, also at
        # exit. The converters of the other formats need it: they leave large garbage.
        if _is_pb_output(config):
            stack.enter_context(disable_gc())
            atexit.register(gc.freeze)
        result = freeze(**vars(config))
    print(f"Wrote {result.path}. {result.verification_summary}")
    print(format_tensors(result.tensors))


def _is_pb_output(config: FreezeConfig) -> bool:
    if config.int8:
        return False
    return not config.output or config.output.suffix.lower() == ".pb"
