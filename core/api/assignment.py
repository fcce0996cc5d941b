"""`tf-yolo assignment`: visualizing the target assignment for one training image."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..structures.model_config import ModelConfig, check_architecture
from ..utils.errors import YoloError
from ..utils.files import check_output_paths
from . import enter_command_context

if TYPE_CHECKING:
    from ..data.detection_dataset import Sample
    from ..data.pipeline.augmentation import Example
    from ..visualization.assignment import Assignment


@dataclass(frozen=True, kw_only=True)
class AssignmentConfig:
    data: Path
    """A dataset in any format."""
    photo: str | None = None
    """The file name of a training image. By default, the first image with a box."""
    images: Path | None = None
    """The image directory, if it cannot be inferred from the annotations."""
    classes: str | None = None
    """voc, coco, or a file with one name per line. By default, the dataset's classes."""
    model: str = "yolov3"
    """The architecture whose grid cells and anchors are shown."""
    size: int | None = None
    """The long edge of the network input, in pixels. By default, that of the architecture."""
    output: Path = Path("output/assignment.jpg")
    """The .jpg or .png to write."""

    def __post_init__(self) -> None:
        check_architecture(self.model)
        if self.output.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            raise YoloError(f"{self.output}: --output must end in .jpg or .png")


class AssignmentResult(NamedTuple):
    image_path: Path
    example: Example  # the image and its ground truth, resized to the network input
    class_names: tuple[str, ...]
    assignments: list[Assignment]  # of all scales


@enter_command_context()
def visualize_assignment(config: AssignmentConfig) -> AssignmentResult:
    """Draw the cells and anchors assigned to one image's boxes, and save it as `config.output`."""
    from ..data.reader import read_dataset
    from ..visualization.assignment import (
        draw_assignments,
        list_assignments,
        load_letterboxed_example,
    )
    from ..visualization.boxes import save_image

    dataset = read_dataset(config.data, "train", config.classes, config.images)
    check_output_paths(config.output)
    sample = _select_sample(dataset.samples, config)
    model_config = ModelConfig.from_architecture(config.model, dataset.class_names)
    model_config = replace(model_config, input_size=config.size or model_config.input_size)
    example = load_letterboxed_example(sample, model_config)
    save_image(draw_assignments(example, model_config), config.output)

    assignments = []
    for _, scale_assignments in list_assignments(example, model_config):
        assignments.extend(scale_assignments)
    return AssignmentResult(sample.image_path, example, model_config.class_names, assignments)


def _select_sample(samples: list[Sample], config: AssignmentConfig) -> Sample:
    image_name = Path(config.photo or "").name
    if not image_name:
        for sample in samples:
            if len(sample.boxes):
                return sample
        raise YoloError(f"{config.data}: no training image has a box")
    for sample in samples:
        if image_name in (sample.image_path.name, sample.image_path.stem):
            return sample
    raise YoloError(f"{config.data}: no training image is named {image_name} (--photo)")
