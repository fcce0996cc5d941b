"""Tracking, and the conversion to supervision's format that it depends on."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from helpers.inference import ColorRuntime
from PIL import Image
from tf_yolo.inference.tracking import Tracker
from tf_yolo.inference.video.source import open_video

from tf_yolo import Detections, Detector


def test_to_supervision_preserves_boxes_and_classes():
    boxes = np.float32([[0, 0, 10, 10], [5, 5, 20, 30], [1, 2, 3, 4]])
    scores = np.float32([0.9, 0.6, 0.4])
    detections = Detections(boxes, scores, np.array([1, 0, 1]), ("dog", "car"), (40, 30))
    converted = detections.to_supervision()
    assert converted.area.tolist() == [100, 375, 4]
    assert converted[converted.class_id == 0]["class_name"].tolist() == ["dog"]


def test_a_track_keeps_its_id_while_misclassified_as_an_unselected_class():
    tracker = Tracker(score_threshold=0.3, fps=25, class_ids=[0])
    initial_boxes = np.float32([[0, 0, 50, 50], [0, 100, 50, 150]])
    scores = np.float32([0.9, 0.8])
    track_ids = []
    for frame_index in range(80):
        boxes = initial_boxes + 4 * frame_index * np.array([1, 0, 1, 0])
        # The first object is a car except for 60 frames. The second is a boat except for one.
        class_ids = np.array([10 <= frame_index < 70, frame_index != 40], int)
        detections = Detections(boxes, scores, class_ids, ("car", "boat"), (400, 200))
        track_ids += tracker.update_tracks(detections).track_ids.tolist()
    assert set(track_ids) == {1}
    assert len(track_ids) >= 18
    assert tracker.count_tracks() == {"car": 1}


def test_each_car_in_the_sample_video_keeps_one_track_id(shared_directory, tiny_pb):
    """The cars are filmed from above, and the model often misclassifies them as cell phones."""
    source = open_video(str(shared_directory / "data/video/car-detection.mp4"))
    # The second range has two cars.
    frame_indices = {*range(55, 110), *range(185, 240), *range(315, 355)}
    images = [
        frame.image for index, frame in enumerate(source.read_frames()) if index in frame_indices
    ]
    tracker = Tracker(0.3, source.fps)
    x_centers_by_track = defaultdict(list)
    for detections in Detector(tiny_pb, score=0.1, in_bulk=True).stream(images):
        for detection in tracker.update_tracks(detections):
            x1, _, x2, _ = detection.xyxy[0]
            x_centers_by_track[int(detection.track_ids[0])].append((x1 + x2) / 2)
    assert list(x_centers_by_track) == [1, 2, 3, 4]
    for x_centers in x_centers_by_track.values():
        assert len(x_centers) > 20
        assert np.ptp(x_centers) < 100  # each car stays in its lane


@pytest.mark.parametrize("source", ["frames", "frames/*.png"])
def test_track_reads_frame_files_in_natural_order(source):
    Path("frames").mkdir()
    expected_paths = [Path(f"frames/frame{number}.png") for number in (1, 2, 10)]
    for path in expected_paths:
        Image.new("RGB", (8, 8)).save(path)
    results = Detector(ColorRuntime(), size=32).track(source)
    assert [detections.path for detections in results] == expected_paths
