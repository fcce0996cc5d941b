"""The Keras model: a backbone and a head, built from a `ModelConfig`."""

import math
import pkgutil
from typing import Any

import numpy as np

from .common import FeatureMaps
from .config import DEFAULT_LOSS_CONFIG
from .fitting import FittableModel
from .ground_truth import GroundTruth, create_targets
from .heads import Head, create_head
from .layers.blocks import ConvBlock, is_output_layer, limit_parameter_count
from .layers.cfg_network import build_from_cfg
from .layers.convolution import needs_onednn_batch_workaround
from .layers.graph import flatten_layers, list_layers_in_order, seed_initializers
from .layers.transformer import TransformerBlock
from .loss import Losses
from .structures.architectures import ARCHITECTURES
from .structures.model_config import ModelConfig
from .utils.errors import YoloError
from .utils.forking import TENSORFLOW_FORK_GUARD
from .utils.framework import keras, tf
from .utils.tensors import convert_images_to_float


@keras.saving.register_keras_serializable("tf_yolo")
class Yolo(FittableModel):
    """Maps RGB images [N, H, W, 3] in 0..1 to the decoded predictions of each output.

    The kernels are zero until they are loaded. `create_model` initializes them for training.

    Attributes:
        model_config: The architecture, the classes and the anchors.
        network: The functional model from images to raw outputs.
        pretrained_layer_count: How many of the first `weighted_layers` have trained weights.
        loss_config: The assignment and loss options of `compute_losses` and `fit`.
    """

    def __init__(
        self, model_config: ModelConfig, pretrained_layer_count: int | None = None
    ) -> None:
        """`pretrained_layer_count` defaults to all layers."""
        TENSORFLOW_FORK_GUARD.check_process()
        super().__init__(name="yolo", dtype="float32")
        self.model_config = model_config
        with limit_parameter_count():
            self.network, layers, features = _build_network(self.head)
        self._feature_maps = tuple(features.items())  # Keras cannot track a dict with int keys
        # Keras saves a layer under the alphabetically first attribute that reaches it. Model files
        # therefore depend on this name, and on no other attribute sorting before it.
        self.convolutions = [layer for layer in layers if layer.weights]
        _check_weights_are_float(self.convolutions)
        if pretrained_layer_count is None:
            pretrained_layer_count = len(self.convolutions)
        self.pretrained_layer_count = pretrained_layer_count
        self.loss_config = DEFAULT_LOSS_CONFIG
        self.supports_jit = False  # `fit` assigns the targets in NumPy, which XLA cannot compile
        self.built = True

    @property
    def head(self) -> Head:
        return create_head(self.model_config)

    @property
    def weighted_layers(self) -> list[keras.Layer]:
        """Every layer that has weights, in Darknet's order."""
        return list(self.convolutions)

    @property
    def is_fully_pretrained(self) -> bool:
        """Whether all layers have trained weights, as opposed to the backbone only."""
        return self.pretrained_layer_count == len(self.convolutions)

    def call(self, images: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        raw_outputs = self._compute_raw_outputs(convert_images_to_float(images), training)
        return self.head.decode_predictions(raw_outputs)

    def compute_losses(
        self, images: tf.Tensor, ground_truth: GroundTruth, training: bool = False
    ) -> Losses:
        """Run the network, assign the targets, and return the loss terms by name.

        Args:
            images: RGB [N, H, W, 3], as floats in 0..1 or as uint8.
            ground_truth: `boxes` [N, M, 4] as xyxy in input pixels, `class_ids` [N, M], and
                optionally `difficult` [N, M]. They are ragged, or padded with zero boxes.
            training: Whether this is a training step. It updates batch normalization.

        Returns:
            Scalars that are averaged over the images. Their sum is the loss to minimize.
        """
        if training:
            self.pretrained_layer_count = len(self.convolutions)
        images = convert_images_to_float(images)
        self._check_image_shape(images.shape)
        targets = create_targets(images, ground_truth, self.head, self.loss_config)
        raw_outputs = self._compute_raw_outputs(images, training)
        return self.head.compute_loss(raw_outputs, targets, self.loss_config)

    def get_backbone(self) -> keras.Model:
        """Return a model from images to feature maps by stride. It shares this model's layers."""
        return keras.Model(self.network.inputs[0], dict(self._feature_maps), name="backbone")

    def _compute_raw_outputs(self, images: tf.Tensor, training: bool) -> list[tf.Tensor]:
        if images.shape[0] is not None or not needs_onednn_batch_workaround():
            return keras.tree.flatten(self.network(images, training=training))
        # `ConvBlock` detects a batch of one only if the shape is static.
        image_count = tf.shape(images)[0]
        indices = tf.range(tf.maximum(image_count, 2)) % image_count
        raw_outputs = self.network(tf.gather(images, indices), training=training)
        return [raw_output[:image_count] for raw_output in keras.tree.flatten(raw_outputs)]

    def _check_image_shape(self, shape: tf.TensorShape) -> None:
        if not shape.is_compatible_with(self.network.input_shape):
            raise YoloError(f"images must have the shape {self.network.input_shape}, not {shape}")
        divisibility = self.model_config.size_divisibility
        if shape.rank and any(length and length % divisibility for length in shape[1:3]):
            raise YoloError(
                f"images must have a height and width divisible by {divisibility}, not {shape}"
            )

    def get_config(self) -> dict[str, Any]:
        return {
            "description": self.model_config.to_json(),
            "pretrained_layer_count": self.pretrained_layer_count,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Yolo:
        model_config = ModelConfig.from_json(config["description"], "config")
        return cls(model_config, config.get("pretrained_layer_count"))


def _build_network(head: Head) -> tuple[keras.Model, list[keras.Layer], FeatureMaps]:
    """Return the model from images to raw outputs, its layers in order, and its feature maps."""
    model_config = head.model_config
    width, height = model_config.fixed_input_size or (None, None)
    image = keras.Input((height, width, 3))
    if model_config.darknet_config:
        output_channels = head.count_output_channels()
        raw_outputs, layers, features = build_from_cfg(
            model_config.darknet_config, image, output_channels
        )
    else:
        build_backbone = pkgutil.resolve_name(ARCHITECTURES[model_config.architecture].backbone)
        features = build_backbone(image)
        raw_outputs = head.build_layers(features)
        layers = list_layers_in_order(raw_outputs)
    return keras.Model(image, raw_outputs), layers, features


def _check_weights_are_float(layers: list[keras.Layer]) -> None:
    for layer in layers:
        for weight in layer.weights:
            if weight.dtype != "float32":
                raise YoloError(
                    f"Weight {weight.name} of layer {layer.name} has dtype {weight.dtype}. Only "
                    "float32 weights can be trained, averaged and frozen."
                )


def create_model(model_config: ModelConfig, seed: int = 0) -> Yolo:
    """Return an untrained model with random kernels, and with its head's bias prior."""
    with seed_initializers(seed):
        model = Yolo(model_config, pretrained_layer_count=0)
    rng = np.random.default_rng(seed)
    for layer in flatten_layers(model.weighted_layers):
        if isinstance(layer, ConvBlock):  # other layers have run their own initializers
            _initialize_kernel(layer, rng)
    for layer, bias in zip(get_output_layers(model), get_initial_biases(model), strict=True):
        layer.bias.assign(bias)
    return model


def _initialize_kernel(block: ConvBlock, rng: np.random.Generator) -> None:
    # Batch normalization cancels a kernel's scale, so a smaller kernel than He's trains faster.
    # An output layer with a reduced learning rate starts smaller, or its noise would persist.
    gain = block.lr_multiplier if block.is_output_layer else 1
    fan_in = math.prod(block.kernel.shape[:-1])
    limit = math.sqrt(gain / fan_in)
    block.kernel.assign((rng.random(block.kernel.shape, np.float32) - 0.5) * (2 * limit))


def get_initial_biases(model: Yolo) -> list[np.ndarray]:
    """Return the bias of each output layer before training."""
    biases = []
    for channel_indices in model.head.get_output_channel_indices():
        bias = np.zeros(channel_indices.max() + 1, np.float32)
        bias[channel_indices] = model.head.get_bias_prior()
        biases.append(bias)
    return biases


def get_output_layers(model: Yolo) -> list[ConvBlock]:
    return [layer for layer in model.weighted_layers if is_output_layer(layer)]


def get_ordered_weights(model: Yolo) -> list[keras.Variable]:
    """Return all weights in the order of `weighted_layers`, which does not depend on Keras."""
    return [weight for layer in model.weighted_layers for weight in layer.weights]


def get_feature_map_sizes(model: Yolo) -> list[int]:
    """Return the number of positions in the output of each weighted layer, at the input size."""
    width, height = model.model_config.get_input_size()
    layer_outputs = [keras.tree.flatten(layer.output)[0] for layer in model.weighted_layers]
    probe = keras.Model(model.network.inputs[0], layer_outputs)
    output_specs = probe.compute_output_spec(keras.KerasTensor((1, height, width, 3)))
    return [math.prod(spec.shape[1:-1]) for spec in keras.tree.flatten(output_specs)]


def count_flops(model: Yolo) -> int:
    """Count the multiplications and additions of kernels and attention, for one input image."""
    flop_count = 0
    position_counts = get_feature_map_sizes(model)
    for layer, position_count in zip(model.weighted_layers, position_counts, strict=True):
        if isinstance(layer, TransformerBlock):
            flop_count += layer.count_attention_flops(position_count)
        for weight in layer.weights:
            if weight.name != "kernel":
                continue
            is_shared = weight.ndim <= 4  # a locally connected kernel has a position axis
            flop_count += 2 * math.prod(weight.shape) * (position_count if is_shared else 1)
    return flop_count
