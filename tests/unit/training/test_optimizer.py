import numpy as np
import pytest
from tf_yolo.training.optimizer import ModelEMA, Optimizer, Parameter
from tf_yolo.utils.framework import keras, tf

INITIAL_VALUES = np.float32([1, -2, 3])


def apply_gradients(weight_name, gradients, learning_rate, lr_multiplier=1, weight_decay=0):
    """Return the values of one weight after a step with each of `gradients`."""
    weight = keras.Variable(INITIAL_VALUES, name=weight_name)
    optimizer = Optimizer([Parameter(weight, lr_multiplier)], weight_decay)
    for gradient in gradients:
        optimizer.apply_gradients([tf.constant(gradient, tf.float32)], tf.constant(learning_rate))
    return weight.numpy()


@pytest.mark.parametrize("lr_multiplier", [1, 4])
def test_adam_matches_the_update_rule_of_the_paper(lr_multiplier):
    gradients = np.random.default_rng(0).normal(size=(20, 3))
    expected = INITIAL_VALUES.astype(float)
    first_moment = second_moment = np.zeros(3)
    for step, gradient in enumerate(gradients, start=1):
        first_moment = 0.9 * first_moment + 0.1 * gradient
        second_moment = 0.999 * second_moment + 0.001 * gradient**2
        step_size = 0.01 * lr_multiplier * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        expected -= step_size * first_moment / (np.sqrt(second_moment) + 1e-7)
    actual = apply_gradients("kernel", gradients, 0.01, lr_multiplier)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(("weight_name", "factor"), [("kernel", 0.95**2), ("bias", 1)])
def test_weight_decay_shrinks_only_kernels(weight_name, factor):
    actual = apply_gradients(weight_name, np.zeros((2, 3)), 0.1, weight_decay=0.5)
    np.testing.assert_allclose(actual, factor * INITIAL_VALUES, rtol=1e-6)


@pytest.mark.parametrize("shape", [(3, 3, 4, 8), (1, 1, 4, 16)])
def test_muon_matches_the_newton_schulz_iteration_on_singular_values(shape):
    gradients = np.random.default_rng(0).normal(size=(3, *shape)).astype(np.float32)
    weight = keras.Variable(np.zeros(shape, np.float32), name="kernel")
    optimizer = Optimizer([Parameter(weight, 2, uses_muon=True)], weight_decay=0)
    expected = momentum = np.zeros(shape)
    for gradient in gradients:
        optimizer.apply_gradients([tf.constant(gradient)], tf.constant(0.01))
        momentum = 0.95 * momentum + 0.05 * gradient
        matrix = (0.95 * momentum + 0.05 * gradient).reshape(-1, shape[-1])
        left, values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
        for _ in range(5):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        update = 0.2 * np.sqrt(max(matrix.shape)) * (left * values) @ right
        expected = expected - 0.02 * update.reshape(shape)
    np.testing.assert_allclose(weight.numpy(), expected, atol=1e-5)


def test_muon_ignores_a_zero_gradient():
    weight = keras.Variable(np.ones((4, 2), np.float32), name="kernel")
    optimizer = Optimizer([Parameter(weight, 1, uses_muon=True)], weight_decay=0)
    optimizer.apply_gradients([tf.zeros((4, 2))], tf.constant(0.1))
    np.testing.assert_array_equal(weight.numpy(), 1)


def test_ema_averages_trainable_weights_and_statistics():
    model, ema_model = (
        keras.Sequential([keras.Input((1,)), keras.layers.BatchNormalization()]) for _ in range(2)
    )
    model.set_weights(np.float32([[11], [20], [30], [41]]))
    ModelEMA(model, ema_model).update(decay=0.9)
    np.testing.assert_allclose(ema_model.get_weights(), [[2], [2], [3], [5]], rtol=1e-6)
