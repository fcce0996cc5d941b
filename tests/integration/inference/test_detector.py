"""`Detector` with trained models."""

import io
import os
import pickle
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from helpers.inference import assert_matches_ground_truth
from helpers.one_box_model import write_one_box_weights
from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile
from tf_yolo.data import image_io
from tf_yolo.data.image_io import read_image
from tf_yolo.structures.boxes import box_iou
from tf_yolo.utils.forking import OPENVINO_FORK_GUARD
from tf_yolo.utils.parallel import WeightedSemaphore

from tf_yolo import Detector, YoloError

FORK_SCRIPT = """
import multiprocessing, sys, tf_yolo
model_path, image_path = sys.argv[1:]

def count_detections(create_detector=False):
    try:
        return len((tf_yolo.Detector(model_path) if create_detector else detector)(image_path))
    except tf_yolo.YoloError as error:
        return "rejected" if "spawn" in str(error) else str(error)

def count_in_fork(create_detector):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(count_detections, [create_detector]).get(60)

detector = tf_yolo.Detector(model_path)
print(count_in_fork(False), count_in_fork(True))
print(count_detections())
print(count_in_fork(False), count_in_fork(True))
"""
SINGLE_CORE_SCRIPT = """
import os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from tf_yolo import Detector
from tf_yolo.utils.parallel import WORKER_COUNT
detector = Detector(sys.argv[1], in_bulk=True)
detector(sys.argv[2])
compiled_model = detector.runtime._idle_requests.get().get_compiled_model()
print(WORKER_COUNT, compiled_model.get_property("INFERENCE_NUM_THREADS"))
"""


@pytest.fixture(scope="module")
def detector(shapes_pb):
    return Detector(shapes_pb)


@pytest.fixture
def image_path(three_class_sample):
    return three_class_sample.image_path


def test_detections_match_the_ground_truth_by_descending_score(detector, three_class_sample):
    detections = detector(three_class_sample.image_path)
    assert_matches_ground_truth(three_class_sample, detections.names, detections.xyxy)
    assert detections.scores.tolist() == sorted(detections.scores, reverse=True)


def test_every_source_type_gives_equal_detections(detector, image_path, shapes_pb):
    expected = detector(image_path)
    encoded_image = image_path.read_bytes()
    with Image.open(image_path) as pil_image, image_path.open("rb") as file:
        array = np.asarray(pil_image)
        sources = [str(image_path), pil_image, array, pil_image.convert("RGBA"), encoded_image]
        results = detector(sources)
        results += map(detector, [file, io.BytesIO(encoded_image), bytearray(encoded_image)])
    bgr_array = array[..., ::-1]
    results.append(detector(bgr_array, bgr=True))
    results.append(Detector(shapes_pb, bgr=True)(bgr_array))
    for detections in results:
        np.testing.assert_array_equal(detections.xyxy, expected.xyxy)
        np.testing.assert_array_equal(detections.plot(), expected.plot())


def test_a_directory_a_glob_and_an_iterator_return_lists(detector, three_class_sample):
    Path("images [1]").mkdir()
    shutil.copy(three_class_sample.image_path, "images [1]/a.jpg")
    Image.new("RGB", (50, 40)).save("images [1]/b.png")
    for source in ("images [1]", "*/*.*", iter(sorted(Path().glob("*/*")))):
        box_counts = [len(detections) for detections in detector(source)]
        assert box_counts == [len(three_class_sample.boxes), 0]
    assert detector("images [1]/b.png").photo_size == (50, 40)
    assert detector([]) == []


def test_reduced_jpeg_decoding_returns_full_resolution_boxes(detector, three_class_sample):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with Image.open(three_class_sample.image_path) as image:
        image.resize((3200, 2400)).rotate(90, expand=True).save("large.jpg", exif=exif)
    detections = detector("large.jpg")
    assert detections.photo_size == (3200, 2400)
    assert_matches_ground_truth(three_class_sample, detections.names, detections.xyxy / 10)


def test_only_filters_by_class_name(detector, shapes_pb, image_path):
    all_detections = detector(image_path)
    expected = all_detections[all_detections.names != "triangle"]
    detections = Detector(shapes_pb, only=["square", "Circle"])(image_path)
    np.testing.assert_array_equal(detections.xyxy, expected.xyxy)


def test_in_bulk_preserves_order_and_boxes_for_mixed_image_sizes(shapes_pb, image_path):
    image = read_image(image_path)
    images = [image, image[:, :200], image[:, ::-1], image[80:]] * 2
    sequential_detector = Detector(shapes_pb, precision="float32")
    bulk_detector = Detector(shapes_pb, precision="float32", in_bulk=True)
    for image, detections in zip(images, bulk_detector(images), strict=True):
        assert len(detections)
        np.testing.assert_allclose(detections.xyxy, sequential_detector(image).xyxy, atol=0.01)


def test_images_above_the_pixel_budget_are_decoded_sequentially(
    detector, image_path, run_command, shapes_pb, monkeypatch
):
    load_prepare = JpegImageFile.load_prepare  # Pillow calls it once per decoding
    lock = threading.Lock()
    overlap_flags = []

    def record_overlap(image):
        overlap_flags.append(lock.locked())
        with lock:
            time.sleep(0.02)
            load_prepare(image)

    monkeypatch.setattr(JpegImageFile, "load_prepare", record_overlap)
    monkeypatch.setattr(image_io, "DECODE_PIXEL_BUDGET", WeightedSemaphore(1000))
    image_paths = [image_path] * 6
    detector(image_paths)
    run_command("detect", *image_paths, "--weights", shapes_pb)
    assert overlap_flags == [False] * 12


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
def test_a_forked_worker_is_rejected_only_after_the_parent_ran_a_model(
    spawn_python, shapes_pb, three_class_sample
):
    process = spawn_python("-c", FORK_SCRIPT, shapes_pb, three_class_sample.image_path)
    stdout, stderr = process.communicate()
    box_count = str(len(three_class_sample.boxes))
    assert stdout.split() == [box_count] * 3 + ["rejected"] * 2, stderr


def test_a_forked_worker_is_rejected_before_it_reads_a_model(shapes_pb, image_path, monkeypatch):
    detector = Detector(shapes_pb, precision="float32")
    monkeypatch.setattr(OPENVINO_FORK_GUARD, "owner_pid", os.getppid())
    monkeypatch.delattr("tf_yolo.inference.runtimes.openvino_runtime._read_model")
    with pytest.raises(YoloError, match="spawn"):
        detector([image_path] * 30)
    with pytest.raises(YoloError, match="spawn"):
        Detector(shapes_pb, quick_start=False)


def test_pickling_preserves_classes_that_replace_those_of_a_data_file():
    weights_path = write_one_box_weights()
    Path("bird.names").write_text("bird\n")
    Path("net.data").write_text("classes = 1\nnames = bird.names\n")
    detector = pickle.loads(pickle.dumps(Detector(weights_path, classes=["dog"])))
    assert detector(np.zeros((32, 32, 3), np.uint8)).names == ["dog"]


def test_detector_and_detections_can_be_pickled(shapes_pb, image_path):
    detector = pickle.loads(pickle.dumps(Detector(shapes_pb, only="circle")))
    detections = pickle.loads(pickle.dumps(detector(image_path)))
    assert set(detections.names) == {"circle"}
    assert detections.plot().size == (320, 240)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="requires Linux")
def test_thread_counts_respect_the_cpu_affinity(spawn_python, shapes_pb, image_path):
    stdout, stderr = spawn_python("-c", SINGLE_CORE_SCRIPT, shapes_pb, image_path).communicate()
    assert stdout == "1 1\n", stderr


def test_pretrained_weights_detect_the_objects_in_darknets_sample_image(shared_directory, tiny_pb):
    detections = Detector(tiny_pb, quick_start=True)(shared_directory / "data/photos/dog.jpg")
    gt_boxes_by_name = {
        "dog": [128, 222, 314, 540],
        "car": [470, 80, 690, 170],
        "bicycle": [125, 135, 570, 435],
    }
    assert sorted(detections.names) == sorted(gt_boxes_by_name)
    gt_boxes = np.float32([gt_boxes_by_name[name] for name in detections.names])
    assert box_iou(detections.xyxy, gt_boxes).min() > 0.5


@pytest.mark.parametrize("container_type", [list, iter])
def test_the_runtime_is_retuned_for_many_images(shapes_pb, image_path, container_type):
    detector = Detector(shapes_pb, precision="float32")
    expected = detector(image_path)
    assert not detector.runtime._uses_winograd
    for detections in detector.stream(container_type([image_path] * 32)):
        np.testing.assert_allclose(detections.xyxy, expected.xyxy, atol=0.01)
    bulk_runtime = Detector(shapes_pb, precision="float32", in_bulk=True).runtime
    assert detector.runtime._uses_winograd
    assert detector.runtime._stream_count == bulk_runtime._stream_count


@pytest.mark.parametrize("change", ["delete", "replace", "explicit tuning"])
def test_the_runtime_is_kept_if_the_file_changed_or_the_tuning_is_explicit(
    shapes_pb, image_path, change
):
    model_path = shapes_pb.copy("model.pb")
    quick_start = True if change == "explicit tuning" else None
    detector = Detector(model_path, precision="float32", quick_start=quick_start)
    initial_runtime = detector.runtime
    if change == "delete":
        model_path.unlink()
    elif change == "replace":
        shapes_pb.copy("new.pb").replace(model_path)
    assert all(detector([image_path] * 30))
    assert detector.runtime is initial_runtime
