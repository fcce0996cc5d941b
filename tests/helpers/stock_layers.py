"""Backbones of stock Keras layers, and of layers that Darknet cannot express."""

from tf_yolo.common import conv, max_pool
from tf_yolo.layers.blocks import ConvBlock, RgbToGrayscale
from tf_yolo.structures.architectures import ARCHITECTURES, TINY_ANCHORS, ArchitectureSpec
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.utils.framework import keras
from tf_yolo.yolov3 import build_prediction_layers

layers = keras.layers
ACTIVATION_NAMES = ["gelu", "hard_swish", "hard_sigmoid", "silu", "selu", "softsign", "mish"]


def register_backbone(monkeypatch, function_name):
    """Register an architecture with a backbone of this module, and return its `ModelConfig`."""
    architecture_spec = ArchitectureSpec(
        backbone=f"{__name__}:{function_name}",
        prediction_layers=f"{__name__}:build_single_scale",
        anchors=TINY_ANCHORS[:3],
        strides=(32,),
        darknet_exportable=True,  # so that the exporter has to inspect the layers
    )
    monkeypatch.setitem(ARCHITECTURES, "custom", architecture_spec)
    return ModelConfig.from_architecture("custom", ("a", "b"))


def build_single_scale(features, output_channels):
    return [build_prediction_layers(features[32], output_channels[0])]


def build_stem(image):
    return conv(max_pool(image, 32, stride=32), 8, 1)


def build_stateful_backbone(image):
    """Use layers with statistics, seed state, nested layers and two calls."""
    x = layers.BatchNormalization()(build_stem(image))
    x = layers.Dropout(0.1)(x)
    x = keras.Sequential([layers.LayerNormalization(), layers.Dropout(0.1), layers.Dense(8)])(x)
    x = layers.MultiHeadAttention(2, 4, dropout=0.1)(x, x)
    shared_layer = layers.Dense(8)
    return {32: shared_layer(shared_layer(x))}


def build_arithmetic_backbone(image):
    """Use the layers of current convolutional networks and vision transformers."""
    x = layers.Rescaling(2, -1)(image)
    x = layers.AveragePooling2D(4)(x)
    x = layers.Conv2D(8, 3, padding="same", dilation_rate=2)(x)
    x = layers.DepthwiseConv2D(3, padding="same", dilation_rate=2)(x)
    x = layers.SeparableConv2D(8, 3, strides=2)(layers.ZeroPadding2D(1)(x))
    x = layers.Conv2DTranspose(8, 2, strides=2)(x)
    x = layers.UpSampling2D(2, interpolation="bilinear")(x)
    x = layers.UpSampling2D(2)(x)
    x = layers.MaxPooling2D(32)(x)
    x = layers.BatchNormalization()(x)
    x = layers.GroupNormalization(2)(x)
    x = layers.LayerNormalization()(x)
    x = layers.RMSNormalization()(x)
    x = layers.UnitNormalization()(x)
    x = x + layers.MultiHeadAttention(2, 4)(x, x)
    x = x * layers.GlobalAveragePooling2D(keepdims=True)(x)
    x = layers.PReLU(shared_axes=[1, 2])(x)
    x = layers.Add()([layers.Activation(name)(x) for name in ACTIVATION_NAMES])
    return {32: layers.Dense(8)(x)}


class DoubledConvBlock(ConvBlock):
    def apply_kernel(self, x, kernel):
        return 2 * super().apply_kernel(x, kernel)


def build_stock_convolution(image):
    return {32: layers.Conv2D(8, 1)(build_stem(image))}


def build_stock_activation(image):
    return {32: layers.ReLU()(build_stem(image))}


def build_tensor_operation(image):
    return {32: keras.ops.tanh(build_stem(image))}


def build_block_subclass(image):
    return {32: DoubledConvBlock(8, 1)(build_stem(image))}


def build_shared_block(image):
    block = ConvBlock(8, 1)
    return {32: block(block(build_stem(image)))}


def build_even_kernel(image):
    return {32: ConvBlock(8, 2)(build_stem(image))}


def build_spatial_concatenation(image):
    x = build_stem(image)
    return {32: layers.Concatenate(axis=1)([x, x])}


def build_grayscale_input(image):
    return {32: build_stem(RgbToGrayscale()(image))}
