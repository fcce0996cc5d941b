"""Output paths that collide, or that are links or streams."""

import csv
import json
import os
import stat
from pathlib import Path

import av
import numpy as np
import pytest
from helpers.fifos import capture_fifo
from helpers.one_box_model import predict_score, write_one_box_weights
from helpers.videos import write_video
from PIL import Image
from tf_yolo.cli import main

import tf_yolo

FRAME_COUNT = 3
CLASS_NAME = "血小板"


def get_file_mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def count_frames(path):
    with av.open(path) as video:
        return sum(1 for _ in video.decode(video=0))


@pytest.fixture(scope="module")
def pb_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("one box")
    weights_path = write_one_box_weights(directory / "net.weights")
    weights_path.with_suffix(".names").write_text(f"{CLASS_NAME}\n", "utf-8")
    return tf_yolo.freeze(weights_path, output=directory / "net.pb").path


@pytest.fixture
def input_files():
    """An image, its annotation list and a video, in the working directory."""
    Image.new("RGB", (32, 32)).save("a.jpg")
    Path("list.txt").write_text("a.jpg 8,10,24,22,0\n")
    Path("list.names").write_text(f"{CLASS_NAME}\n", "utf-8")
    write_video("in.mp4", np.zeros((FRAME_COUNT, 32, 32, 3), np.uint8), fps=10)


@pytest.mark.parametrize(
    ("arguments", "expected_path"),
    [
        ("video in.mp4 --output v.mp4 --json v.mp4", "v.mp4"),
        ("video in.mp4 --output v.mp4 --csv link", "link"),
        ("video in.mp4 --json here/output/in_detected.mp4", "here/output/in_detected.mp4"),
        ("detect a.jpg --json output/a_detected.jpg", "output/a_detected.jpg"),
        ("detect a.jpg --json old --csv hard_link", "hard_link"),
        ("detect a.jpg --json output", "output/a_detected.jpg"),
        ("evaluate --data list.txt --json out/index.html --report out", "out/index.html"),
        ("evaluate --data list.txt --save-coco out --save-devkit out", "out/comp4_det_test_"),
        ("inspect list.txt --json out/index.html --report here/out", "here/out/index.html"),
    ],
)
def test_colliding_outputs_are_rejected(
    run_expecting_error, pb_path, input_files, arguments, expected_path
):
    Path("link").symlink_to("v.mp4")
    Path("here").symlink_to(".")
    Path("old").touch()
    Path("hard_link").hardlink_to("old")
    original_file_names = set(os.listdir())
    model_arguments = [] if arguments.startswith("inspect") else ["--weights", pb_path]
    assert expected_path in run_expecting_error(*arguments.split(), *model_arguments)
    assert set(os.listdir()) == original_file_names


def test_symlinks_and_file_modes_are_preserved(run_command, pb_path, input_files):
    Path("store").mkdir()
    modes = {"v.mp4": 0o600, "summary.json": 0o640, "boxes.json": 0o600}
    for name, mode in modes.items():
        Path("store", name).touch(mode)
        Path(name).symlink_to(f"store/{name}")
    output_arguments = ["--output", "v.mp4", "--json", "boxes.json"]
    run_command("video", "in.mp4", "--weights", pb_path, *output_arguments)
    run_command("inspect", "list.txt", "--json", "summary.json")
    assert all(Path(name).is_symlink() for name in modes)
    assert {name: get_file_mode(f"store/{name}") for name in os.listdir("store")} == modes
    assert count_frames("store/v.mp4") == FRAME_COUNT
    assert json.loads(Path("store/summary.json").read_text("utf-8"))


def test_openvino_export_through_a_symlink_updates_both_weights_files(pb_path):
    tf_yolo.freeze(write_one_box_weights(logit=2), output="store/v1.xml")
    Path("store/v1.bin").chmod(0o600)
    Path("current.xml").symlink_to("store/v1.xml")
    tf_yolo.freeze(pb_path, output="current.xml")
    target_score = predict_score("store/v1.xml")
    assert predict_score("current.xml") == target_score == pytest.approx(0.964, abs=1e-3)
    assert sorted(os.listdir("store")) == ["v1.bin", "v1.xml"]
    assert get_file_mode("store/v1.bin") == 0o600


def test_video_and_json_are_written_into_fifos(run_command, pb_path, input_files):
    with capture_fifo("v.mp4", "copy.mp4"), capture_fifo("boxes", "copy.json"):
        run_command("video", "in.mp4", "--weights", pb_path, "--output", "v.mp4", "--json", "boxes")
    assert count_frames("copy.mp4") == FRAME_COUNT
    assert [record["frame"] for record in json.loads(Path("copy.json").read_bytes())] == [0, 1, 2]


def test_json_on_standard_output_is_not_mixed_with_messages(capfd, pb_path, input_files):
    Path("stdout").symlink_to("/dev/fd/1")
    main("detect", ["a.jpg", "--weights", str(pb_path), "--json", "stdout"])
    (record,) = json.loads(capfd.readouterr().out)
    assert record["detections"][0]["box"] == [8, 10, 24, 22]


def test_csv_is_utf8_without_a_byte_order_mark(run_command, pb_path, input_files):
    run_command("detect", "a.jpg", "--weights", pb_path, "--csv", "a.csv")
    with open("a.csv", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert (row["image"], row["class"]) == ("a.jpg", CLASS_NAME)
