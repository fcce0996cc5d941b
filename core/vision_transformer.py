"""Vision transformer backbones: from RGB images [N, H, W, 3] in 0..1 to one feature map."""

from collections.abc import Sequence

from .common import FeatureMaps, Tensor, concatenate
from .layers.blocks import ImageNetNormalization
from .layers.transformer import ChannelNormalization, PatchEmbedding, TransformerBlock

PATCH_SIZE = 16  # DINOv2's patches of 14 pixels are enlarged when its weights are loaded
TAPS = (4, 8, 12)  # the blocks whose outputs form the feature map, counted from 1


def build_dinov2_small(image: Tensor) -> FeatureMaps:
    """Build DINOv2's ViT-S (Oquab et al., 2023), without its final layer normalization."""
    return build_vision_transformer(image, channels=384, head_count=6, grid_size=37, taps=TAPS)


def build_vision_transformer(
    image: Tensor, channels: int, head_count: int, grid_size: int, taps: Sequence[int]
) -> FeatureMaps:
    """Embed the patches of an image, and apply a sequence of transformer blocks to them.

    Args:
        image: [N, H, W, 3].
        channels: The length of a token.
        head_count: The number of attention heads, which must divide `channels`.
        grid_size: The rows and columns of the stored position embedding.
        taps: The blocks whose outputs are returned, counted from 1. The largest is the depth.

    Returns:
        Those outputs, normalized and concatenated: {16: [N, H / 16, W / 16, taps x channels]}.
    """
    x = ImageNetNormalization()(image)
    patches, class_token = PatchEmbedding(channels, PATCH_SIZE, grid_size)(x)
    block_outputs = []
    for _ in range(max(taps)):
        patches, class_token = TransformerBlock(channels, head_count)([patches, class_token])
        block_outputs.append(patches)
    # The magnitude of the tokens grows with the depth.
    normalized_outputs = [ChannelNormalization()(block_outputs[tap - 1]) for tap in taps]
    return {PATCH_SIZE: concatenate(*normalized_outputs)}
