"""DINOv2's weights, with the tensor names of Hugging Face's transformers."""

import re

import numpy as np

from ..layers.transformer import PatchEmbedding, TransformerBlock
from ..model import Yolo

_UNUSED_TENSOR_PATTERN = re.compile(r"embeddings\.mask_token|layernorm\.(weight|bias)")
_BLOCK_INDEX_PATTERN = re.compile(r"encoder\.layer\.(\d+)\.")


def load_dinov2_weights(model: Yolo, tensors: dict[str, np.ndarray]) -> int:
    """Assign `tensors` to the vision transformer in `model`.

    Args:
        model: Its first weighted layers are the backbone, which may omit the last blocks.
        tensors: The values by name. The dictionary is not modified.

    Returns:
        How many of the first `weighted_layers` were assigned.

    Raises:
        KeyError: If a tensor is missing.
        ValueError: If a tensor is unexpected, or has another shape.
    """
    remaining_tensors = dict(tensors)
    embedding, *layers = model.weighted_layers
    blocks = [layer for layer in layers if isinstance(layer, TransformerBlock)]
    _assign_embedding(embedding, remaining_tensors)
    for index, block in enumerate(blocks):
        _assign_block(block, remaining_tensors, f"encoder.layer.{index}")
    for name in remaining_tensors:
        block_match = _BLOCK_INDEX_PATTERN.match(name)
        is_in_omitted_block = block_match and int(block_match[1]) >= len(blocks)
        if not (is_in_omitted_block or _UNUSED_TENSOR_PATTERN.fullmatch(name)):
            raise ValueError(f"unexpected tensor {name}")
    return 1 + len(blocks)


def _assign_embedding(embedding: PatchEmbedding, tensors: dict[str, np.ndarray]) -> None:
    [positions] = tensors.pop("embeddings.position_embeddings")  # the class token's is first
    embedding.class_token.assign(tensors.pop("embeddings.cls_token").ravel() + positions[0])
    embedding.position_embedding.assign(positions[1:].reshape(embedding.position_embedding.shape))
    kernel, bias = _pop_weights(tensors, "embeddings.patch_embeddings.projection")
    kernel = _resize_patch_kernel(kernel, embedding.patch_size)
    embedding.projection.set_weights([kernel.reshape(-1, len(bias)), bias])


def _resize_patch_kernel(kernel: np.ndarray, patch_size: int) -> np.ndarray:
    """Fold a bilinear resize of the image into the kernel, so that it takes larger patches.

    This is exact: a reduction without antialiasing reads no pixel outside of its patch.

    Args:
        kernel: [columns, rows, 3, channels], with at most `patch_size` rows and columns.
        patch_size: The rows and columns of the result.

    Returns:
        [patch_size, patch_size, 3, channels], rows first.
    """
    kernel_size = len(kernel)
    sample_positions = (np.arange(kernel_size) + 0.5) * patch_size / kernel_size - 0.5
    distances = np.abs(sample_positions[:, np.newaxis] - np.arange(patch_size))
    resize_matrix = np.maximum(1 - distances, 0)  # [kernel_size, patch_size]
    return np.einsum("xyio,yr,xc->rcio", kernel, resize_matrix, resize_matrix, optimize=True)


def _assign_block(block: TransformerBlock, tensors: dict[str, np.ndarray], prefix: str) -> None:
    def pop_weights(name: str) -> list[np.ndarray]:
        return _pop_weights(tensors, f"{prefix}.{name}")

    def pop_scaled_weights(name: str, layer_scale_name: str) -> list[np.ndarray]:
        """Fold LayerScale, a factor on each output channel, into the kernel and the bias."""
        scale = tensors.pop(f"{prefix}.{layer_scale_name}.lambda1")
        return [weight * scale for weight in pop_weights(name)]

    query = pop_weights("attention.attention.query")
    key_kernel, key_bias = pop_weights("attention.attention.key")
    value = pop_weights("attention.attention.value")
    # The key's bias adds a constant to each query's logits, which softmax ignores. With it, they
    # reach 350, where bfloat16 has a resolution of 2.
    key = [key_kernel, np.zeros_like(key_bias)]
    fused_weights = [np.concat(parts, axis=-1) for parts in zip(query, key, value, strict=True)]
    block.attention_norm.set_weights(pop_weights("norm1"))
    block.query_key_value.set_weights(fused_weights)
    block.attention_output.set_weights(pop_scaled_weights("attention.output.dense", "layer_scale1"))
    block.mlp_norm.set_weights(pop_weights("norm2"))
    block.mlp_hidden.set_weights(pop_weights("mlp.fc1"))
    block.mlp_output.set_weights(pop_scaled_weights("mlp.fc2", "layer_scale2"))


def _pop_weights(tensors: dict[str, np.ndarray], module_name: str) -> list[np.ndarray]:
    """Remove and return a module's weight, with its axes reversed, and its bias."""
    return [tensors.pop(f"{module_name}.weight").T, tensors.pop(f"{module_name}.bias")]
