"""What a run computes, and which model it saves."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers.training import (
    CHECKPOINT_MANAGER,
    CONSTANT_LOSSES,
    compare_arrays,
    disable_curves,
    mock_validation_scores,
    read_history,
    read_model_weights,
    record_steps,
)
from tf_yolo.formats.model_files import load_model
from tf_yolo.training.time_budget import TimeBudget
from tf_yolo.training.train_step import TrainStep
from tf_yolo.training.weights import TrainingWeights
from tf_yolo.utils.framework import tf


@pytest.fixture
def train_arguments(synthetic_dataset, minimal_checkpoint):
    """A run of two short steps per epoch, in which every layer is trained."""
    arguments = ["train", "--train", synthetic_dataset, "--weights", minimal_checkpoint]
    arguments += ["--batch-size", 4, "--window", 0, "--frozen-layers", 0]
    return [*arguments, "--no-freeze-batch-norm", "--no-rescale-kernels"]


def assert_model_is_interpolated(initial_path, fraction):
    ema_weights = CHECKPOINT_MANAGER.load_checkpoint().arrays["average"]
    weights = zip(read_model_weights(), read_model_weights(initial_path), ema_weights, strict=True)
    for saved, initial, ema in weights:
        assert np.abs(initial - ema).max() > 1e-4
        np.testing.assert_allclose(saved, fraction * initial + (1 - fraction) * ema, 1e-5, 1e-6)


def test_timed_run_compiles_few_sizes_and_does_not_count_compilation_as_steps(
    run_command, train_arguments, shapes_dataset, monkeypatch
):
    clock = SimpleNamespace(seconds=0.0)
    compiled_shapes = set()

    def simulate_step(self, batches, *_, **__):
        shape = batches[0].images.shape
        clock.seconds += 1 if shape in compiled_shapes else 20
        compiled_shapes.add(shape)
        return CONSTANT_LOSSES

    monkeypatch.setattr(TimeBudget, "get_elapsed_seconds", lambda _: clock.seconds)
    monkeypatch.setattr(TrainStep, "__call__", simulate_step)
    arguments = ["--train", shapes_dataset, "--val", "none", "--xla", "--multi-scale", 64, 256]
    run_command(*train_arguments, *arguments, "--minutes", 3)
    assert len(compiled_shapes) == 2
    assert 135 <= CHECKPOINT_MANAGER.load_checkpoint().trainer_state.step <= 140


def test_xla_input_shape_is_independent_of_the_box_count(
    run_command, train_arguments, small_checkpoint, synthetic_dataset, monkeypatch
):
    first_path, second_path, *_ = sorted(synthetic_dataset.glob("JPEGImages/*.jpg"))
    box = " 20,20,90,90,1"
    Path("list.txt").write_text(f"{first_path}{box}\n{second_path}{box * 40}")
    Path("classes.names").write_text("circle\nsquare\ntriangle")
    initialize_step = TrainStep.__init__
    box_counts = []

    def initialize_with_spy(self, *arguments):
        initialize_step(self, *arguments)
        compute_gradients = self._compute_gradients_with_xla

        def record_box_count(batch, loss_scale):
            tf.numpy_function(box_counts.append, [tf.shape(batch.targets.boxes)[1]], [])
            return compute_gradients(batch, loss_scale)

        self._compute_gradients_with_xla = record_box_count

    monkeypatch.setattr(TrainStep, "__init__", initialize_with_spy)
    arguments = ["--train", "list.txt", "--xla", "--batch-size", 1, "--size", 64, "--epochs", 1]
    run_command(*train_arguments, *arguments, "--weights", small_checkpoint)
    assert box_counts == [box_counts[0]] * 3
    assert CHECKPOINT_MANAGER.load_checkpoint().trainer_state.skipped_step_count == 0


def test_each_command_reads_the_default_output_of_the_previous_one(
    run_command, run_evaluate, run_expecting_error, synthetic_dataset, shapes_keras
):
    run_command("annotate", "--data_path", synthetic_dataset)
    assert "voc_test.txt" in run_command("train", "--weights", shapes_keras, "--epochs", 1).err
    for name in ("batch.jpg", "curves.png", "settings.toml", "logs"):
        assert (CHECKPOINT_MANAGER.directory / name).exists()
    checkpoint = CHECKPOINT_MANAGER.load_checkpoint()
    assert not checkpoint.trainer_state.has_best_score  # the test list selects no model

    # The same interpolated weights are validated, saved and frozen.
    arrays = checkpoint.arrays
    weights = zip(read_model_weights(), arrays["start"], arrays["average"], strict=True)
    for saved, initial, ema in weights:
        np.testing.assert_array_equal(saved, ema + 0.75 * (initial - ema))
    run_command("freeze")
    logged_score = float(read_history()[-1]["map"])
    assert logged_score == pytest.approx(run_evaluate()["map_all_point"], abs=1e-3)
    assert logged_score > 0.8
    output = run_command("detect", synthetic_dataset / "JPEGImages").out
    assert output.startswith("checkpoint/model.pb: darknet-cfg")
    assert "--overwrite" in run_expecting_error("train")


def test_frozen_stage_updates_only_the_output_layers(
    run_command, train_arguments, small_checkpoint, monkeypatch
):
    states = record_steps(monkeypatch)
    run_command(
        *train_arguments, "--weights", small_checkpoint, "--epochs", 2, "--frozen-epochs", 1
    )
    initial, after_first_step, after_frozen_stage, after_unfreezing = states
    assert compare_arrays(initial["weights"], after_frozen_stage["weights"]).count(False) == 4
    assert not any(compare_arrays(after_frozen_stage["weights"], after_unfreezing["weights"]))

    # The EMA starts from the loaded weights, ramps up, and includes the statistics.
    assert all(compare_arrays(initial["average"], read_model_weights(small_checkpoint)))
    expected = 0.1 * initial["weights"][-1] + 0.9 * after_first_step["weights"][-1]
    np.testing.assert_allclose(after_first_step["average"][-1], expected, atol=1e-6)
    assert not any(compare_arrays(after_frozen_stage["average"], after_unfreezing["average"]))


def test_freeze_huge_kernels_still_trains_their_batch_norm(
    run_command, train_arguments, minimal_checkpoint, monkeypatch
):
    layers = load_model(minimal_checkpoint).weighted_layers
    max_size = max(layer.kernel.numpy().size for layer in layers if not layer.is_output_layer)
    monkeypatch.setattr("tf_yolo.layers.blocks.HUGE_KERNEL_MIN_PARAMS", max_size)
    run_command(*train_arguments, "--epochs", 1, "--freeze-huge-kernels")
    run_command("train", "--resume", "--epochs", 2)
    initial_weights = read_model_weights(minimal_checkpoint)
    is_unchanged = compare_arrays(
        initial_weights, CHECKPOINT_MANAGER.load_checkpoint().arrays["weights"]
    )
    assert {initial_weights[index].size for index in np.flatnonzero(is_unchanged)} == {max_size}


def test_weight_decay_option_shrinks_the_kernels(run_command, train_arguments, minimal_checkpoint):
    # Adam's own update is at most the learning rate, which is negligible beside this decay.
    arguments = ["--learning-rate", 1e-6, "--warmup-epochs", 0, "--weight-decay", 1e5]
    run_command(*train_arguments, *arguments, "--epochs", 1)
    trained_weights = CHECKPOINT_MANAGER.load_checkpoint().arrays["weights"]
    for initial, trained in zip(
        read_model_weights(minimal_checkpoint), trained_weights, strict=True
    ):
        if initial.ndim == 4:
            np.testing.assert_allclose(trained, 0.9**2 * initial, atol=1e-4)


def test_model_with_the_best_validation_score_is_saved(
    run_command, train_arguments, synthetic_dataset, monkeypatch
):
    states = record_steps(monkeypatch)
    disable_curves(monkeypatch)
    mock_validation_scores(monkeypatch, 0.1, 0.2, 0.6, 0.4)
    run_command(*train_arguments, "--val", synthetic_dataset, "--epochs", 3)
    assert [row["map"] for row in read_history()] == ["0.2", "0.6", "0.4"]
    assert all(compare_arrays(read_model_weights(), states[4]["average"]))


def test_initial_weights_are_saved_if_validation_never_improves(
    run_command, train_arguments, minimal_checkpoint, synthetic_dataset, monkeypatch
):
    disable_curves(monkeypatch)
    mock_validation_scores(monkeypatch, 0.7, 0.2, 0.6)
    output = run_command(*train_arguments, "--val", synthetic_dataset, "--epochs", 2).err
    warning = output.rpartition("warning: ")[2]
    assert "70.0" in warning
    assert "checkpoint/model.keras" in warning
    assert all(compare_arrays(read_model_weights(), read_model_weights(minimal_checkpoint)))


@pytest.mark.parametrize(("scores", "fraction"), [((0.1, 0.6, 0.5), 0.25), ((0.1, 0.5, 0.6), 0)])
def test_validation_decides_whether_weights_are_interpolated(
    run_command,
    train_arguments,
    minimal_checkpoint,
    synthetic_dataset,
    monkeypatch,
    scores,
    fraction,
):
    disable_curves(monkeypatch)
    mock_validation_scores(monkeypatch, *scores)
    arguments = ["--val", synthetic_dataset, "--blend", 0.25, "--learning-rate", 0.01]
    run_command(*train_arguments, *arguments, "--epochs", 1)
    assert [row["map"] for row in read_history()] == ["0.6"]
    assert_model_is_interpolated(minimal_checkpoint, fraction)
    CHECKPOINT_MANAGER.model_path.unlink()  # as after a kill between saving the state and the model
    run_command("train", "--resume")
    assert_model_is_interpolated(minimal_checkpoint, fraction)


def test_resumed_run_without_validation_interpolates_the_initial_weights(
    run_command, train_arguments, minimal_checkpoint
):
    arguments = ["--val", "none", "--blend", 0.25, "--learning-rate", 0.01]
    run_command(*train_arguments, *arguments, "--epochs", 1)
    run_command("train", "--resume", "--epochs", 2)
    assert_model_is_interpolated(minimal_checkpoint, 0.25)


def test_non_finite_step_is_skipped_and_ten_in_a_row_stop_the_run(
    run_expecting_error, train_arguments, monkeypatch
):
    states = record_steps(monkeypatch, nan_steps=[1, *range(4, 99)])
    message = run_expecting_error(*train_arguments, "--epochs", 20)
    for group in states[1]:
        assert all(compare_arrays(states[1][group], states[2][group]))
    assert not any(compare_arrays(states[2]["weights"], states[3]["weights"]))
    assert read_history()[1]["skipped"] == "1"
    assert len(states) == 4 + 10
    assert "--learning-rate" in message
    assert message.count(".jpg") == 4
    saved_weights = read_model_weights()
    assert any(all(compare_arrays(saved_weights, states[step]["average"])) for step in (2, 4))


@pytest.mark.parametrize(
    "arguments",
    [
        ("--precision", "bfloat16", "--multi-scale", 32, 64),
        ("--precision", "float16", "--fit-anchors", "--size", 64),
    ],
)
def test_mixed_precision_updates_all_float32_weights(
    run_command, train_arguments, minimal_checkpoint, arguments
):
    run_command(*train_arguments, "--epochs", 1, *arguments)
    assert CHECKPOINT_MANAGER.load_checkpoint().trainer_state.skipped_step_count == 0
    saved_weights = read_model_weights()
    assert not any(compare_arrays(saved_weights, read_model_weights(minimal_checkpoint)))
    assert {weight.dtype for weight in saved_weights} == {np.dtype("float32")}


@pytest.mark.parametrize(
    "error",
    [
        tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor"),
        tf.errors.UnknownError(None, None, "RESOURCE_EXHAUSTED: Out of memory while trying"),
        tf.errors.InternalError(None, None, "Failed to allocate 1073741824 bytes"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_out_of_memory_error_suggests_accumulation_and_writes_nothing(
    run_expecting_error, train_arguments, monkeypatch, error
):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(TrainingWeights, "compile_step", raise_error)
    assert "--accumulate" in run_expecting_error(*train_arguments)
    assert not CHECKPOINT_MANAGER.settings_path.exists()
