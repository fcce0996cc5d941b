"""Time detection and training against their baselines, and print Markdown tables."""

import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal, get_args

import tyro
from tf_yolo.formats.resolve import resolve_model_path
from tf_yolo.utils.extras import import_extra, require_installed
from tf_yolo.utils.parallel import WORKER_COUNT
from timing import Measurement, Workload, print_comparison, time_command, time_workloads

ROOT = Path(__file__).resolve().parents[1]
BATCH_SIZE = 6
YOLOV3_SIZE = 416
YOLOV1_SIZE = 448
DETECTIONS_PER_ROUND = 3

Part = Literal["detection", "commands", "training", "yolov1"]


@dataclass(frozen=True)
class Args:
    """Time tf-yolo against its baselines. Requires the onnx and int8 extras and 20 GB of memory."""

    weights: str = "yolov3-coco"
    """Darknet weights of yolov3."""
    photo: Path = ROOT / "data/sample.jpg"
    """The image from which all inputs are made."""
    peer_python: str = sys.executable
    """A Python interpreter with OpenCV 4 and PyTorch. Their rows are skipped without them."""
    parts: tuple[Part, ...] = get_args(Part)
    """The benchmarks to run."""


class Benchmark:
    def __init__(self, args: Args, directory: Path) -> None:
        self.directory = directory
        self.peer_python = args.peer_python
        self.weights_path = resolve_model_path(args.weights).absolute()
        self.annotation_path = directory / "train.txt"
        self.run_script("benchmarks/inputs.py", "images", "--source", args.photo.absolute())
        self.run_script("freeze_graph.py", self.weights_path, "--output", "yolov3.pb")

    def run_script(self, script: str, *arguments: object, run_count: int = 1) -> Measurement:
        return time_command(
            ROOT / script, *arguments, directory=self.directory, run_count=run_count
        )

    def measure_detection(self) -> None:
        self.run_script("freeze_graph.py", "yolov3.pb", "--output", "yolov3.onnx")
        self.run_script(
            "freeze_graph.py", "yolov3.pb", "--output", "int8.xml", "--int8", "calibration.txt"
        )
        self.run_script("convert_weight.py", self.weights_path, "--output", "darknet.weights")
        pb_path = self.directory / "yolov3.pb"
        onnx_path = self.directory / "yolov3.onnx"
        darknet_path = self.directory / "darknet.weights"
        workloads = {
            "Plain baseline": Workload("baselines.create_tensorflow_pass", [pb_path, YOLOV3_SIZE]),
            "OpenCV 4": Workload(
                "baselines.create_opencv_pass", [darknet_path, YOLOV3_SIZE], self.peer_python
            ),
            "ONNX Runtime": Workload("baselines.create_onnxruntime_pass", [onnx_path, YOLOV3_SIZE]),
            "OpenVINO, default settings": Workload(
                "baselines.create_openvino_pass", [pb_path, YOLOV3_SIZE]
            ),
            "`Detector`": self._define_detection("yolov3.pb"),
            '`Detector`, `runtime="tensorflow"`': self._define_detection(
                "yolov3.pb", runtime="tensorflow"
            ),
            '`Detector`, `precision="float32"`': self._define_detection(
                "yolov3.pb", precision="float32"
            ),
            "`Detector`, int8": self._define_detection("int8.xml"),
        }
        print_comparison("yolov3, one image", time_detections(workloads))

    def measure_commands(self) -> None:
        commands = {
            "Plain TensorFlow": ["benchmarks/baselines.py", "yolov3.pb", "image.jpg"],
            "`image_demo.py`": ["image_demo.py", "--weights", "yolov3.pb", "image.jpg"],
            "The same, 24 megapixels": ["image_demo.py", "--weights", "yolov3.pb", "large.jpg"],
        }
        measurements = {
            name: self.run_script(*command, run_count=3) for name, command in commands.items()
        }
        print_comparison("yolov3, process start to saved image", measurements)

    def measure_training(self) -> None:
        self.run_script("benchmarks/inputs.py", "model", "--architecture", "yolov3")
        workloads = self._define_train_steps("yolov3", YOLOV3_SIZE)
        workloads["tf-yolo, 4:3 images"] = self._define_train_step("yolov3", aspect_ratio=(4, 3))
        workloads["tf-yolo, output layers only"] = self._define_train_step(
            "yolov3", heads_only=True
        )
        workloads["PyTorch, bfloat16"] = Workload(
            "baselines.create_pytorch_step", workloads["Plain baseline"].arguments, self.peer_python
        )
        print_comparison(f"yolov3, batch of {BATCH_SIZE}", time_workloads(workloads, round_count=5))

    def measure_yolov1(self) -> None:
        self.run_script("benchmarks/inputs.py", "model", "--architecture", "yolov1")
        self.run_script("freeze_graph.py", "yolov1-voc.weights", "--output", "yolov1.pb")
        pb_path = self.directory / "yolov1.pb"
        workloads = {
            "Plain baseline": Workload("baselines.create_tensorflow_pass", [pb_path, YOLOV1_SIZE]),
            "`Detector`": self._define_detection("yolov1.pb"),
        }
        print_comparison("yolov1, one image", time_detections(workloads))
        workloads = self._define_train_steps("yolov1", YOLOV1_SIZE)
        print_comparison(f"yolov1, batch of {BATCH_SIZE}", time_workloads(workloads, round_count=3))

    def _define_detection(self, model_filename: str, **options: str) -> Workload:
        model_path = self.directory / model_filename
        image_path = self.directory / "image.jpg"
        return Workload("product.create_detection", [model_path, image_path, options])

    def _define_train_step(
        self, architecture: str, heads_only: bool = False, aspect_ratio: tuple[int, int] = (1, 1)
    ) -> Workload:
        arguments = [self.annotation_path, architecture, BATCH_SIZE, heads_only, aspect_ratio]
        return Workload("product.create_train_step", arguments)

    def _define_train_steps(self, architecture: str, input_size: int) -> dict[str, Workload]:
        layers_path = self.directory / f"{architecture}-voc.json"
        baseline = Workload("baselines.create_keras_step", [layers_path, input_size, BATCH_SIZE])
        return {"Plain baseline": baseline, "tf-yolo": self._define_train_step(architecture)}


def time_detections(workloads: dict[str, Workload]) -> dict[str, Measurement]:
    repeated_workloads = {
        name: workload._replace(calls_per_round=DETECTIONS_PER_ROUND)
        for name, workload in workloads.items()
    }
    return time_workloads(repeated_workloads, round_count=9)


def print_environment() -> None:
    core = import_extra("openvino").Core()
    processor_name = core.get_property("CPU", "FULL_DEVICE_NAME").strip()
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    print(f"{processor_name}, {WORKER_COUNT} cores, {'with' if has_bfloat16 else 'no'} bfloat16")
    print(f"TensorFlow {version('tensorflow')}, OpenVINO {version('openvino')}")


def main(args: Args) -> None:
    require_installed("tf2onnx", "onnxruntime", "nncf")
    print_environment()
    with tempfile.TemporaryDirectory() as directory:
        benchmark = Benchmark(args, Path(directory))
        for part in args.parts:
            getattr(benchmark, f"measure_{part}")()


if __name__ == "__main__":
    main(tyro.cli(Args))
