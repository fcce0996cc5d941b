"""Dynamic loss scaling, which keeps small gradients within the range of float16."""

from .checkpoint import TrainerState

MAX_LOSS_SCALE = 256.0
STEPS_PER_DOUBLING = 500


def get_initial_loss_scale(state: TrainerState, precision: str) -> float:
    if precision != "float16":
        return 1
    return state.loss_scale if state.step else MAX_LOSS_SCALE


def update_loss_scale(state: TrainerState, is_finite: bool) -> float:
    """Return the scale after `state.step` steps: halved on overflow, and periodically doubled."""
    if not is_finite:
        return max(1, state.loss_scale / 2)
    if state.step % STEPS_PER_DOUBLING == 0:
        return min(2 * state.loss_scale, MAX_LOSS_SCALE)
    return state.loss_scale
