"""Mapping the labels of annotations to class names."""

from pathlib import Path

import pytest
from helpers.annotations import (
    BALL,
    BLOCK,
    BLOCK_LINE,
    CLASS_NAMES_TEXT,
    JPEG_BYTES,
    create_voc_xml,
    read_boxes_by_split,
    write_files,
)
from tf_yolo.data.reader import read_dataset


@pytest.mark.parametrize(
    ("names_text", "expected_name"),
    [("Block\nball", "Block"), ("Kugel\nKlotz", "Klotz")],
    ids=["by name", "by index"],
)
def test_explicit_classes_match_by_name_or_else_by_index(names_text, expected_name):
    files = {"a.jpg": JPEG_BYTES, "a.txt": BLOCK_LINE, "classes.txt": CLASS_NAMES_TEXT}
    write_files(files | {"explicit": names_text})
    expected = {"": {"a.jpg": [(expected_name, *BLOCK[1:])]}}
    assert read_boxes_by_split(".", classes="explicit") == expected


def test_class_names_that_differ_only_in_case_log_a_warning(caplog):
    write_files({"a.jpg": JPEG_BYTES, "a.xml": create_voc_xml(("Ball", *BLOCK[1:]), BALL)})
    assert read_dataset(Path(), "train").class_names == ("Ball", "ball")
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert any("'Ball'" in warning and "'ball'" in warning for warning in warnings)
