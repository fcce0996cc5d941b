import os
from typing import NamedTuple

import pytest
from tf_yolo.inference.runtimes.tuning import RuntimeTuner, Tuning, select_tuning
from tf_yolo.utils.forking import OPENVINO_FORK_GUARD

from tf_yolo import YoloError


class TunableRuntime(NamedTuple):
    quick_start: bool
    in_bulk: bool

    def reconfigure_runtime(self, quick_start, in_bulk):
        return TunableRuntime(quick_start, in_bulk)


def create_tuner():
    tuning = select_tuning(1, is_tiled=False)
    return RuntimeTuner(TunableRuntime(*tuning), tuning)


def test_the_tuner_selects_what_the_commands_select():
    for image_count in (1, 29, 30, 5000):
        tuner = create_tuner()
        tuner.prepare_runtime(image_count, in_bulk=image_count > 1)
        assert tuner.runtime == select_tuning(image_count, is_tiled=False)


def test_small_calls_accumulate_and_each_reload_doubles_the_threshold():
    tuner = create_tuner()
    for _ in range(4):
        tuner.prepare_runtime(8, in_bulk=True)
    for _ in range(59):
        tuner.prepare_runtime(1, in_bulk=False)
    assert tuner.runtime == Tuning(quick_start=False, in_bulk=True)
    tuner.prepare_runtime(1, in_bulk=False)
    assert tuner.runtime == Tuning(quick_start=False, in_bulk=False)


def test_a_forked_worker_is_rejected_before_it_locks_or_reloads(monkeypatch):
    tuner = create_tuner()
    monkeypatch.setattr(OPENVINO_FORK_GUARD, "owner_pid", os.getppid())
    monkeypatch.delattr(tuner, "_lock")
    with pytest.raises(YoloError, match="spawn"):
        tuner.prepare_runtime(30, in_bulk=True)
