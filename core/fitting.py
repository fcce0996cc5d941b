"""What Keras's `compile`, `fit` and `evaluate` need from the model. train.py does not use it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from .config import LossConfig
from .ground_truth import GroundTruth
from .heads import Head
from .layers.blocks import ConvBlock
from .layers.graph import flatten_layers
from .loss import Losses
from .utils.errors import YoloError, check_value
from .utils.framework import keras, tf


class FittableModel(keras.Model):
    """The base class of `Yolo`, which defines the attributes and the abstract members."""

    network: keras.Model
    loss_config: LossConfig

    @property
    def head(self) -> Head:
        raise NotImplementedError

    @property
    def weighted_layers(self) -> list[keras.Layer]:
        raise NotImplementedError

    def compute_losses(
        self, images: tf.Tensor, ground_truth: GroundTruth, training: bool = False
    ) -> Losses:
        raise NotImplementedError

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "trainable":
            # TensorFlow skips the assignment of an unchanged value, which would unfreeze nothing.
            super().__setattr__(name, not value)
        super().__setattr__(name, value)

    def compile(self, optimizer: Any = "adam", loss: None = None, **kwargs: Any) -> None:
        """Configure `fit` as `keras.Model.compile` does. The head defines the loss and metrics."""
        check_value(loss is None, "loss", loss, "None; set `model.loss_config` instead")
        for name in ("metrics", "weighted_metrics", "loss_weights"):
            check_value(not kwargs.get(name), name, kwargs.get(name), "None for this model")
        super().compile(optimizer, **kwargs)
        self._loss_term_trackers = [keras.metrics.Mean(name) for name in self.head.loss_names]

    def get_compile_config(self) -> dict[str, Any]:
        """Add what is frozen, since the optimizer's state belongs to the trainable weights."""
        if not self.compiled:
            return {}
        layers = flatten_layers(self.weighted_layers)
        return {
            "arguments": super().get_compile_config(),
            "trainable_layers": [layer.trainable for layer in layers],
            "trainable_weights": [weight.trainable for weight in self.network.weights],
            "momentums": [layer.momentum for layer in layers if isinstance(layer, ConvBlock)],
            "loss_config": asdict(self.loss_config),
        }

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Restore `get_compile_config`, so that `fit` continues after `keras.models.load_model`."""
        layers = flatten_layers(self.weighted_layers)
        for layer, trainable in zip(layers, config["trainable_layers"], strict=True):
            layer.trainable = trainable
        for weight, trainable in zip(
            self.network.weights, config["trainable_weights"], strict=True
        ):
            weight.trainable = trainable
        blocks = [layer for layer in layers if isinstance(layer, ConvBlock)]
        for block, momentum in zip(blocks, config["momentums"], strict=True):
            block.momentum = momentum
        self.loss_config = LossConfig(**config["loss_config"])
        self.compile(**keras.saving.deserialize_keras_object(config["arguments"]))
        self.optimizer.build(self.trainable_weights)

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        """Train as `keras.Model.fit` does. `x` yields `(images, ground_truth)` batches."""
        if isinstance(x, tf.data.Dataset):
            kwargs.setdefault("shuffle", False)  # Keras warns about its own default
        if self.compiled and not self.optimizer.built:  # or the step is traced twice
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_weights)
        with _unwrap_yolo_errors():
            return super().fit(x, *args, **kwargs)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """Return the loss and its terms as `keras.Model.evaluate` does. It computes no mAP."""
        with _unwrap_yolo_errors():
            return super().evaluate(*args, **kwargs)

    def apply_gradients(self, optimizer: keras.Optimizer, gradients: Sequence[tf.Tensor]) -> None:
        """Update `trainable_weights`, with each layer's `lr_multiplier` on its kernel.

        A Keras optimizer has one learning rate, which is too high for YOLOv1's dense layers.

        Args:
            optimizer: Any Keras optimizer.
            gradients: One per weight of `trainable_weights`.
        """
        blocks = [
            layer
            for layer in flatten_layers(self.weighted_layers)
            if isinstance(layer, ConvBlock) and layer.kernel.trainable and layer.lr_multiplier != 1
        ]
        previous_kernels = [tf.identity(block.kernel.value) for block in blocks]
        optimizer.apply_gradients(zip(gradients, self.trainable_weights, strict=True))
        for block, previous_kernel in zip(blocks, previous_kernels, strict=True):
            update = block.kernel.value - previous_kernel
            block.kernel.assign(previous_kernel + block.lr_multiplier * update)

    def train_step(self, data: tuple[tf.Tensor, GroundTruth]) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            loss = self._compute_and_track_loss(data, training=True)
            # A distribution strategy sums the gradients of its replicas.
            replica_count = tf.distribute.get_strategy().num_replicas_in_sync
            scaled_loss = self.optimizer.scale_loss(loss / replica_count)
        gradients = tape.gradient(scaled_loss, self.trainable_weights)
        self.apply_gradients(self.optimizer, gradients)
        return self.get_metrics_result()

    def test_step(self, data: tuple[tf.Tensor, GroundTruth]) -> dict[str, tf.Tensor]:
        self._compute_and_track_loss(data, training=False)
        return self.get_metrics_result()

    def _compute_and_track_loss(
        self, data: tuple[tf.Tensor, GroundTruth], training: bool
    ) -> tf.Tensor:
        is_sequence = isinstance(data, tuple | list)
        if not is_sequence or len(data) != 2:
            received = f"{len(data)} values" if is_sequence else type(data).__name__
            raise YoloError(
                "Each batch must be (images, ground_truth), without sample weights, "
                f"not {received}."
            )
        images, ground_truth = data
        losses = self.compute_losses(images, ground_truth, training)
        losses["loss"] = tf.add_n([*losses.values(), *self.losses])  # with any regularizers
        for metric in self.metrics:
            if metric.name in losses:
                metric.update_state(losses[metric.name], sample_weight=tf.shape(images)[0])
        return losses["loss"]


@contextmanager
def _unwrap_yolo_errors() -> Iterator[None]:
    """TensorFlow converts an error that Python raises inside a graph to an `OpError`."""
    try:
        yield
    except tf.errors.OpError as error:
        if match := re.search(rf"{YoloError.__name__}: (.*)", error.message):
            raise YoloError(match[1]) from None
        raise
