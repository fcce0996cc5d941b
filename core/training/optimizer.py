"""The optimizer, and the exponential moving average (EMA) of the weights."""

from collections.abc import Sequence
from typing import NamedTuple

from ..utils.framework import keras, tf
from .muon import compute_muon_update

BETA_1 = 0.9
BETA_2 = 0.999
EPSILON = 1e-7


class Parameter(NamedTuple):
    """A trainable weight, the factor on its learning rate, and its update rule."""

    weight: keras.Variable
    lr_multiplier: float
    uses_muon: bool = False


class Optimizer:
    """Adam or Muon for each parameter, with decoupled weight decay (AdamW) on kernels only.

    Adam uses TensorFlow's fused operation, which makes one pass over memory where Keras makes ten.
    Each replica updates its own copy, so it can run inside `tf.cond` under any strategy.

    Attributes:
        variables: The step count, the first moments and the second moments, in checkpoint order.
            Muon's momentum is the first moment.
    """

    def __init__(self, parameters: Sequence[Parameter], weight_decay: float) -> None:
        self._parameters = parameters
        self._weight_decay = weight_decay
        self._step_count = tf.Variable(0.0, trainable=False)
        self._first_moments = _create_slots(parameters)
        self._second_moments = _create_slots(parameters)
        self.variables = [self._step_count, *self._first_moments, *self._second_moments]

    def apply_gradients(self, gradients: Sequence[tf.Tensor], learning_rate: tf.Tensor) -> None:
        """Update the parameters in place. `gradients` has one entry per parameter."""
        step_count = self._step_count.assign_add(1.0)
        beta1_power = BETA_1**step_count
        beta2_power = BETA_2**step_count
        for index, (weight, lr_multiplier, uses_muon) in enumerate(self._parameters):
            if self._weight_decay and weight.name == "kernel":
                weight.assign(weight * (1 - learning_rate * self._weight_decay))
            if uses_muon:
                update = compute_muon_update(gradients[index], self._first_moments[index])
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=weight.value.handle, alpha=learning_rate * lr_multiplier, delta=update
                )
                continue
            tf.raw_ops.ResourceApplyAdam(
                var=weight.value.handle,
                m=self._first_moments[index].handle,
                v=self._second_moments[index].handle,
                beta1_power=beta1_power,
                beta2_power=beta2_power,
                lr=learning_rate * lr_multiplier,
                beta1=BETA_1,
                beta2=BETA_2,
                epsilon=EPSILON,
                grad=gradients[index],
            )


def _create_slots(parameters: Sequence[Parameter]) -> list[tf.Variable]:
    shapes = [parameter.weight.shape for parameter in parameters]
    return [tf.Variable(tf.zeros(shape), trainable=False) for shape in shapes]


class ModelEMA:
    """Moves all weights of `ema_model`, batch normalization statistics included, toward `model`."""

    def __init__(self, model: keras.Model, ema_model: keras.Model) -> None:
        self._weight_pairs = list(zip(ema_model.weights, model.weights, strict=True))
        self._interpolate = tf.function(self._interpolate_weights, autograph=False)

    def update(self, decay: float) -> None:
        """Set each averaged weight to decay x itself + (1 - decay) x the model's weight."""
        self._interpolate(tf.constant(1 - decay))

    def _interpolate_weights(self, fraction: tf.Tensor) -> None:
        for ema_weight, weight in self._weight_pairs:
            # This operation subtracts alpha x delta in place.
            tf.raw_ops.ResourceApplyGradientDescent(
                var=ema_weight.value.handle, alpha=fraction, delta=ema_weight - weight
            )
