"""`tf-yolo labels`: splits, warnings, pseudo-labels and the handling of its output directory."""

import errno
import re
import shutil
import signal
from pathlib import Path

import pytest
import yaml
from filelock import FileLock
from helpers.annotations import (
    BALL,
    BLOCK,
    JPEG_BYTES,
    create_coco_json,
    create_voc_xml,
    read_boxes_by_split,
    write_files,
)
from tf_yolo.data.reader import read_dataset
from tf_yolo.structures.boxes import box_iou

ARGUMENTS = ("labels", "set", "--to", "yolo", "--output", "new")
SIGKILL_DURING_COPY_SCRIPT = """
import shutil, signal, sys
from tf_yolo.cli import main
shutil.copyfile = lambda *_: signal.raise_signal(signal.SIGKILL)
main(sys.argv[1], sys.argv[2:])
"""


def write_coco_dataset(boxes_by_image, directory="set"):
    write_files(dict.fromkeys(boxes_by_image, JPEG_BYTES), directory)
    write_files({"labels.json": create_coco_json(boxes_by_image)}, directory)


def write_split(split="train"):
    write_coco_dataset({f"{split}_image.jpg": [BLOCK]}, f"set/{split}")


def list_output_directory():
    return sorted(path.name for path in Path("new").iterdir())


@pytest.mark.parametrize("format_key", ["voc", "coco", "yolo", "list"])
def test_split_option_writes_a_stratified_val_split(format_key, run_command, run_expecting_error):
    boxes_by_image = {f"{index}.jpg": [BALL if index < 2 else BLOCK] for index in range(10)}
    write_coco_dataset(boxes_by_image)
    options = "--to", format_key, "--split", 0.2
    output = run_command("labels", "set", *options, "--output", "new")
    assert re.fullmatch(r"train\D+8\D+8\D+val\D+2\D+2\D+new\n", output.out)
    splits = read_boxes_by_split("new")
    assert splits["train"] | splits["val"] == boxes_by_image
    assert sorted(splits["val"].values()) == [[BALL], [BLOCK]]
    message = run_expecting_error("labels", "new", *options, "--output", "second")
    assert re.search(r"\bnew\b.*\bval\b.*--split", message)


@pytest.mark.parametrize("splits", [["val"], ["test"], ["val", "test"]])
def test_data_yaml_has_train_and_val_without_a_train_split(splits, run_command):
    for split in splits:
        write_split(split)
    run_command(*ARGUMENTS)
    config = yaml.safe_load(Path("new/data.yaml").read_text())
    assert list(Path("new", config["train"]).iterdir()) == []
    assert config["val"] == ("images/val" if "val" in splits else "images/train")
    actual = {split: boxes for split, boxes in read_boxes_by_split("new").items() if boxes}
    assert actual == {split: {f"{split}_image.jpg": [BLOCK]} for split in splits}


def test_dropped_difficult_flags_and_corrupt_images_are_reported(run_command):
    files = {
        "a.jpg": JPEG_BYTES,
        "a.xml": create_voc_xml(BLOCK).replace("<difficult>0", "<difficult>1"),
        "truncated.jpg": JPEG_BYTES[:99],
        "truncated.xml": create_voc_xml(BALL),
    }
    write_files(files, "set")
    output = run_command(*ARGUMENTS)
    assert re.search(r"YOLO.*\b1 difficult", output.err)
    assert re.search(r"\(1\):\n +set/truncated\.xml", output.err)
    assert read_boxes_by_split("new") == {"train": {"a.jpg": [BLOCK]}}


def test_detections_are_written_as_annotations(run_command, shapes_pb, three_class_sample):
    files = {"a.jpg": three_class_sample.image_path.read_bytes(), "truncated.jpg": JPEG_BYTES[:99]}
    write_files(files, "input")
    output = run_command(
        "labels", "input", "--weights", shapes_pb, "--to", "voc", "--output", "new"
    )
    assert "truncated.jpg" in output.err
    dataset = read_dataset(Path("new"), "train")
    [sample] = dataset.samples
    assert dataset.class_names == ("circle", "square", "triangle")
    iou = box_iou(three_class_sample.boxes[:, None], sample.boxes[None])
    assert (iou.max(axis=1) > 0.5).all()
    matched_class_ids = sample.class_ids[iou.argmax(axis=1)]
    assert matched_class_ids.tolist() == three_class_sample.class_ids.tolist()


@pytest.mark.parametrize("output_path", ["set", ".", "set/labels.json"])
def test_non_empty_output_path_is_rejected(output_path, run_expecting_error):
    write_coco_dataset({"a.jpg": [BLOCK]})
    original_files = {path: path.read_bytes() for path in Path("set").iterdir()}
    message = run_expecting_error("labels", "set", "--to", "coco", "--output", output_path)
    assert message.startswith(f"error: {output_path} ")
    assert "--output" in message
    assert {path: path.read_bytes() for path in Path("set").iterdir()} == original_files


def test_retry_removes_the_staging_directory_of_a_killed_process(run_command, spawn_python):
    write_split()
    assert spawn_python("-c", SIGKILL_DURING_COPY_SCRIPT, *ARGUMENTS).wait() == -signal.SIGKILL
    assert list_output_directory()
    run_command(*ARGUMENTS)
    assert list_output_directory() == ["data.yaml", "images", "labels"]
    assert read_boxes_by_split("new") == {"train": {"train_image.jpg": [BLOCK]}}


@pytest.mark.parametrize("file_name", [".partial_results/notes.txt", ".git/config"])
def test_unrelated_hidden_directories_are_preserved(file_name, run_expecting_error):
    write_split()
    write_files({file_name: "text"}, "new")
    assert "error: new" in run_expecting_error(*ARGUMENTS)
    assert Path("new", file_name).read_text() == "text"


def test_locked_staging_directory_is_preserved(run_expecting_error):
    write_split()
    staged_path = "new/.partial12345678/images/train/a.jpg"
    write_files({staged_path: JPEG_BYTES})
    with FileLock("new/.partial.lock"):
        assert "error: new" in run_expecting_error(*ARGUMENTS)
    assert Path(staged_path).read_bytes() == JPEG_BYTES


@pytest.mark.parametrize("has_source_path", [True, False])
def test_write_error_names_the_output_directory_and_leaves_it_empty(
    has_source_path, run_expecting_error, monkeypatch
):
    def raise_disk_full(source_path, output_path):
        paths = (
            (str(source_path), None, str(output_path)) if has_source_path else [str(output_path)]
        )
        raise OSError(errno.ENOSPC, "No space left on device", *paths)

    write_split()
    monkeypatch.setattr(shutil, "copyfile", raise_disk_full)
    message = run_expecting_error(*ARGUMENTS)
    assert message.startswith("error: new: ")
    assert "No space left" in message
    assert "train_image.jpg" not in message
    assert list_output_directory() == []


def test_read_error_names_the_source_image(run_expecting_error, monkeypatch):
    def raise_permission_error(source_path, output_path):
        raise OSError(errno.EACCES, "Permission denied", str(source_path))

    write_split()
    monkeypatch.setattr(shutil, "copyfile", raise_permission_error)
    assert "set/train/train_image.jpg" in run_expecting_error(*ARGUMENTS)
