"""Training that is killed, interrupted, or distributed over processes and devices."""

import json
import signal
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from helpers.training import read_model_weights
from tf_yolo.formats.model_files import load_model
from tf_yolo.model import get_ordered_weights
from tf_yolo.training.checkpoint import CheckpointManager

# Runs tf-yolo on DEVICE_COUNT logical CPUs, and saves the weights of each replica at the end.
REPLICA_SCRIPT = """
import os
import numpy as np
from tf_yolo.utils.framework import tf
from tf_yolo.cli import main
from tf_yolo.model import get_ordered_weights
from tf_yolo.training.trainer import Trainer

devices = [tf.config.LogicalDeviceConfiguration()] * int(os.environ["DEVICE_COUNT"])
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], devices)
train = Trainer.train

def train_and_save_replicas(trainer, *arguments):
    train(trainer, *arguments)
    replicas = zip(*(weight.value.values for weight in get_ordered_weights(trainer.weights.model)))
    for replica_id, weights in zip(trainer.distributed.local_replica_ids, replicas):
        np.save(f"replica_{replica_id}.npy", np.concatenate([*map(np.ravel, weights)]))

Trainer.train = train_and_save_replicas
main()
"""


@pytest.fixture
def train_arguments(synthetic_dataset, minimal_checkpoint):
    arguments = ["train", "--train", synthetic_dataset, "--weights", minimal_checkpoint]
    return [*arguments, "--size", 64, "--batch-size", 4]


def load_checkpoint(directory):
    return CheckpointManager(Path(directory)).load_checkpoint()


def flatten_arrays(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def read_flat_weights(directory):
    return flatten_arrays(load_checkpoint(directory).arrays["weights"])


def wait_for_checkpoint(process, directory):
    while not Path(directory, "state.npz").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def wait_for_success(*processes):
    for process in processes:
        _, stderr = process.communicate(timeout=300)
        assert process.returncode == 0, stderr


def start_workers(spawn_python, *arguments):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]}
    workers = []
    for index in range(2):
        tf_config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        environment = {"DEVICE_COUNT": "1", "TF_CONFIG": tf_config}
        workers.append(spawn_python("-c", REPLICA_SCRIPT, *arguments, **environment))
    return workers


def test_terminated_then_killed_run_resumes_to_the_uninterrupted_weights(
    run_command, spawn_python, train_arguments
):
    train_arguments += ["--epochs", 30, "--frozen-epochs", 3, "--precision", "float32"]
    train_arguments += ["--multi-scale", 32, 64, "--mosaic", 0.5]
    run_command(*train_arguments, "--output", "uninterrupted")

    process = spawn_python("-m", "tf_yolo", *train_arguments, "--output", "resumed run")
    wait_for_checkpoint(process, "resumed run")
    process.terminate()
    assert "tf-yolo train --resume --output 'resumed run'" in process.communicate()[0]

    process = spawn_python("-m", "tf_yolo", "train", "--resume", "--output", "resumed run")
    assert any(line.startswith("epoch") for line in process.stderr)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert load_checkpoint("resumed run").trainer_state.step < 60
    run_command("train", "--resume", "--output", "resumed run")

    expected = load_checkpoint("uninterrupted")
    actual = load_checkpoint("resumed run")
    for group in ("weights", "average", "optimizer"):
        expected_values = flatten_arrays(expected.arrays[group])
        np.testing.assert_array_equal(flatten_arrays(actual.arrays[group]), expected_values)
    for row in expected.trainer_state.history + actual.trainer_state.history:
        del row["minutes"]
    assert actual.trainer_state.history == expected.trainer_state.history


def test_accumulation_devices_and_workers_give_the_single_device_weights(
    run_command, spawn_python, train_arguments, minimal_checkpoint
):
    train_arguments += ["--freeze-batch-norm", "--no-rescale-kernels", "--precision", "float32"]
    train_arguments += ["--epochs", 15, "--learning-rate", 1e-6]
    run_command(*train_arguments, "--output", "single")
    expected_weights = read_flat_weights("single")
    initial_weights = flatten_arrays(read_model_weights(minimal_checkpoint))
    tolerance = 0.01 * np.linalg.norm(expected_weights - initial_weights)

    def assert_expected_weights(directory, replica_count):
        weights = read_flat_weights(directory)
        assert np.linalg.norm(weights - expected_weights) < tolerance
        for replica_id in range(replica_count):
            replica_path = Path(f"replica_{replica_id}.npy")
            np.testing.assert_array_equal(np.load(replica_path), weights)
            replica_path.unlink()

    run_command(*train_arguments, "--output", "accumulated", "--accumulate", 2)
    assert_expected_weights("accumulated", replica_count=0)
    arguments = [*train_arguments, "--output", "devices"]
    wait_for_success(spawn_python("-c", REPLICA_SCRIPT, *arguments, DEVICE_COUNT="2"))
    assert_expected_weights("devices", replica_count=2)

    chief, worker = start_workers(spawn_python, *train_arguments, "--output", "workers")
    wait_for_checkpoint(chief, "workers")
    worker.kill()
    chief.communicate(timeout=300)
    assert chief.returncode != 0
    assert load_checkpoint("workers").trainer_state.step < 30
    wait_for_success(*start_workers(spawn_python, "train", "--resume", "--output", "workers"))
    assert_expected_weights("workers", replica_count=2)


def test_replicas_update_and_share_batch_norm_statistics_with_xla(
    spawn_python, train_arguments, minimal_checkpoint
):
    train_arguments += ["--epochs", 1, "--accumulate", 2, "--xla", "--no-freeze-batch-norm"]
    train_arguments += ["--frozen-layers", 0, "--no-rescale-kernels"]
    wait_for_success(spawn_python("-c", REPLICA_SCRIPT, *train_arguments, DEVICE_COUNT="2"))
    np.testing.assert_array_equal(np.load("replica_0.npy"), np.load("replica_1.npy"))
    initial_weights = get_ordered_weights(load_model(minimal_checkpoint))
    trained_weights = load_checkpoint("checkpoint").arrays["weights"]
    is_statistic_changed = [
        not np.allclose(initial, trained)
        for initial, trained in zip(initial_weights, trained_weights, strict=True)
        if initial.name in ("mean", "variance")
    ]
    assert set(is_statistic_changed) == {True}
