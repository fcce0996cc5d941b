"""`inspect` on a dataset: its table, its JSON and its HTML report."""

import json
from dataclasses import asdict
from pathlib import Path

import lxml.html
import pytest
from helpers.annotations import (
    BALL,
    BALL_LINE,
    BLOCK,
    BLOCK_LINE,
    CLASS_NAMES_TEXT,
    JPEG_BYTES,
    create_coco_json,
    read_boxes_by_split,
    write_files,
)

import tf_yolo

DATASET_FILES = {
    "classes.txt": CLASS_NAMES_TEXT,
    "train/a.jpg": JPEG_BYTES,
    "train/a.txt": BLOCK_LINE + BALL_LINE + BLOCK_LINE,
    "train/empty.jpg": JPEG_BYTES + b"1",
    "valid/b.jpg": JPEG_BYTES + b"2",
    "valid/b.txt": BALL_LINE,
}


def test_summary_has_counts_and_size_quantiles(run_command):
    write_files(DATASET_FILES, "set")
    output = run_command("inspect", "set", "--json", "summary.json").out
    rows = [line.split() for line in output.splitlines()]
    for expected_row in ("train val", "images 2 1", "background 1 0", "ball 1 1", "block 2 0"):
        assert expected_row.split() in rows

    summary = json.loads(Path("summary.json").read_text())
    assert summary["splits"]["train"] == {
        "photos": 2,
        "background": 1,
        "difficult": 0,
        "boxes": {"ball": 1, "block": 2},
    }
    assert summary["box_sides"]["least"] == 34.6
    assert summary["box_sides"]["most"] == 40
    assert summary["format"] == "YOLO text"
    assert summary["errors"] == summary["warnings"] == []


def test_errors_and_warnings_name_their_file_and_line(run_expecting_error):
    invalid_files = {
        # An empty box, an unknown class, a box outside the image, and pixel coordinates.
        "valid/b.txt": BALL_LINE + "0 .5 .5 0 .1\n7 .5 .5 .1 .1\n0 1.3 .5 .1 .1\n0 50 40 9 9",
        "valid/copy.jpg": JPEG_BYTES,
        "train/truncated.jpg": JPEG_BYTES[:99],
    }
    write_files(DATASET_FILES | invalid_files, "set")
    assert "set: " in run_expecting_error("inspect", "set", "--json", "summary.json")
    summary = json.loads(Path("summary.json").read_text())
    error_locations = sorted(error.split(": ")[0] for error in summary["errors"])
    assert error_locations == [f"set/valid/b.txt:{line_number}" for line_number in (3, 4, 5)]
    corrupt_warning, empty_box_warning, duplicate_warning = summary["warnings"]
    assert "set/train/truncated.jpg: " in corrupt_warning
    assert empty_box_warning.startswith("set/valid/b.txt:2: ")
    expected_words = {"set/valid/copy.jpg", "val", "set/train/a.jpg", "train"}
    assert expected_words <= set(duplicate_warning.split())


def test_html_report_embeds_images_and_escapes_user_text(browser_page):
    class_name = "<script>document.title = 1</script>"
    image_name = "<img src=x> & {{ 1 }}.jpg"
    boxes_by_image = {image_name: [(class_name, *BLOCK[1:])], "b.jpg": [BALL, ("ball", 9, 9, 9, 9)]}
    annotations = create_coco_json(boxes_by_image, (class_name, "ball"))
    write_files({image_name: JPEG_BYTES, "b.jpg": JPEG_BYTES, "<i>.json": annotations}, "<b>set")
    tf_yolo.inspect("<b>set", report="report")

    browser_page.goto(Path("report/index.html").absolute().as_uri())
    assert browser_page.title().endswith(": <b>set")
    assert browser_page.locator("script, b, i").count() == 0
    assert browser_page.locator("tr").all_inner_texts()[2:] == [f"{class_name}\t1", "ball\t1"]
    assert browser_page.locator("figcaption").all_inner_texts() == [image_name, "b.jpg"]
    assert "<i>.json: annotations[2]: " in browser_page.locator("ul").first.inner_text()
    get_widths = "images => images.map(image => image.naturalWidth)"
    assert browser_page.locator("img").evaluate_all(get_widths) == [100, 100]


@pytest.fixture
def boxes_with_errors():
    """Write the dataset `set` with one finding of each kind, and return its boxes."""
    boxes_by_image = {
        "a.jpg": [BLOCK, BALL, ("block", 21, 10, 60, 50)],
        "b.jpg": [BALL, ("<i>block", *BALL[1:])],
        "c.jpg": [("ball", 5, 6, 7, 8), ("blokc", *BLOCK[1:])],
    }
    annotations = create_coco_json(boxes_by_image, ("ball", "block", "blokc", "<i>block"))
    write_files(dict.fromkeys(boxes_by_image, JPEG_BYTES) | {"labels.json": annotations}, "set")
    return boxes_by_image


def test_findings_are_in_the_result_the_output_and_the_json(run_command, boxes_with_errors):
    findings = tf_yolo.inspect("set").findings
    assert [(item.kind, item.image, item.classes, item.boxes) for item in findings] == [
        ("similar_class_names", None, ["blokc", "block"], []),
        ("duplicate_box", "set/a.jpg", ["block", "block"], [[20, 10, 60, 50], [21, 10, 60, 50]]),
        ("conflicting_classes", "set/b.jpg", ["ball", "<i>block"], [[50, 40, 90, 70]] * 2),
        ("tiny_box", "set/c.jpg", ["ball"], [[5, 6, 7, 8]]),
    ]
    assert all(value in findings[0].message for value in ("'blokc'", "'block'"))
    assert all(value in findings[3].message for value in ("c.jpg", "'ball'", "5, 6, 7, 8"))

    output = run_command("inspect", "set", "--json", "summary.json").out
    assert all(finding.message in output for finding in findings)
    summary = json.loads(Path("summary.json").read_text())
    assert summary["findings"] == [asdict(finding) for finding in findings]
    assert read_boxes_by_split("set") == {"": boxes_with_errors}


@pytest.mark.usefixtures("boxes_with_errors")
def test_html_report_lists_findings_and_draws_their_boxes():
    messages = [finding.message for finding in tf_yolo.inspect("set", report="report").findings]
    page = lxml.html.parse("report/index.html")
    assert len(messages) == 4
    assert page.xpath("//ul[@id='findings']/li/text()") == messages
    assert page.xpath("//section[1]//figcaption/text()") == messages[1:]
    assert page.xpath("//tr[th='images']/td/text()") == ["3"]


@pytest.mark.usefixtures("boxes_with_errors")
def test_html_report_omits_the_figure_of_a_dangling_image_symlink():
    Path("set/c.jpg").unlink()
    Path("set/c.jpg").symlink_to("missing.jpg")
    assert "c.jpg" in tf_yolo.inspect("set", report="report").errors[0]
    captions = lxml.html.parse("report/index.html").xpath("//section[1]//figcaption/text()")
    assert len(captions) == 2


def test_json_output_does_not_overwrite_an_input(run_expecting_error):
    annotations = create_coco_json({"a.jpg": [BALL]})
    write_files({"a.jpg": JPEG_BYTES, "labels.json": annotations})
    assert "labels.json" in run_expecting_error("inspect", ".", "--json", "labels.json")
    assert json.loads(Path("labels.json").read_text()) == annotations


def test_reading_and_writing_annotations_does_not_import_tensorflow(spawn_python):
    write_files(DATASET_FILES, "set")
    script = (
        "import sys, tf_yolo.cli, tf_yolo.training.datasets;"
        "tf_yolo.cli.main('inspect', ['set', '--report', 'report']);"
        "tf_yolo.cli.main('labels', ['set', '--to', 'voc', '--output', 'new']);"
        "print('tensorflow' in sys.modules)"
    )
    stdout, stderr = spawn_python("-c", script).communicate()
    assert stdout.endswith(" new\nFalse\n"), stderr
