"""Converting TensorFlow's Conv2D nodes to OpenVINO, with faster algorithms where they apply."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...utils.extras import import_extra
from . import winograd

ov: Any = import_extra("openvino")
ops = ov.opset13

MIN_CHANNELS = 64  # with fewer, the Winograd transforms cost more than they save

_AUTO_PAD_BY_PADDING = {"SAME": "SAME_UPPER", "VALID": "VALID", "EXPLICIT": "EXPLICIT"}


@dataclass(frozen=True)
class _Conv2D:
    """The inputs and attributes of a Conv2D node. Each list is for the height and the width."""

    x: ov.Output
    kernel: ov.Output  # [height, width, input channels per group, filters]
    is_channels_last: bool
    strides: list[int]
    dilations: list[int]
    padding: str
    pads_begin: list[int]
    pads_end: list[int]

    @classmethod
    def from_node(cls, node: Any) -> Self:
        is_channels_last = node.get_attribute("data_format", "NHWC") == "NHWC"
        spatial_axes = slice(1, 3) if is_channels_last else slice(2, 4)
        padding = node.get_attribute("padding")
        pads = node.get_attribute("explicit_paddings") if padding == "EXPLICIT" else [0] * 8
        return cls(
            x=node.get_input(0),
            kernel=node.get_input(1),
            is_channels_last=is_channels_last,
            strides=node.get_attribute("strides")[spatial_axes],
            dilations=node.get_attribute("dilations", [1, 1, 1, 1])[spatial_axes],
            padding=padding,
            pads_begin=pads[0::2][spatial_axes],
            pads_end=pads[1::2][spatial_axes],
        )

    @property
    def group_count(self) -> int | None:
        """The number of groups, or None if the channel counts are unknown before the graph runs."""
        input_channels = _get_static_length(self.x, 3 if self.is_channels_last else 1)
        channels_per_group = _get_static_length(self.kernel, 2)
        if not input_channels or not channels_per_group:
            return None
        return input_channels // channels_per_group


class ConvolutionConverter:
    """An OpenVINO conversion extension for the Conv2D nodes of one graph.

    Ordinary 1x1 and 3x3 convolutions with at least MIN_CHANNELS channels become matrix
    multiplications in channels-last layout, so that there are no transposes between them. Every
    other Conv2D becomes OpenVINO's standard convolution.
    """

    def __init__(self) -> None:
        # Layers of one resolution share their gather indices. Separate ones take seconds to
        # compile. A tensor's size reference is an earlier tensor with the same N, H and W.
        self._size_references: dict[ov.Output, ov.Output] = {}
        self._tile_indices: dict[tuple[ov.Output, winograd.Tiling], winograd.TileIndices] = {}

    def __call__(self, node: Any) -> list[ov.Output]:
        conv = _Conv2D.from_node(node)
        if _supports_matmul(conv):
            kernel = conv.kernel.get_node().get_data()
            kernel_size = kernel.shape[:2]
            stride = conv.strides[0]
            if conv.padding == "VALID" and kernel_size == (3, 3):
                return winograd.build_im2col_convolution(conv.x, kernel, stride).outputs()
            if conv.padding == "SAME" and kernel_size in [(1, 1), (3, 3)] and stride == 1:
                return self._build_size_preserving_convolution(conv.x, kernel).outputs()
        return _build_standard_convolution(conv).outputs()

    def _build_size_preserving_convolution(self, x: ov.Output, kernel: np.ndarray) -> ov.Node:
        size_reference = self._find_size_reference(x)
        kernel_size, _, _, filters = kernel.shape
        if kernel_size == 1:
            y = ops.matmul(x, kernel[0, 0], False, False)
        else:
            tiling = winograd.select_tiling(filters)
            key = size_reference, tiling
            if key not in self._tile_indices:
                self._tile_indices[key] = winograd.build_tile_indices(size_reference, tiling)
            y = winograd.build_winograd_convolution(x, kernel, tiling, self._tile_indices[key])
        self._size_references[x] = size_reference
        self._size_references[y.output(0)] = size_reference
        return y

    def _find_size_reference(self, x: ov.Output) -> ov.Output:
        """Return the earliest tensor that provably has the N, H and W of `x`, or `x` itself."""
        references = set()
        visited_tensors = set()
        pending_tensors = [x]
        while pending_tensors:
            tensor = pending_tensors.pop()
            if tensor in visited_tensors:
                continue
            visited_tensors.add(tensor)
            if tensor in self._size_references:
                references.add(self._size_references[tensor])
            elif size_inputs := _get_size_determining_inputs(tensor.get_node()):
                pending_tensors += size_inputs
            else:
                references.add(tensor)
        # With several references, any of them may have been broadcast.
        return references.pop() if len(references) == 1 else x


def _supports_matmul(conv: _Conv2D) -> bool:
    """Return whether `conv` meets the preconditions of all the matrix multiplication variants."""
    if not _is_constant(conv.kernel) or conv.kernel.get_element_type() != ov.Type.f32:
        return False
    _, _, channels, filters = conv.kernel.get_shape()
    return (
        min(channels, filters) >= MIN_CHANNELS
        and conv.is_channels_last
        and conv.group_count == 1
        and conv.dilations == [1, 1]
        and conv.strides[0] == conv.strides[1]
    )


def _build_standard_convolution(conv: _Conv2D) -> ov.Node:
    """Build any Conv2D from OpenVINO's convolutions, which take channels first."""
    x = ops.transpose(conv.x, [0, 3, 1, 2]) if conv.is_channels_last else conv.x
    kernel = ops.transpose(conv.kernel, [3, 2, 0, 1])  # [filters, channels, height, width]
    build_convolution = ops.convolution
    # An unknown group count is assumed to be 1. If it is not, OpenVINO raises a shape error.
    group_count = conv.group_count or 1
    if group_count > 1:
        # The new leading axis aligns the others with the zeros, which copy their lengths.
        kernel = ops.reshape(ops.unsqueeze(kernel, 0), [group_count, -1, 0, 0, 0], True)
        build_convolution = ops.group_convolution
    y = build_convolution(
        x,
        kernel,
        strides=conv.strides,
        pads_begin=conv.pads_begin,
        pads_end=conv.pads_end,
        dilations=conv.dilations,
        auto_pad=_AUTO_PAD_BY_PADDING[conv.padding],
    )
    return ops.transpose(y, [0, 2, 3, 1]) if conv.is_channels_last else y


def _get_size_determining_inputs(node: ov.Node) -> list[ov.Output]:
    """Return the inputs whose broadcast gives the N, H and W of `node`; empty if unknown."""
    node_type = node.get_type_name()
    is_channel_concat = node_type == "Concat" and node.get_attributes()["axis"] in (3, -1)
    if node_type == "PRelu" or is_channel_concat:
        return [node.input_value(0)]
    if node_type == "Add":
        return [tensor for tensor in node.input_values() if not _is_bias(tensor)]
    return []


def _is_constant(tensor: ov.Output) -> bool:
    return tensor.get_node().get_type_name() == "Constant"


def _is_bias(tensor: ov.Output) -> bool:
    return _is_constant(tensor) and len(tensor.get_shape()) <= 1


def _get_static_length(tensor: ov.Output, axis: int) -> int | None:
    shape = tensor.get_partial_shape()
    if shape.rank.is_dynamic or shape[axis].is_dynamic:
        return None
    return shape[axis].get_length()
