"""Near-duplicates and adjacent video frames stay in one split."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.annotations import BLOCK, create_coco_json, read_boxes_by_split, write_files
from PIL import Image
from tf_yolo.data.detection_dataset import Annotation, DetectionDataset, Sample
from tf_yolo.data.splits.holdout import split_train_validation
from tf_yolo.data.validation.images import read_image_sizes


def draw_background(seed, width=128):
    cells = np.random.default_rng(seed).integers(0, 256, (9, width // 10, 3), np.uint8)
    return Image.fromarray(cells).resize((width, 96), Image.Resampling.BICUBIC)


def draw_panning_video(seed, frame_count):
    panorama = draw_background(seed, 128 + 2 * frame_count)
    return [panorama.crop((2 * index, 0, 2 * index + 128, 96)) for index in range(frame_count)]


def draw_fixed_camera_video(frame_count):
    frames = [draw_background(0) for _ in range(frame_count)]
    for index, frame in enumerate(frames):
        frame.paste("white", (index, 40, index + 14, 54))
    return frames


def save_images(images, pattern="frame{}.jpg", shuffle=False):
    numbers = np.random.default_rng(0).permutation(len(images)) if shuffle else range(len(images))
    paths = [Path(pattern.format(number)) for number in numbers]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    return paths


def get_split_indices(paths, fraction, seed=0, class_ids=None):
    """Return the indices in `paths` of the training and of the validation images."""
    samples = [
        Sample.from_annotations(path, [Annotation((1, 1, 9, 9), class_id)], str(index))
        for index, (path, class_id) in enumerate(
            zip(paths, class_ids or [0] * len(paths), strict=True)
        )
    ]
    splits = split_train_validation(DetectionDataset(samples, ("a", "b", "c")), fraction, seed)
    return [np.array([int(sample.source_location) for sample in split.samples]) for split in splits]


def get_min_distance(train, val):
    return np.abs(train[:, None] - val).min()


def test_exact_resized_and_reencoded_copies_stay_together_among_many_images():
    images = [draw_background(seed) for seed in range(150)]
    paths = save_images(images, "original{}.png")
    paths += save_images([image.resize((300, 200)) for image in images], shuffle=True)
    paths += [Path(shutil.copy(path, f"copy_{path}")) for path in paths[:150]]
    train, val = get_split_indices(paths, 0.2)
    assert (len(train), len(val)) == (360, 90)
    assert set(train % 150).isdisjoint(val % 150)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("clip_count", "expected_count"), [(3, 10), (8, 10), (20, 20)])
def test_short_clips_are_not_divided(clip_count, expected_count, shuffle):
    frames = [frame for seed in range(clip_count) for frame in draw_panning_video(seed, 10)]
    train, val = get_split_indices(save_images(frames, shuffle=shuffle), 0.1)
    assert (len(val), len(train)) == (expected_count, len(frames) - expected_count)
    assert set(train // 10).isdisjoint(val // 10)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("is_panning", [False, True])
def test_one_long_video_is_split_with_a_gap(is_panning, shuffle):
    frames = draw_panning_video(0, 100) if is_panning else draw_fixed_camera_video(100)
    paths = save_images(frames, shuffle=shuffle)
    for seed in range(3):
        train, val = get_split_indices(paths, 0.1, seed)
        assert len(val) == 10
        assert len(train) >= 70
        assert get_min_distance(train, val) >= 3


def test_resized_copies_of_validation_frames_are_not_trained_on():
    frames = draw_panning_video(0, 100)
    paths = save_images(frames)
    paths += save_images([frame.resize((200, 150)) for frame in frames], "large{}.jpg")
    train, val = get_split_indices(paths, 0.1)
    assert len(val) == 20
    assert get_min_distance(train % 100, val % 100) >= 2


def test_a_class_with_one_video_is_in_both_splits():
    frames = [frame for seed in range(3) for frame in draw_panning_video(seed, 40)]
    train, val = get_split_indices(
        save_images(frames), 0.35, class_ids=[0] * 40 + [1] * 40 + [2] * 40
    )
    assert set(train // 40) == set(val // 40) == {0, 1, 2}
    for video in range(3):
        assert get_min_distance(train[train // 40 == video], val[val // 40 == video]) >= 3


@pytest.mark.parametrize("frame_count", [2, 3, 12])
def test_a_very_short_video_still_has_both_splits(frame_count):
    train, val = get_split_indices(save_images(draw_fixed_camera_video(frame_count)), 0.1)
    assert len(val) == 1
    assert len(train) >= frame_count // 2


def test_numbered_unrelated_images_are_split_individually_in_any_input_order():
    paths = save_images([draw_background(seed) for seed in range(100)])
    train, val = get_split_indices(paths, 0.1)
    assert (len(train), len(val), get_min_distance(train, val)) == (90, 10, 1)
    assert sorted(99 - get_split_indices(paths[::-1], 0.1)[1]) == val.tolist()


def test_validated_images_are_not_decoded_again(monkeypatch):
    paths = save_images(draw_panning_video(0, 40))
    read_image_sizes(paths, decode=True)
    monkeypatch.setattr(Image, "open", lambda *_, **__: pytest.fail("an image was decoded"))
    assert get_min_distance(*get_split_indices(paths, 0.1)) >= 3


def test_labels_command_keeps_exact_copies_in_one_split(run_command):
    Path("set").mkdir()
    images = [draw_background(seed).resize((100, 80)) for seed in range(10)]
    paths = save_images(images, "set/{}a.jpg") + save_images(images, "set/{}b.jpg")
    write_files({"labels.json": create_coco_json({path.name: [BLOCK] for path in paths})}, "set")
    run_command("labels", "set", "--to", "list", "--output", "new", "--split", 0.3)
    splits = read_boxes_by_split("new")
    training_originals = {name[0] for name in splits["train"]}
    validation_originals = {name[0] for name in splits["val"]}
    assert (len(training_originals), len(validation_originals)) == (7, 3)
    assert training_originals.isdisjoint(validation_originals)
