"""Time yolov3-tiny's commands against its forward pass, and `Detector` against Ultralytics."""

import os
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import tyro
from tf_yolo.formats.resolve import resolve_model_path
from timing import Measurement, Workload, print_comparison, time_command, time_workloads

ROOT = Path(__file__).resolve().parents[1]
ROUND_COUNT = 3
# Both counts are above the threshold at which the commands optimize for throughput.
SHORT_RUN_IMAGES = 32
LONG_RUN_IMAGES = 232
STREAM_ARGUMENTS = {
    "image_demo.py": ["{count}"],
    "video_demo.py": ["{count}.mp4"],
    "evaluate.py": ["--data", "{count}.txt", "--classes", "voc"],
}

Row = Literal["streams", "ultralytics"]


@dataclass(frozen=True)
class Args:
    """Time yolov3-tiny per image, and print Markdown tables."""

    ultralytics_python: str | None = None
    """A Python interpreter with ultralytics, openvino, and a torch that has jit.trace."""
    tiny_weights: str = "yolov3-tiny-coco"
    """Darknet weights of yolov3-tiny."""
    photo: Path = ROOT / "data/sample.jpg"
    """The image from which all inputs are made."""
    rows: tuple[Row, ...] = get_args(Row)
    """The benchmarks to run. ultralytics is skipped without --ultralytics-python."""


class Benchmark:
    def __init__(self, args: Args, directory: Path) -> None:
        self.directory = directory
        self.source_path = args.photo.absolute()
        self.model_path = directory / "tiny.pb"
        weights_path = resolve_model_path(args.tiny_weights).absolute()
        os.environ["TF_YOLO_CACHE"] = str(directory / "cache")
        self.run_script("freeze_graph.py", weights_path, "--output", self.model_path)

    def run_script(self, script: str, *arguments: object) -> Measurement:
        return time_command(ROOT / script, *arguments, directory=self.directory)

    def measure_streams(self) -> None:
        for count in (SHORT_RUN_IMAGES, LONG_RUN_IMAGES):
            self.run_script(
                "benchmarks/inputs.py", "frames", "--source", self.source_path, "--count", count
            )
        forward_pass = Workload(
            "product.create_forward_pass", [self.model_path, 416, 320], calls_per_round=15
        )
        rounds = []
        for _ in range(ROUND_COUNT):
            measurements = time_workloads({"Forward pass alone": forward_pass}, round_count=3)
            for script in STREAM_ARGUMENTS:
                measurements[f"`{script}`"] = self._time_per_image(script)
            rounds.append(measurements)
        medians = {
            name: statistics.median_low(measurements[name] for measurements in rounds)
            for name in rounds[0]
        }
        print_comparison("yolov3-tiny, per image or frame", medians)

    def measure_ultralytics(self, python: str) -> None:
        self.run_script("benchmarks/inputs.py", "images", "--source", self.source_path)
        image_path = self.directory / "image.jpg"
        workloads = {}
        for model_name in ("yolo11n", "yolo26n"):
            for runtime in ("PyTorch", "OpenVINO"):
                workloads[f"Ultralytics `{model_name}`, {runtime}"] = Workload(
                    "baselines.create_ultralytics_detection",
                    [model_name, runtime, image_path],
                    python,
                    calls_per_round=9,
                )
        workloads["`Detector`, yolov3-tiny"] = Workload(
            "product.create_detection", [self.model_path, image_path, {}], calls_per_round=9
        )
        print_comparison("JPEG to detections at 416", time_workloads(workloads, round_count=5))

    def _time_per_image(self, script: str) -> Measurement:
        """Subtract a short run from a long run, which cancels the startup time."""
        short_run = self._run_on_images(script, SHORT_RUN_IMAGES)
        long_run = self._run_on_images(script, LONG_RUN_IMAGES)
        seconds = (long_run.seconds - short_run.seconds) / (LONG_RUN_IMAGES - SHORT_RUN_IMAGES)
        return Measurement(seconds, long_run.peak_gigabytes)

    def _run_on_images(self, script: str, count: int) -> Measurement:
        arguments = [argument.format(count=count) for argument in STREAM_ARGUMENTS[script]]
        return self.run_script(script, "--weights", self.model_path, *arguments)


def main(args: Args) -> None:
    with tempfile.TemporaryDirectory() as directory:
        benchmark = Benchmark(args, Path(directory))
        if "streams" in args.rows:
            benchmark.measure_streams()
        if "ultralytics" in args.rows and args.ultralytics_python:
            benchmark.measure_ultralytics(args.ultralytics_python)


if __name__ == "__main__":
    main(tyro.cli(Args))
