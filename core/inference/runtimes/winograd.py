"""Convolutions as OpenVINO subgraphs of gathers and matrix multiplications, in float32.

In float32, direct convolutions are already compute-bound, so only fewer multiplications make them
faster. Winograd's algorithm computes an m x m output tile of a 3x3 convolution from an
(m + 2) x (m + 2) input patch as A [(G kernel G') * (B patch B')] A'. That takes (m + 2)^2
multiplications per pair of channels instead of 9 m^2 (Lavin and Gray, "Fast Algorithms for
Convolutional Neural Networks"). The result differs only by rounding errors.

Inputs are [N, H, W, channels], and kernels are [size, size, channels, filters].
"""

from typing import Any, NamedTuple

import numpy as np

from ...utils.extras import import_extra

ov: Any = import_extra("openvino")
ops = ov.opset13

# Large tiles quadruple the kernel. With more filters, reading it from memory is the bottleneck.
MAX_FILTERS_FOR_LARGE_TILES = 512
# A kernel that exceeds the cache streams faster from memory in blocks of a few filters.
FILTERS_PER_BLOCK = 16
MIN_FILTERS_FOR_BLOCKS = 512

_INTERPOLATION_POINTS = (0, 1, -1, 2, -0.5)  # small magnitudes keep the rounding errors small
_PADDING_INDEX = 2**30  # Gather returns zeros for an index that is out of range

type Length = int | ov.Node  # a node is a vector of one element, computed when the graph runs


class Tiling(NamedTuple):
    tile_size: int  # the width and height of an output tile
    block_count: int  # the number of blocks that the filters are split into


class TileIndices(NamedTuple):
    patch_indices: ov.Node  # gathers the overlapping input patches from the pixels
    output_indices: ov.Node  # gathers the output pixels from the tiles


def select_tiling(filters: int) -> Tiling:
    """Return the fastest tiling for a convolution with this many filters."""
    tile_size = 4 if filters <= MAX_FILTERS_FOR_LARGE_TILES else 2
    use_blocks = filters >= MIN_FILTERS_FOR_BLOCKS and filters % FILTERS_PER_BLOCK == 0
    block_count = filters // FILTERS_PER_BLOCK if use_blocks else 1
    return Tiling(tile_size, block_count)


def build_im2col_convolution(x: ov.Output, kernel: np.ndarray, stride: int) -> ov.Node:
    """Build a convolution with VALID padding as one product of all patches with the kernel.

    OpenVINO's convolution would transpose both its input and its output.
    """
    kernel_size, _, channels, filters = kernel.shape
    batch_size, height, width = _get_batch_and_spatial_lengths(x)
    patch_indices = _build_patch_indices(batch_size, height, width, kernel_size, stride)
    patch_indices = ops.transpose(patch_indices, [1, 2, 3, 0])
    patches = ops.gather(_reshape_tensor(x, -1, channels), patch_indices, 0)
    patch_length = kernel_size * kernel_size * channels
    patches = ops.reshape(patches, [0, 0, 0, patch_length], special_zero=True)
    return ops.matmul(patches, kernel.reshape(-1, filters), False, False)


def build_winograd_convolution(
    x: ov.Output, kernel: np.ndarray, tiling: Tiling, indices: TileIndices
) -> ov.Node:
    """Build a 3x3 convolution with stride 1 and SAME padding.

    Args:
        x: [N, H, W, channels].
        kernel: [3, 3, channels, filters].
        tiling: From `select_tiling`.
        indices: From `build_tile_indices`, for `tiling` and the N, H and W of `x`.

    Returns:
        [N, H, W, filters].
    """
    _, _, channels, filters = kernel.shape
    tile_size, block_count = tiling
    point_count = (tile_size + 2) ** 2
    block_filters = filters // block_count
    input_transform, kernel_transform, output_transform = _compute_transforms(tile_size)

    kernel = kernel_transform @ kernel.reshape(9, -1)
    kernel = kernel.reshape(point_count, channels, block_count, block_filters).swapaxes(1, 2)
    kernel = np.ascontiguousarray(kernel)  # [points, blocks, channels, block_filters]
    if block_count > 1:
        patch_shape = [point_count, 1, -1, channels]
    else:  # without the block axis, OpenVINO packs the kernel itself
        patch_shape = [point_count, -1, channels]
        kernel = kernel.reshape(point_count, channels, filters)

    pixels = _reshape_tensor(x, -1, channels)
    patches = ops.gather(pixels, indices.patch_indices, 0)  # [points, N, rows, columns, channels]
    patches = ops.matmul(input_transform, _reshape_tensor(patches, point_count, -1), False, False)
    patches = _reshape_tensor(patches, *patch_shape)
    products = ops.matmul(patches, ops.constant(kernel, shared_memory=True), False, False)
    products = _reshape_tensor(products, point_count, -1)
    tiles = ops.matmul(output_transform, products, False, False)  # [pixels per tile, -1]
    y = ops.gather(_reshape_tensor(tiles, -1, block_filters), indices.output_indices, 0)
    return ops.reshape(y, [0, 0, 0, filters], special_zero=True)


def build_tile_indices(x: ov.Output, tiling: Tiling) -> TileIndices:
    """Build the gather indices for every input that has the N, H and W of `x`."""
    tile_size, block_count = tiling
    batch_size, height, width = _get_batch_and_spatial_lengths(x)
    row_count = ops.divide(height + (tile_size - 1), _build_shape(tile_size))
    column_count = ops.divide(width + (tile_size - 1), _build_shape(tile_size))
    tiled_height = row_count * tile_size
    tiled_width = column_count * tile_size

    pixel_indices = _build_index_grid(batch_size, height, width)
    pads_end = _build_shape(0, tiled_height + 1 - height, tiled_width + 1 - width)
    padded_indices = ops.pad(
        pixel_indices, [0, 1, 1], pads_end, "constant", np.int32(_PADDING_INDEX)
    )
    patch_positions = _build_patch_indices(
        batch_size, tiled_height + 2, tiled_width + 2, tile_size + 2, tile_size
    )
    patch_indices = ops.gather(_reshape_tensor(padded_indices, -1), patch_positions, 0)

    output_indices = _build_index_grid(
        tile_size, tile_size, block_count, batch_size, row_count, column_count
    )
    # To [N, rows, tile_size, columns, tile_size, blocks], which is the order of the output pixels.
    output_indices = ops.transpose(output_indices, [3, 4, 0, 5, 1, 2])
    output_indices = _reshape_tensor(
        output_indices, batch_size, tiled_height, tiled_width, block_count
    )
    output_indices = _crop_tensor(output_indices, batch_size, height, width)
    return TileIndices(patch_indices, output_indices)


def _compute_transforms(tile_size: int) -> list[np.ndarray]:
    """Return B, G and A, from polynomial multiplication by evaluation and interpolation."""
    points = _INTERPOLATION_POINTS[: tile_size + 1]

    def build_vandermonde_matrix(coefficient_count: int) -> np.ndarray:
        finite_rows = np.vander(points, coefficient_count, increasing=True)
        row_at_infinity = np.eye(coefficient_count)[-1]
        return np.vstack([finite_rows, row_at_infinity])

    input_transform = np.linalg.inv(build_vandermonde_matrix(tile_size + 2)).T
    kernel_transform = build_vandermonde_matrix(3)
    output_transform = build_vandermonde_matrix(tile_size).T
    # The Kronecker product applies a transform to both rows and columns.
    return [
        np.kron(transform, transform).astype(np.float32)
        for transform in (input_transform, kernel_transform, output_transform)
    ]


def _build_patch_indices(
    batch_size: ov.Node, height: ov.Node, width: ov.Node, patch_size: int, stride: int
) -> ov.Node:
    """Return the flat pixel indices of every patch: [patch_size^2, N, rows, columns]."""
    pixel_indices = _build_index_grid(batch_size, height, width)
    stop = 1 - patch_size  # counted from the end
    top_left_indices = ops.slice(pixel_indices, [0, 0], [stop, stop], [stride, stride], [1, 2])
    offsets = _crop_tensor(pixel_indices, 1, patch_size, patch_size)
    return _reshape_tensor(offsets, -1, 1, 1, 1) + top_left_indices


def _get_batch_and_spatial_lengths(x: ov.Output) -> list[ov.Node]:
    shape = ops.shape_of(x)
    return [ops.gather(shape, [axis], 0) for axis in range(3)]


def _build_shape(*lengths: Length) -> ov.Node:
    """Concatenate static and dynamic lengths into one int64 vector."""
    if all(isinstance(length, int) for length in lengths):
        return ops.constant(np.array(lengths, np.int64))
    vectors = [
        ops.constant([length], np.int64) if isinstance(length, int) else length
        for length in lengths
    ]
    return ops.concat(vectors, 0)


def _reshape_tensor(x: ov.Node, *shape: Length) -> ov.Node:
    return ops.reshape(x, _build_shape(*shape), False)


def _crop_tensor(x: ov.Node, *stops: Length) -> ov.Node:
    """Slice the leading axes of `x` from 0 to `stops`."""
    starts = np.zeros(len(stops), np.int64)
    steps = np.ones(len(stops), np.int64)
    return ops.slice(x, starts, _build_shape(*stops), steps)


def _build_index_grid(*shape: Length) -> ov.Node:
    """Return an int32 tensor of `shape` in which each element is its flat index."""
    element_count = ops.reduce_prod(_build_shape(*shape), 0)
    return _reshape_tensor(ops.range(0, element_count, 1, ov.Type.i32), *shape)
