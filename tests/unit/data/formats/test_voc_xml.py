import math
from pathlib import Path

import pytest
from helpers.annotations import BLOCK, JPEG_BYTES, create_voc_xml, read_boxes_by_split, write_files
from tf_yolo.data.reader import read_dataset

from tf_yolo import YoloError


def format_element(tag, **fields):
    children = "".join(f"<{key}>{value}</{key}>" for key, value in fields.items())
    return f"<{tag}>{children}</{tag}>"


def format_annotation(shape_xml, class_name="block", size_xml=""):
    object_xml = f"<object><name>{class_name}</name>{shape_xml}</object>"
    return f"<annotation>{size_xml}{object_xml}</annotation>"


def write_voc_dataset(xml):
    files = {
        "Annotations/a.xml": xml,
        "JPEGImages/a.jpg": JPEG_BYTES,
        "ImageSets/Main/all.txt": "a",
    }
    write_files(files, "set")


BNDBOX = format_element("bndbox", xmin=11, ymin=21, xmax=30, ymax=40)


@pytest.mark.parametrize(
    "shape_xml",
    [
        format_element("robndbox", cx=40, cy=30, w=800**0.5, h=800**0.5, angle=math.pi / 4),
        format_element("polygon", x1=20, y1=30, x2=40, y2=10, x3=60, y3=30, x4=40, y4=50),
    ],
    ids=["robndbox", "polygon"],
)
def test_rotated_object_is_converted_to_its_enclosing_box(shape_xml):
    write_files({"a.xml": format_annotation(shape_xml), "a.jpg": JPEG_BYTES})
    assert read_boxes_by_split(".") == {"": {"a.jpg": [BLOCK]}}


def test_angle_in_degrees_is_rejected():
    shape_xml = format_element("robndbox", cx=40, cy=30, w=9, h=9, angle=45)
    write_files({"a.xml": format_annotation(shape_xml), "a.jpg": JPEG_BYTES})
    with pytest.raises(YoloError, match=r"a\.xml:1: .*45"):
        read_boxes_by_split(".")


def test_box_is_clipped_to_the_image_if_the_declared_size_is_zero():
    shape_xml = format_element("bndbox", xmin=0, ymin=5, xmax=106, ymax=40)
    size_xml = format_element("size", width=0, height=0)
    write_voc_dataset(format_annotation(shape_xml, size_xml=size_xml))
    assert read_dataset(Path("set"), "train").samples[0].boxes.tolist() == [[0, 4, 100, 40]]


def test_declared_size_that_differs_from_the_image_is_rejected():
    size_xml = format_element("size", width=80, height=100)
    write_voc_dataset(format_annotation(BNDBOX, size_xml=size_xml))
    with pytest.raises(YoloError, match=r"a\.xml: .*80x100.*100x80.*EXIF"):
        read_dataset(Path("set"), "train")


def test_declared_encoding_is_used():
    xml = '<?xml version="1.0" encoding="GBK"?>' + create_voc_xml(("浣熊", *BLOCK[1:]))
    write_files({"a.xml": xml.encode("gbk"), "a.PNG": JPEG_BYTES})
    dataset = read_dataset(Path(), "train")
    assert dataset.class_names == ("浣熊",)
    assert dataset.samples[0].image_path == Path("a.PNG")


@pytest.mark.parametrize(
    "xml",
    [
        "<a>" * 5000 + "</a>" * 5000,
        '<!DOCTYPE a [<!ENTITY name SYSTEM "entity.txt">]>' + format_annotation(BNDBOX, "&name;"),
    ],
    ids=["nesting", "entity"],
)
def test_deep_nesting_and_external_entities_are_rejected(xml):
    write_files({"entity.txt": "dog"})
    write_voc_dataset(xml)
    with pytest.raises(YoloError, match=r"a\.xml"):
        read_dataset(Path("set"), "train")
