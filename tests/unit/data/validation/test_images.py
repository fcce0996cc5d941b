"""Corrupt images, and the cache of valid ones."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers.annotations import write_files
from helpers.encoded_images import NOISE_IMAGE_SIZE, encode_image, encode_noise_jpeg
from tf_yolo.data.image_io import read_thumbnail
from tf_yolo.data.reader import read_dataset
from tf_yolo.data.validation import images
from tf_yolo.evaluation.evaluator import detect_dataset
from tf_yolo.evaluation.voc_metrics import evaluate_voc
from tf_yolo.inference.detections import Detections

from tf_yolo import YoloError

VALID_JPEG = encode_noise_jpeg()
CORRUPT_FILES = {
    "truncated jpeg": VALID_JPEG[:30_000],
    "truncated header": VALID_JPEG[:100],
    "truncated png": encode_image(np.eye(80, 100, dtype=np.uint8) * 255, "PNG")[:90],
    "empty": b"",
    "html": b"<html>404</html>",
}


class GroundTruthDetector:
    """Returns the annotated box of `corrupt_dataset` for every image."""

    model_config = SimpleNamespace(class_names=("block",))

    def stream(self, image_paths):
        for _ in image_paths:
            boxes = np.float32([[120, 160, 180, 240]])
            yield Detections(boxes, np.float32([1]), np.array([0]), ("block",), NOISE_IMAGE_SIZE)


@pytest.fixture(params=CORRUPT_FILES)
def corrupt_dataset(request):
    """One valid and one corrupt image, with one box each."""
    write_files({"valid.jpg": VALID_JPEG, "bad.jpg": CORRUPT_FILES[request.param]})
    write_files(dict.fromkeys(["valid.txt", "bad.txt"], "0 .5 .5 .2 .2"))
    write_files({"classes.txt": "block"})
    return Path()


def test_corrupt_image_is_skipped_in_training_with_a_warning(corrupt_dataset, caplog):
    samples = read_dataset(corrupt_dataset, "train").samples
    assert [sample.image_path.name for sample in samples] == ["valid.jpg"]
    assert "(1):\n  bad.txt: bad.jpg: " in caplog.text


def test_boxes_of_a_corrupt_image_are_false_negatives_in_evaluation(corrupt_dataset):
    dataset = read_dataset(corrupt_dataset, "test")
    detections = detect_dataset(GroundTruthDetector(), dataset)
    assert evaluate_voc(dataset, detections).map_all_point == 0.5


def test_cached_image_is_decoded_again_only_after_it_changes(monkeypatch):
    write_files({"a.jpg": VALID_JPEG, "b.jpg": VALID_JPEG})
    image_paths = [Path("a.jpg"), Path("b.jpg")]
    decoded_names = []

    def record_decode(image_path):
        decoded_names.append(image_path.name)
        return read_thumbnail(image_path)

    monkeypatch.setattr(images, "read_thumbnail", record_decode)
    assert set(images.read_image_sizes(image_paths, decode=True).values()) == {NOISE_IMAGE_SIZE}
    write_files({"b.jpg": CORRUPT_FILES["truncated jpeg"]})
    image_sizes = images.read_image_sizes(image_paths, decode=True)
    assert decoded_names == ["a.jpg", "b.jpg", "b.jpg"]
    assert image_sizes[Path("a.jpg")] == NOISE_IMAGE_SIZE
    assert isinstance(image_sizes[Path("b.jpg")], YoloError)


@pytest.mark.parametrize("invalid_file", ["cache", "cache/photo_sizes.sqlite"])
def test_unusable_cache_is_not_an_error(invalid_file, monkeypatch):
    write_files({"a.jpg": VALID_JPEG, invalid_file: "not a database" * 100})
    monkeypatch.setenv("TF_YOLO_CACHE", "cache")
    image_sizes = images.read_image_sizes([Path("a.jpg")], decode=True)
    assert image_sizes == {Path("a.jpg"): NOISE_IMAGE_SIZE}
