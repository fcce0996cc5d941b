"""Ground truth and detections for the tests of evaluation."""

import json
from pathlib import Path

import numpy as np
from tf_yolo.data.detection_dataset import Annotation, Sample

from tf_yolo import Detections


def create_sample(boxes, difficult_boxes=()):
    """Return the ground truth of one image. All boxes are of class 0."""
    annotations = [Annotation(box, 0) for box in boxes]
    annotations += [Annotation(box, 0, difficult=True) for box in difficult_boxes]
    return Sample.from_annotations(Path(), annotations, "")


def create_detections(rows):
    """Convert rows of score, class id and box to `Detections`."""
    values = [(score, class_id, *box) for score, class_id, box in rows]
    values = np.float32(sorted(values, key=lambda row: -row[0])).reshape(-1, 6)
    return Detections(values[:, 2:], values[:, 0], values[:, 1].astype(int), (), (0, 0))


def write_detections_json(rows_by_image):
    """Write each image's rows of class name, score and box, and return the CLI arguments."""
    records = [
        {
            "image": image_path,
            "detections": [
                {"class": name, "score": score, "box": box} for name, score, box in rows
            ],
        }
        for image_path, rows in rows_by_image.items()
    ]
    Path("detections.json").write_text(json.dumps(records))
    return "--detections", "detections.json"
