"""Datasets with boxes of known sizes, and the automatic settings for them."""

from pathlib import Path

from PIL import Image
from tf_yolo.data.detection_dataset import Annotation, DetectionDataset, Sample
from tf_yolo.training.defaults import select_model_defaults, select_training_defaults
from tf_yolo.training.overrides import parse_overrides
from tf_yolo.training.statistics import DatasetStatistics, Statistics

IMAGE_SIZE = 640
IMAGE_PATH = Path("image.jpg")
CLASS_NAMES = tuple("abcdefghijkl")


def create_box_dataset(*groups, image_size=IMAGE_SIZE, class_names=CLASS_NAMES):
    """Each group is (image_count, width, height, class_id). Each image has one centered box.

    All samples refer to IMAGE_PATH, which `write_blank_image` creates.
    """
    samples = []
    for image_count, width, height, class_id in groups:
        left = (image_size - width) / 2
        top = (image_size - height) / 2
        annotation = Annotation((left, top, left + width, top + height), class_id)
        sample = Sample.from_annotations(IMAGE_PATH, [annotation], "", (image_size, image_size))
        samples += [sample] * image_count
    return DetectionDataset(samples, class_names)


def write_blank_image(image_size=IMAGE_SIZE):
    Image.new("RGB", (image_size, image_size)).save(IMAGE_PATH)


def select_defaults(statistics, **options):
    """Run both stages of the selection."""
    overrides = parse_overrides(options)
    model_selection = select_model_defaults(statistics, overrides)
    return select_training_defaults(statistics, overrides, model_selection)


def select_config_from_scratch(dataset, **options):
    """Return the config of yolov3-tiny for `dataset`, on a CPU and without pretrained weights."""
    statistics = Statistics(DatasetStatistics(dataset))
    return select_defaults(statistics, model="yolov3-tiny", **options).config
