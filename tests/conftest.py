import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import filelock
import hypothesis
import pytest
from helpers.environment import PROJECT_DIRECTORY, skip_or_fail
from helpers.hub import download_real_weights
from helpers.models import create_random_model, create_small_model_config
from tf_yolo.cli import main
from tf_yolo.data.reader import read_dataset
from tf_yolo.data.synthetic import write_synthetic_dataset
from tf_yolo.structures.classes import COCO_CLASSES
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.utils.runtime import enable_onednn

import tf_yolo

pytest_plugins = ["helpers.overhead"]

enable_onednn()  # as the commands do, so that this process and its children give equal results
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def session_cache_directory(tmp_path_factory):
    """Isolate the session fixtures, which are created before `isolated_environment` applies."""
    os.environ["TF_YOLO_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_directory():
    """Real images, weights and independently computed results, which are not in the repository."""
    directory = Path(os.environ.get("TF_YOLO_SHARED", PROJECT_DIRECTORY.parent / "shared"))
    if not directory.is_dir():
        skip_or_fail(f"no test data in {directory}; set TF_YOLO_SHARED")
    return directory.resolve()


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Give each test its own working directory and cache, and no network except loopback."""
    cache_directory = tmp_path.with_name(f"{tmp_path.name}_cache")
    cache_directory.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TF_YOLO_CACHE", str(cache_directory))
    monkeypatch.setenv("no_proxy", "*")
    getaddrinfo = socket.getaddrinfo

    def resolve_loopback_only(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost"), f"a test tried to connect to {host}"
        return getaddrinfo(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)
    yield
    for directory in (tmp_path, cache_directory):  # models are large
        shutil.rmtree(directory, ignore_errors=True)


@pytest.fixture
def run_command(capsys):
    """Run a command in this process, and return its captured output."""

    def run_command(command, *arguments):
        main(command, list(map(str, arguments)))
        return capsys.readouterr()

    return run_command


@pytest.fixture
def run_evaluate(run_command):
    """Run `evaluate`, and return its JSON."""

    def run_evaluate(*arguments):
        run_command("evaluate", *arguments, "--json", "scores.json")
        return json.loads(Path("scores.json").read_text())

    return run_evaluate


@pytest.fixture
def run_expecting_error(run_command):
    """Run a command that must fail, and return its error message."""

    def run_expecting_error(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            run_command(*arguments)
        assert str(exit_info.value).startswith("error: ")
        return str(exit_info.value)

    return run_expecting_error


@pytest.fixture
def spawn_python():
    """Start a Python process, which is killed when the test ends."""
    processes = []

    def spawn_python(*arguments, **environment):
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        return process

    yield spawn_python
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def synthetic_dataset(tmp_path_factory):
    """Eight training and four test images of shapes, in VOC's layout."""
    directory = tmp_path_factory.mktemp("synthetic dataset")
    write_synthetic_dataset(directory, 8, 4)
    return directory


@pytest.fixture(scope="session")
def shapes_dataset(tmp_path_factory):
    """200 training and 24 test images of shapes, which are enough to train a detector."""
    directory = tmp_path_factory.mktemp("shapes")
    write_synthetic_dataset(directory, 200, 24, seed=1)
    return directory


@pytest.fixture(scope="session")
def three_class_sample(shapes_dataset):
    """A test image of `shapes_dataset` that contains all three classes."""
    samples = read_dataset(shapes_dataset, "test").samples
    return next(sample for sample in samples if len(set(sample.class_ids)) == 3)


@pytest.fixture(scope="session")
def small_checkpoint(tmp_path_factory):
    """A .keras file of a network that trains quickly, with random weights."""
    from tf_yolo.formats.model_files import save_model

    model = create_random_model(create_small_model_config())
    return save_model(model, tmp_path_factory.mktemp("small") / "start.keras")


@pytest.fixture(scope="session")
def minimal_checkpoint(tmp_path_factory):
    """Like `small_checkpoint`, with three layers and one scale, for tests that trace a step."""
    from tf_yolo.formats.model_files import save_model

    model = create_random_model(create_small_model_config("minimal.cfg"))
    return save_model(model, tmp_path_factory.mktemp("minimal") / "start.keras")


@pytest.fixture(scope="session")
def shapes_keras(shapes_dataset, small_checkpoint, tmp_path_factory, worker_id):
    """A small detector trained on `shapes_dataset`.

    It is trained once for all test processes. TF_YOLO_TEST_CACHE keeps it across test runs.
    """
    session_directory = tmp_path_factory.getbasetemp()
    if worker_id != "master":
        session_directory = session_directory.parent
    cache_directory = Path(os.environ.get("TF_YOLO_TEST_CACHE", session_directory))
    model_path = cache_directory / "shapes_run/model.keras"
    marker_path = cache_directory / "shapes_run/finished"
    with filelock.FileLock(cache_directory / "shapes_run.lock"):
        if not marker_path.exists():
            train_shapes_model(shapes_dataset, small_checkpoint, model_path.parent)
            marker_path.touch()
    return model_path.copy_into(tmp_path_factory.mktemp("run"))


def train_shapes_model(dataset, weights, output_directory):
    tf_yolo.train(
        train=dataset,
        weights=weights,
        output=output_directory,
        overwrite=True,
        val="none",
        epochs=50,
        size=128,
        window=0,
        frozen_layers=0,
        freeze_batch_norm=False,
        learning_rate=4e-3,
        head_rate=2,
        colour=0,
        mosaic=0.5,  # for truncated and adjacent objects, as in tiles
    )


@pytest.fixture(scope="session")
def shapes_pb(shapes_keras):
    return tf_yolo.freeze(shapes_keras).path


@pytest.fixture
def browser_page():
    from playwright.sync_api import sync_playwright

    chromium_path = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium_path:
        skip_or_fail("chromium is not on PATH")
    arguments = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path, args=arguments)
        # The Content Security Policy is bypassed, so that the escaping itself is tested.
        yield browser.new_page(bypass_csp=True)
        browser.close()


@pytest.fixture(scope="session")
def tiny_weights(shared_directory):
    return shared_directory / "models/darknet/yolov3-tiny.weights"


@pytest.fixture(scope="session")
def tiny_keras(tiny_weights, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "tiny.keras"
    main("convert", [str(tiny_weights), "--output", str(path)])
    return path


@pytest.fixture(scope="session")
def tiny_pb(tiny_keras):
    main("freeze", [str(tiny_keras)])
    return tiny_keras.with_suffix(".pb")


@pytest.fixture(scope="session")
def resnet18_weights(pytestconfig):
    return download_real_weights("resnet18", pytestconfig)


@pytest.fixture(scope="session")
def get_seeded_weights(shared_directory, tmp_path_factory):
    """Return the untrained, reproducible Darknet weights of an architecture, written once."""
    directory = tmp_path_factory.mktemp("seeded")

    def get_seeded_weights(name):
        path = directory / f"{name}.weights"
        if not path.exists():
            script_path = shared_directory / "tools/seeded_weights.py"
            cfg_path = shared_directory / f"models/darknet/{name}.cfg"
            subprocess.run([sys.executable, script_path, cfg_path, path], check=True)
        return path

    yield get_seeded_weights
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def random_darknet_weights(tmp_path_factory):
    """A Darknet file of yolov3-tiny for 80 classes, with random values and without a .cfg."""
    from tf_yolo.formats.darknet_export import write_darknet

    model = create_random_model(ModelConfig.from_architecture("yolov3-tiny", COCO_CLASSES))
    weights_path = tmp_path_factory.mktemp("drawn") / "drawn.weights"
    for path in write_darknet(model, weights_path):
        if path != weights_path:
            path.unlink()
    return weights_path
