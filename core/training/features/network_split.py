"""Splits a network into its frozen first layers and the remaining, trainable layers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.image_io import ImageSize
from ...layers.blocks import is_output_layer
from ...layers.graph import GraphNode, apply_nodes, list_nodes_in_order
from ...model import Yolo, get_feature_map_sizes
from ...utils.framework import keras

FEATURE_DTYPE = np.dtype(np.float16)
IMAGE_DTYPE = np.dtype(np.uint8)


@dataclass(frozen=True)
class NetworkSplit:
    """Two networks that share the layers of a model, and compute its raw outputs in sequence.

    Attributes:
        frozen: Maps images to the feature maps that the trainable layers read.
        trainable: Maps these feature maps, followed by the images if it `reads_images`, to the raw
            outputs.
    """

    frozen: keras.Model
    trainable: keras.Model
    reads_images: bool

    @property
    def input_dtypes(self) -> list[np.dtype]:
        """The types in which the inputs of `trainable` are stored."""
        feature_dtypes = [FEATURE_DTYPE] * len(self.frozen.outputs)
        return [*feature_dtypes, IMAGE_DTYPE] if self.reads_images else feature_dtypes

    def count_view_bytes(self, size: ImageSize) -> int:
        """Return the size of the stored inputs of `trainable`, for one image of `size`."""
        feature_bytes = sum(_count_feature_bytes(self.frozen, size))
        return feature_bytes + (_count_image_bytes(size) if self.reads_images else 0)


class _Graph(NamedTuple):
    image: keras.KerasTensor
    nodes: list[GraphNode]  # each follows those that compute its inputs
    outputs: list[keras.KerasTensor]


def split_network(model: Yolo, frozen_layer_count: int) -> NetworkSplit:
    """Cut the graph of `model` after its first `frozen_layer_count` weighted layers.

    Output layers are never frozen. A layer without weights whose inputs are frozen is frozen too,
    unless caching its inputs takes fewer bytes.
    """
    network = model.network
    graph = _Graph(network.inputs[0], list_nodes_in_order(network.outputs), network.outputs)
    frozen_indices = _find_freezable_nodes(graph, _list_frozen_layers(model, frozen_layer_count))
    frozen_indices = _minimize_cut(graph, frozen_indices, model.model_config.get_input_size())

    cut_tensors = _list_cut_tensors(graph, frozen_indices)
    features = [tensor for tensor in cut_tensors if tensor is not graph.image]
    reads_images = len(features) < len(cut_tensors)
    sources = [*features, graph.image] if reads_images else features
    inputs = [keras.Input(batch_shape=tensor.shape, dtype="float32") for tensor in sources]
    nodes = [node for index, node in enumerate(graph.nodes) if index not in frozen_indices]
    outputs = apply_nodes(nodes, sources, inputs, graph.outputs)
    return NetworkSplit(
        frozen=keras.Model(graph.image, features),
        trainable=keras.Model(inputs, outputs),
        reads_images=reads_images,
    )


def estimate_frozen_fraction(model: Yolo, frozen_layer_count: int) -> float:
    """Return the frozen layers' fraction of the multiplications in a forward pass."""
    layers = zip(model.weighted_layers, get_feature_map_sizes(model), strict=True)
    costs = [layer.count_params() * position_count for layer, position_count in layers]
    return sum(costs[:frozen_layer_count]) / sum(costs)


def _list_frozen_layers(model: Yolo, frozen_layer_count: int) -> list[keras.Layer]:
    first_layers = model.weighted_layers[:frozen_layer_count]
    return [layer for layer in first_layers if not is_output_layer(layer)]


def _has_variables(node: GraphNode) -> bool:
    """Variables include random state, so dropout is not cached."""
    return isinstance(node.operation, keras.Layer) and bool(node.operation.variables)


def _find_freezable_nodes(graph: _Graph, frozen_layers: Sequence[keras.Layer]) -> set[int]:
    """Return the indices of the nodes whose outputs depend on the image and frozen weights only."""
    frozen_tensor_ids = {id(graph.image)}
    indices = set()
    for index, node in enumerate(graph.nodes):
        is_constant = node.operation in frozen_layers or not _has_variables(node)
        if is_constant and frozen_tensor_ids.issuperset(map(id, node.input_tensors)):
            indices.add(index)
            frozen_tensor_ids.update(map(id, node.outputs))
    return indices


def _minimize_cut(graph: _Graph, frozen_indices: set[int], input_size: ImageSize) -> set[int]:
    """Unfreeze the nodes without weights that enlarge the cached tensors, such as upsampling."""
    tensors = [tensor for index in frozen_indices for tensor in graph.nodes[index].outputs]
    byte_counts = _count_feature_bytes(keras.Model(graph.image, tensors), input_size)
    bytes_by_tensor_id = dict(zip(map(id, tensors), byte_counts, strict=True))
    bytes_by_tensor_id[id(graph.image)] = _count_image_bytes(input_size)

    def count_cut_bytes(indices: set[int]) -> int:
        return sum(bytes_by_tensor_id[id(tensor)] for tensor in _list_cut_tensors(graph, indices))

    for index in sorted(frozen_indices, reverse=True):
        moved_indices = _find_dependent_nodes(graph, index) & frozen_indices
        if any(_has_variables(graph.nodes[moved_index]) for moved_index in moved_indices):
            continue
        if count_cut_bytes(frozen_indices - moved_indices) < count_cut_bytes(frozen_indices):
            frozen_indices = frozen_indices - moved_indices
    return frozen_indices


def _find_dependent_nodes(graph: _Graph, first_index: int) -> set[int]:
    """Return `first_index`, and the indices of all nodes that depend on that node's outputs."""
    indices = {first_index}
    tensor_ids = set(map(id, graph.nodes[first_index].outputs))
    for index, node in enumerate(graph.nodes[first_index:], first_index):
        if not tensor_ids.isdisjoint(map(id, node.input_tensors)):
            indices.add(index)
            tensor_ids.update(map(id, node.outputs))
    return indices


def _list_cut_tensors(graph: _Graph, frozen_indices: set[int]) -> list[keras.KerasTensor]:
    """Return the image and the outputs of frozen nodes, as far as other nodes read them."""
    frozen_tensors = [graph.image]
    read_tensor_ids: set[int] = set()
    for index, node in enumerate(graph.nodes):
        if index in frozen_indices:
            frozen_tensors += node.outputs
        else:
            read_tensor_ids.update(map(id, node.input_tensors))
    return [tensor for tensor in frozen_tensors if id(tensor) in read_tensor_ids]


def _count_feature_bytes(network: keras.Model, size: ImageSize) -> list[int]:
    """Return the stored size of each output of `network`, for one image of `size`."""
    width, height = size
    specs = keras.tree.flatten(
        network.compute_output_spec(keras.KerasTensor((1, height, width, 3)))
    )
    return [math.prod(spec.shape[1:]) * FEATURE_DTYPE.itemsize for spec in specs]


def _count_image_bytes(size: ImageSize) -> int:
    return 3 * math.prod(size) * IMAGE_DTYPE.itemsize
