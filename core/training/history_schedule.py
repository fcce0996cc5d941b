"""Which steps add a row to history.csv. That depends on the step alone, not on the run's length."""

from .lr_schedule import TrainingSchedule

MIN_STEPS_PER_ROW = 25
ROWS_PER_INTERVAL = 100  # then the interval doubles, so the row count grows logarithmically


def is_row_due(schedule: TrainingSchedule, step: int) -> bool:
    """Return whether a row follows `step` steps: at an epoch's end, or within a long epoch."""
    epoch = int(schedule.count_epochs(step))
    previous_epoch = int(schedule.count_epochs(step - 1))
    epoch_interval = _get_interval(epoch, 1)
    if epoch // epoch_interval > previous_epoch // epoch_interval:
        return True
    step_interval = _get_interval(step, MIN_STEPS_PER_ROW)
    return step % step_interval == 0 and schedule.count_steps(1) >= 2 * step_interval


def _get_interval(position: int, interval: int) -> int:
    while position > ROWS_PER_INTERVAL * interval:
        interval *= 2
    return interval
