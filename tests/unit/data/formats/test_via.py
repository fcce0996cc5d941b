import csv
import io
import json
import math

import pytest
from helpers.annotations import BLOCK, JPEG_BYTES, read_boxes_by_split, write_files

from tf_yolo import YoloError

BLOCK_ONLY = {"": {"a.jpg": [BLOCK]}}
VIA_RECT = {"name": "rect", "x": 20, "y": 10, "width": 40, "height": 40}


def create_via_export(*regions):
    entries = [
        {"shape_attributes": shape, "region_attributes": attributes}
        for shape, attributes in regions
    ]
    return {"a.jpg9": {"filename": "a.jpg", "size": 9, "regions": entries, "file_attributes": {}}}


def test_region_shapes_are_converted_to_bounding_boxes():
    vertices = {"all_points_x": [20, 60, 60, 21], "all_points_y": [10, 10, 50, 11]}
    shapes = [
        VIA_RECT,
        {"name": "circle", "cx": 40, "cy": 30, "r": 20},
        {"name": "polygon", **vertices},
        {"name": "polyline", **vertices},
        {"name": "ellipse", "cx": 40, "cy": 30, "rx": 20, "ry": 10, "theta": math.pi / 2},
        {"name": "polyline", "all_points_x": [1, 9], "all_points_y": [1, 9]},
        {"name": "point", "cx": 4, "cy": 3},
    ]
    export = create_via_export(*((shape, {"toy": "block"}) for shape in shapes))
    write_files({"via.json": export, "a.jpg": JPEG_BYTES})
    assert read_boxes_by_split(".") == {"": {"a.jpg": [*[BLOCK] * 4, ("block", 30, 10, 50, 50)]}}


def create_via_files():
    version_1 = create_via_export((VIA_RECT, {"label": "block", "color": "red"}))
    version_1["a.jpg9"]["regions"] = dict(enumerate(version_1["a.jpg9"]["regions"]))
    options = {"options": {"1": "block"}}
    table = io.StringIO()
    header = ["#filename", "region_id", "region_shape_attributes", "region_attributes"]
    csv.writer(table).writerows([header, ["a.jpg", 0, json.dumps(VIA_RECT), '{"a":"block"}']])
    return {
        "version_1.json": version_1,
        "checkbox.json": create_via_export((VIA_RECT, {"toy": {"block": True, "ball": False}})),
        "project.json": {
            "_via_img_metadata": create_via_export((VIA_RECT, {"toy": "1"})),
            "_via_attributes": {"region": {"toy": options}},
        },
        "version_3.json": {
            "attribute": {"1": {"aname": "toy", **options}},
            "file": {"1": {"fname": "a.jpg"}},
            "view": {"1": {"fid_list": [1]}},
            "metadata": {"1_x": {"vid": "1", "z": [], "xy": [2, 20, 10, 40, 40], "av": {"1": "1"}}},
        },
        "export.csv": table.getvalue(),
    }


@pytest.mark.parametrize("file_name", create_via_files())
def test_each_export_type_yields_the_same_box(file_name):
    write_files({file_name: create_via_files()[file_name], "a.jpg": JPEG_BYTES})
    assert read_boxes_by_split(".") == read_boxes_by_split(file_name) == BLOCK_ONLY


def test_ambiguous_class_attribute_is_rejected():
    export = create_via_export((VIA_RECT, {"toy": "block", "color": "red"}))
    write_files({"via.json": export, "a.jpg": JPEG_BYTES})
    with pytest.raises(YoloError, match=r"via\.json: .*'color'.*'toy'"):
        read_boxes_by_split(".")
