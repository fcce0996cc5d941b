"""An image classifier on top of a backbone, for pretraining. Shapes use N images and K classes."""

from .common import FeatureMaps, Tensor, get_coarsest_feature_map
from .layers.dense import DenseBlock
from .utils.framework import keras, tf


def build_head(features: FeatureMaps, output_channels: list[int]) -> list[Tensor]:
    """Return one raw output with a logit per class, [N, 1, 1, K]."""
    x = get_coarsest_feature_map(features)
    x = keras.layers.GlobalAveragePooling2D(keepdims=True)(x)
    return [DenseBlock(output_channels[0], activation="linear", is_output_layer=True)(x)]


def decode_predictions(raw_output: tf.Tensor, input_size: int) -> tf.Tensor:
    """Return one box around the whole input, [N, 1, 1, 1, 5 + K], so that `Detector` can run it."""
    class_probabilities = tf.nn.softmax(tf.cast(raw_output, tf.float32))[:, tf.newaxis]
    box_and_objectness = [input_size / 2, input_size / 2, input_size, input_size, 1]
    broadcast_box = 0 * class_probabilities[..., :1] + box_and_objectness
    return tf.concat([broadcast_box, class_probabilities], axis=-1)
