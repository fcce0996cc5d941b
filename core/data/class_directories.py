"""Classification datasets with one directory per class, on which a backbone is pretrained."""

from pathlib import Path

from ..structures.classes import read_class_names
from ..utils.errors import YoloError
from .detection_dataset import Annotation, DetectionDataset, Sample, SplitName
from .image_io import is_image_path
from .report import ValidationReport
from .validation.images import read_image_sizes


def read_class_directories(
    root: Path, split_name: SplitName, classes: str | None = None
) -> DetectionDataset:
    """Read a classification dataset. Each image gets one box that covers it entirely.

    Args:
        root: Contains either the class directories, or train/ and val/ that each contain them.
        split_name: The subdirectory to read, if `root` has train/ and val/.
        classes: voc, coco or a names file. Images of other classes are skipped.
    """
    if (root / "train").is_dir() and (root / "val").is_dir():  # without val, train may be a class
        root /= split_name
    class_name_by_path = _find_class_images(root)
    class_names = tuple(dict.fromkeys(class_name_by_path.values()))
    if len(class_names) < 2:
        raise YoloError(
            f"{root}: --pretrain requires at least 2 image directories, one per class, "
            f"but found {len(class_names)}"
        )

    class_ids = {name: index for index, name in enumerate(class_names)}
    image_sizes = read_image_sizes(list(class_name_by_path), decode=True)
    report = ValidationReport()
    samples = []
    for image_path, class_name in class_name_by_path.items():
        image_size = image_sizes[image_path]
        if isinstance(image_size, YoloError):
            report.corrupt_images.append(str(image_size))
            continue
        width, height = image_size
        annotation = Annotation((0, 0, width, height), class_ids[class_name])
        samples.append(Sample.from_annotations(image_path, [annotation], class_name, image_size))

    requested_names = read_class_names(classes) if classes else class_names
    dataset = report.remap_classes(DetectionDataset(samples, class_names), requested_names)
    report.emit_messages()
    labeled_samples = [sample for sample in dataset.samples if len(sample.boxes)]
    return DetectionDataset(labeled_samples, dataset.class_names)


def _find_class_images(root: Path) -> dict[Path, str]:
    """Map each non-hidden image to the name of its top-level directory, in path order."""
    class_name_by_path = {}
    for path in sorted(root.glob("*/**/*")):
        components = path.relative_to(root).parts
        is_hidden = any(component.startswith(".") for component in components)
        if is_image_path(path) and not is_hidden:
            class_name_by_path[path] = components[0]
    return class_name_by_path
