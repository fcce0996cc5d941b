"""Running a .pb file or a SavedModel on TensorFlow."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...formats import pb
from ...formats.graph_def import extract_weights, import_graph, read_graph_def
from ...layers.convolution import needs_onednn_batch_workaround
from ...structures.classes import resolve_class_names
from ...structures.model_config import FIRST_CLASS_INDEX, ModelConfig
from ...utils.forking import TENSORFLOW_FORK_GUARD
from ...utils.framework import tf
from ...utils.hardware import has_cpu_bfloat16, has_gpu


class TensorFlowRuntime:
    """A `Runtime` that also loads the .pb of YunYang1994/tensorflow-yolov3, without metadata.

    Args:
        path: A frozen graph or a SavedModel.
        precision: `auto`, `float32` or `bfloat16`.
        optimize: Run the graph optimizers. They copy the weights several times, which is too
            expensive for a single call.
        output_names: The nodes to return instead of the decoded predictions.
    """

    name = "TensorFlow"

    def __init__(
        self, path: Path, precision: str, optimize: bool = True, output_names: Sequence[str] = ()
    ) -> None:
        TENSORFLOW_FORK_GUARD.check_process()
        self._lock = threading.Lock()
        stored_config = pb.read_metadata(path)
        self.square_only = stored_config is None
        self.model_config = stored_config or ModelConfig.from_architecture("yolov3", ("unknown",))
        self.precision = _select_precision(precision, stored_config)
        session_config = _create_session_config(self.precision, optimize)
        try:
            graph_def = read_graph_def(path)
            self._weight_feeds: dict[str, np.ndarray] = {}
            if not (optimize or needs_onednn_batch_workaround()):
                graph_def, self._weight_feeds = extract_weights(graph_def)
            graph = import_graph(graph_def)
            [self._input] = _get_tensors(graph, [pb.get_input_name(self.model_config)])
            raw_output_names = []
            if stored_config and not output_names:
                raw_output_names = pb.get_raw_output_names(stored_config)
            output_names = output_names or pb.get_output_names(self.model_config)
            self._outputs = _get_tensors(graph, output_names)
            self._raw_outputs = _get_tensors(graph, raw_output_names)
            self._session = tf.compat.v1.Session(graph=graph, config=session_config)
            if not stored_config:
                self.model_config = self._infer_model_config(path)
        except ValueError, KeyError, tf.errors.OpError:
            raise pb.create_unreadable_error(path) from None

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        TENSORFLOW_FORK_GUARD.check_process()
        feeds = {self._input: images, **self._weight_feeds}
        # TensorFlow keeps fetched tensors in float32, so fetching the raw outputs also keeps the
        # decoding after them in float32.
        with self._lock:
            outputs, _ = self._session.run([self._outputs, self._raw_outputs], feeds)
        return outputs

    def _infer_model_config(self, path: Path) -> ModelConfig:
        """Read the input size from the graph, and the class count from the output of one run."""
        input_shape = self._input.shape
        static_size = input_shape[1] if input_shape.rank == 4 else None
        input_size = static_size or self.model_config.input_size
        outputs = self(np.zeros((1, input_size, input_size, 3), np.float32))
        class_count = outputs[0].shape[-1] - FIRST_CLASS_INDEX
        class_names = resolve_class_names(class_count, None, path)
        return replace(self.model_config, class_names=class_names, input_size=input_size)


def _select_precision(requested_precision: str, stored_config: ModelConfig | None) -> str:
    # These graphs do not mark where their decoding starts, so they run entirely in float32.
    if not stored_config or stored_config.end_to_end:
        return "float32"
    if requested_precision != "auto":
        return requested_precision
    return "bfloat16" if has_cpu_bfloat16() and not has_gpu() else "float32"


def _create_session_config(precision: str, optimize: bool) -> tf.compat.v1.ConfigProto:
    config = tf.compat.v1.ConfigProto()
    rewrite_options = config.graph_options.rewrite_options
    if precision == "bfloat16":
        rewrite_options.auto_mixed_precision_onednn_bfloat16 = rewrite_options.ON
    if not optimize:
        rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    return config


def _get_tensors(graph: tf.Graph, node_names: Sequence[str]) -> list[tf.Tensor]:
    return [graph.get_tensor_by_name(f"{name}:0") for name in node_names]
