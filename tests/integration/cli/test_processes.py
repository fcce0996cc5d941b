"""The commands in a separate process, as users start them."""

import json
import os
import sysconfig
from importlib.metadata import version
from pathlib import Path

import pytest
from helpers.environment import PROJECT_DIRECTORY
from tf_yolo.cli.parser import COMMANDS

# Makes the modules in BLOCKED_MODULES unimportable, and exits on any attempt to connect.
RESTRICTIONS = """
import os, sys
sys.modules.update(dict.fromkeys(os.environ["BLOCKED_MODULES"].split()))
os.environ.pop("CI", None)
os.environ.pop("OPENVINO_TELEMETRY_OPTOUT", None)
def reject_network_access(event, _):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        os._exit(99)
sys.addaudithook(reject_network_access)
from tf_yolo.cli import main
"""
RESTRICTED_MAIN = RESTRICTIONS + "main()"
RESTRICTED_HELP = f"""{RESTRICTIONS}
for command in sys.argv[1:]:
    try:
        main(command, ["--help"])
    except SystemExit as error:
        assert not error.code, error
"""


def wait_for_output(process, expected_exit_code=0):
    stdout, stderr = process.communicate(timeout=600)
    assert process.returncode == expected_exit_code, stderr
    return stdout, stderr


@pytest.fixture(params=["installed", "not_installed"])
def run_python(request, spawn_python):
    """Run Python, with or without the editable installation, and return its standard output."""

    def run_python(*arguments):
        if request.param == "installed":
            process = spawn_python(*arguments)
        else:  # -S skips the .pth file of the installation, and PYTHONPATH keeps the dependencies
            process = spawn_python("-S", *arguments, PYTHONPATH=sysconfig.get_path("purelib"))
        return wait_for_output(process)[0]

    return run_python


def test_help_has_an_example_and_imports_no_large_library(spawn_python):
    process = spawn_python("-c", RESTRICTED_HELP, *COMMANDS, BLOCKED_MODULES="tensorflow numpy cv2")
    stdout, _ = wait_for_output(process)
    for command in COMMANDS:
        assert f"Example: tf-yolo {command}" in stdout


@pytest.mark.parametrize("script", [command.script for command in COMMANDS.values()])
def test_script_runs_from_another_directory(run_python, script):
    assert f"Example: python {script}" in run_python(PROJECT_DIRECTORY / script, "--help")


def test_installed_module_prints_the_package_version(spawn_python):
    stdout, _ = wait_for_output(spawn_python("-m", "tf_yolo", "--version"))
    assert stdout == f"tf-yolo {version('tf-yolo')}\n"


def test_module_runs_in_the_repository_root(run_python, monkeypatch):
    monkeypatch.chdir(PROJECT_DIRECTORY)
    assert run_python("-m", "tf_yolo", "--version") == f"tf-yolo {version('tf-yolo')}\n"


def test_package_modules_are_loaded_under_one_name(run_python, monkeypatch):
    monkeypatch.chdir(PROJECT_DIRECTORY)
    code = (
        "import sys, tf_yolo.cli.detect;"
        "print({name.partition('.')[0] for name, module in sys.modules.items()"
        " if (vars(module).get('__file__') or '').startswith(tf_yolo.__path__[0])})"
    )
    assert run_python("-c", code) == "{'tf_yolo'}\n"


def test_importing_core_fails_and_names_the_package(spawn_python):
    process = spawn_python("-c", "import core.cli", PYTHONPATH=str(PROJECT_DIRECTORY))
    _, stderr = wait_for_output(process, expected_exit_code=1)
    error_line = stderr.splitlines()[-1]
    assert error_line.startswith("ImportError")
    assert "import tf_yolo" in error_line


@pytest.mark.parametrize(
    ("blocked_modules", "runtime_arguments", "runtime_name"),
    [("openvino", [], "TensorFlow"), ("tensorflow keras", ["--runtime", "openvino"], "OpenVINO")],
)
def test_runtime_works_without_the_other_runtime_logs_or_network(
    spawn_python, shapes_pb, three_class_sample, blocked_modules, runtime_arguments, runtime_name
):
    arguments = ["detect", three_class_sample.image_path, "--weights", shapes_pb]
    process = spawn_python(
        "-c", RESTRICTED_MAIN, *arguments, *runtime_arguments, BLOCKED_MODULES=blocked_modules
    )
    stdout, stderr = wait_for_output(process)
    assert f"on {runtime_name}" in stdout
    assert "\ncircle " in stdout
    assert stderr == ""


def test_opencv_import_error_names_the_headless_package(spawn_python):
    process = spawn_python("-c", RESTRICTED_MAIN, "detect", "a.jpg", BLOCKED_MODULES="cv2")
    _, stderr = wait_for_output(process, expected_exit_code=1)
    assert "pip install opencv-python-headless" in stderr
    assert "Traceback" not in stderr


def test_quickstart_trains_an_accurate_model(spawn_python):
    stdout, _ = wait_for_output(spawn_python(PROJECT_DIRECTORY / "scripts/quickstart.py"))
    assert stdout.count("\n$ python ") == 5
    assert json.loads(Path("quickstart/scores.json").read_text())["map_all_point"] >= 0.8
    assert Path("quickstart/test_000_detected.jpg").exists()


def test_cached_keras_model_loads_without_tensorflow(
    run_command, spawn_python, shapes_keras, three_class_sample
):
    arguments = ["detect", three_class_sample.image_path, "--weights", shapes_keras]
    expected_stdout = run_command(*arguments).out
    process = spawn_python("-c", RESTRICTED_MAIN, *arguments, BLOCKED_MODULES="tensorflow keras")
    assert wait_for_output(process)[0] == expected_stdout


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="requires Linux")
def test_worker_count_respects_the_cpu_affinity(spawn_python):
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from tf_yolo.utils.parallel import WORKER_COUNT; print(WORKER_COUNT)"
    )
    assert wait_for_output(spawn_python("-c", code))[0] == "1\n"
