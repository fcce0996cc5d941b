"""Real datasets that other tools have exported in several formats."""

import numpy as np
import pytest
from tf_yolo.data.reader import read_dataset

from tf_yolo import YoloError


def get_sorted_boxes_by_image(dataset):
    return {
        sample.image_path.name: sorted(
            (dataset.class_names[class_id], *box) for box, class_id, _ in sample.iterate_boxes()
        )
        for sample in dataset.samples
    }


@pytest.mark.parametrize(
    "export_name", ["instances_default.json", "voc", "yolo", "yolo/obj.data", "yolo/train.txt"]
)
def test_export_has_the_same_boxes_as_its_source(shared_directory, export_name):
    source_directory = shared_directory / "data/voc2012_100"
    image_directory = source_directory / "VOCdevkit/VOC2012/JPEGImages"
    export_path = source_directory / "exports" / export_name
    expected = get_sorted_boxes_by_image(read_dataset(source_directory, "test"))
    actual = get_sorted_boxes_by_image(read_dataset(export_path, "test", images=image_directory))
    assert actual.keys() == expected.keys()
    for image_name, expected_boxes in expected.items():
        actual_boxes = actual[image_name]
        assert [box[0] for box in actual_boxes] == [box[0] for box in expected_boxes]
        np.testing.assert_allclose(
            [box[1:] for box in actual_boxes], [box[1:] for box in expected_boxes], atol=1.01
        )
    with pytest.raises(YoloError, match=r"--images|\d{4}_\d{6}\.jpg"):
        read_dataset(export_path, "test")


def test_voc_xml_has_the_same_boxes_as_an_independent_annotation_list(shared_directory):
    xml_dataset = read_dataset(shared_directory / "data/raccoon", "test")
    xml_boxes = {sample.image_path.stem: sample.boxes for sample in xml_dataset.samples}
    for sample in read_dataset(shared_directory / "data/raccoon/test.txt", "test").samples:
        np.testing.assert_array_equal(sample.boxes, xml_boxes[sample.image_path.stem])
