"""The update direction of Muon (Jordan et al., 2024): momentum, made orthogonal.

A kernel's gradient is dominated by a few directions. Giving all of them the same magnitude trains
new layers in fewer steps than Adam does.
"""

import math

from ..utils.framework import tf

MOMENTUM = 0.95
UPDATE_RMS = 0.2  # about that of Adam, so that both use one learning rate (Liu et al., 2025)
# Each iteration maps a singular value s to s x (a + b s^2 + c s^4), which moves it toward 1.
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_ITERATIONS = 5


def compute_muon_update(gradient: tf.Tensor, momentum: tf.Variable) -> tf.Tensor:
    """Update `momentum` in place, and return the step for a learning rate of 1.

    Args:
        gradient: Of a kernel [..., filters].
        momentum: The moving average of its earlier gradients.
    """
    new_momentum = momentum.assign(MOMENTUM * momentum + (1 - MOMENTUM) * gradient)
    nesterov_momentum = MOMENTUM * new_momentum + (1 - MOMENTUM) * gradient
    matrix = tf.reshape(nesterov_momentum, [-1, gradient.shape[-1]])
    scale = UPDATE_RMS * math.sqrt(max(matrix.shape))
    return tf.reshape(scale * orthogonalize_matrix(matrix), gradient.shape)


def orthogonalize_matrix(matrix: tf.Tensor) -> tf.Tensor:
    """Return `matrix` with its singular vectors unchanged, and its singular values near 1."""
    row_count, column_count = matrix.shape
    if row_count < column_count:
        return tf.transpose(orthogonalize_matrix(tf.transpose(matrix)))
    matrix = tf.math.divide_no_nan(matrix, tf.norm(matrix))

    # The iterations run on the small Gram matrix, so only two products involve `matrix` itself.
    gram = tf.matmul(matrix, matrix, transpose_a=True)
    identity = tf.eye(column_count)
    total_factor = identity
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        factor = a * identity + b * gram + c * gram @ gram
        total_factor = total_factor @ factor
        gram = factor @ gram @ factor
    return matrix @ total_factor
