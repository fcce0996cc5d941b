"""`tf-yolo quickstart` and scripts/quickstart.py: five commands in sequence."""

from dataclasses import dataclass
from pathlib import Path

from ..utils.errors import YoloError
from . import run_command
from .parser import format_command, parse_arguments

EXAMPLE = "--output quickstart"
MARKER_FILE_NAME = ".quickstart"  # marks a directory whose files may be overwritten
TRAIN_IMAGE_COUNT = 300
TEST_IMAGE_COUNT = 50


@dataclass(frozen=True, kw_only=True)
class QuickstartConfig:
    output: Path = Path("quickstart")
    """The directory for the dataset, the model and the annotated image."""
    epochs: int = 6
    """The number of training epochs."""


def main(arguments: list[str]) -> None:
    config = parse_arguments(QuickstartConfig, "quickstart", arguments, EXAMPLE)
    from ..data.synthetic import write_synthetic_dataset

    output_directory = config.output
    _prepare_output_directory(output_directory)
    dataset_directory = output_directory / "shapes"
    train_list = output_directory / "train.txt"
    test_list = output_directory / "test.txt"
    run_directory = output_directory / "run"
    frozen_path = run_directory / "model.pb"
    image_path = dataset_directory / "JPEGImages/test_000.jpg"

    print(f"Generating a VOC dataset of circles, squares and triangles in {dataset_directory}")
    write_synthetic_dataset(dataset_directory, TRAIN_IMAGE_COUNT, TEST_IMAGE_COUNT)
    list_arguments = ["--train_annotation", train_list, "--test_annotation", test_list]
    _echo_and_run("annotate", "--data_path", dataset_directory, *list_arguments)
    model_arguments = ["--model", "yolov3-tiny", "--size", 128, "--batch-size", 8]
    run_arguments = ["--epochs", config.epochs, "--output", run_directory, "--overwrite"]
    _echo_and_run("train", "--train", train_list, *model_arguments, *run_arguments)
    _echo_and_run("freeze", run_directory / "model.keras")
    _echo_and_run("detect", image_path, "--weights", frozen_path, "--output", output_directory)
    metrics_path = output_directory / "scores.json"
    _echo_and_run("evaluate", "--weights", frozen_path, "--data", test_list, "--json", metrics_path)
    print(f"\nAnnotated image: {output_directory / 'test_000_detected.jpg'}")


def _prepare_output_directory(directory: Path) -> None:
    marker_path = directory / MARKER_FILE_NAME
    if any(directory.glob("*")) and not marker_path.exists():
        raise YoloError(
            f"--output {directory} contains files that quickstart did not write. "
            "Specify a new or empty directory."
        )
    directory.mkdir(parents=True, exist_ok=True)
    marker_path.touch()


def _echo_and_run(command: str, *arguments: object) -> None:
    """Print a command line and run it in this process, so that TensorFlow is imported only once."""
    print(f"\n$ {format_command(command, *arguments)}")
    run_command(command, list(map(str, arguments)))
