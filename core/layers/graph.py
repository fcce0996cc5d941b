"""Traversing and creating Keras layers. Only this module uses Keras's private attributes."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..utils.framework import keras

# One call of a layer, with its `operation`, `input_tensors` and `outputs`. Keras exports no type.
type GraphNode = Any


def list_layers_in_order(outputs: list[keras.KerasTensor]) -> list[keras.Layer]:
    """Return the layers that compute `outputs`, depth first and output by output.

    Each layer follows its inputs. This is the order of Darknet's files and of saved training
    state, whereas Keras sorts layers by their distance from the outputs.
    """
    operations = {id(node.operation): node.operation for node in _traverse_nodes(outputs)}
    return [operation for operation in operations.values() if isinstance(operation, keras.Layer)]


def list_nodes_in_order(outputs: list[keras.KerasTensor]) -> list[GraphNode]:
    """Return the calls that compute `outputs` from the inputs. Each follows its own inputs."""
    return [node for node in _traverse_nodes(outputs) if not node.is_input]


def _traverse_nodes(outputs: list[keras.KerasTensor]) -> list[GraphNode]:
    nodes: dict[int, GraphNode] = {}
    visited_tensors = set()
    stack = [(tensor, False) for tensor in reversed(outputs)]
    while stack:
        tensor, are_inputs_listed = stack.pop()
        operation, node_index, _ = tensor._keras_history
        node = operation._inbound_nodes[node_index]
        if are_inputs_listed:
            nodes.setdefault(id(node), node)
        elif id(tensor) not in visited_tensors:
            visited_tensors.add(id(tensor))
            stack.append((tensor, True))
            stack += [(input_tensor, False) for input_tensor in reversed(node.input_tensors)]
    return list(nodes.values())


def apply_nodes(
    nodes: Sequence[GraphNode],
    sources: Sequence[keras.KerasTensor],
    replacements: Sequence[keras.KerasTensor],
    outputs: Sequence[keras.KerasTensor],
) -> list[keras.KerasTensor]:
    """Call the layers of `nodes` again with `replacements` for `sources`. Return new `outputs`."""
    tensors = dict(zip(map(id, sources), replacements, strict=True))
    for node in nodes:
        args, kwargs = node.arguments.fill_in(tensors)
        results = keras.tree.flatten(node.operation(*args, **kwargs))
        tensors.update(zip(map(id, node.outputs), results, strict=True))
    return [tensors[id(output)] for output in outputs]


def flatten_layers(layers: Iterable[keras.Layer]) -> list[keras.Layer]:
    """Return each of `layers`, followed by the layers nested in it."""
    return [nested_layer for layer in layers for nested_layer in layer._flatten_layers()]


@contextmanager
def seed_initializers(seed: int) -> Iterator[None]:
    """Seed the layers created in this block. Keras draws their seeds from `random`."""
    previous_state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(previous_state)


@contextmanager
def use_precision(precision: str) -> Iterator[None]:
    """Set the dtype policy of the layers created in this block. Their weights stay float32."""
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32" if precision == "float32" else f"mixed_{precision}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous_policy)
