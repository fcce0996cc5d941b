"""The learning rate schedule, the time budget, the loss scale and the rows of the history."""

import tomllib

import pytest
from helpers.environment import PROJECT_DIRECTORY
from tf_yolo.training.checkpoint import TrainerState
from tf_yolo.training.config import TrainConfig
from tf_yolo.training.history_schedule import is_row_due
from tf_yolo.training.loss_scale import get_initial_loss_scale, update_loss_scale
from tf_yolo.training.lr_schedule import TrainingSchedule
from tf_yolo.training.time_budget import TimeBudget


def test_classic_schedule_has_the_expected_rates_stages_and_ema_decay():
    options = tomllib.loads((PROJECT_DIRECTORY / "data/configs/voc_classic.toml").read_text())
    schedule = TrainingSchedule(TrainConfig(**options), 600)
    assert schedule.count_steps(50) == 5000
    rates = [schedule.get_learning_rate(step, step / 5000) for step in (99, 199, 2600, 4999)]
    assert rates == pytest.approx([5e-5, 1e-4, 5.05e-5, 1e-6], rel=1e-3)
    assert [schedule.is_frozen_stage_complete(step, 0.4) for step in (1999, 2000)] == [False, True]
    assert schedule.get_ema_decay(0) == 0.1
    assert schedule.get_ema_decay(10**5) == 0.9995
    assert schedule.get_amortized_ema_decay(1) == 2 / 11
    decays = [schedule.get_amortized_ema_decay(10**5 + step) for step in range(4)]
    assert decays == [0.9995**4, 1, 1, 1]


def test_time_budget_reserves_at_most_half_for_the_final_validation(monkeypatch):
    times = iter([10, 10, 12, 12, 12, 200])
    monkeypatch.setattr(TimeBudget, "get_elapsed_seconds", lambda _: next(times))
    time_budget = TimeBudget()
    time_budget.end_setup()
    with time_budget.measure_step():
        pass
    time_budget.validation_seconds = 8
    assert time_budget.get_elapsed_fraction(minutes=1) == 2 / (60 - 10 - 2 - 8)
    time_budget.validation_seconds = 45
    assert time_budget.get_elapsed_fraction(minutes=1) == 2 / 25
    assert time_budget.get_elapsed_fraction(minutes=1) > 1


def test_loss_scale_halves_on_overflow_and_doubles_periodically():
    assert get_initial_loss_scale(TrainerState(), "bfloat16") == 1
    assert get_initial_loss_scale(TrainerState(), "float16") == 256
    assert get_initial_loss_scale(TrainerState(step=9, loss_scale=64), "float16") == 64
    assert update_loss_scale(TrainerState(step=499, loss_scale=64), is_finite=False) == 32
    assert update_loss_scale(TrainerState(step=499, loss_scale=64), is_finite=True) == 64
    assert update_loss_scale(TrainerState(step=500, loss_scale=64), is_finite=True) == 128
    assert update_loss_scale(TrainerState(step=500, loss_scale=256), is_finite=True) == 256


def test_history_row_count_is_bounded():
    schedule = TrainingSchedule(TrainConfig(batch_size=6), 16_551)
    steps = [step for step in range(1, schedule.count_steps(50)) if is_row_due(schedule, step)]
    assert steps[:3] == [25, 50, 75]
    assert len(steps) < 500
