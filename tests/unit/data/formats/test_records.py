import json

import pytest
from helpers.annotations import (
    BLOCK,
    JPEG_BYTES,
    create_coco_json,
    create_voc_xml,
    read_boxes_by_split,
    write_files,
)

from tf_yolo import YoloError

COCO_DOCUMENT = create_coco_json({"a.jpg": [BLOCK]}) | {"info": "数据"}
TEXTS_WITH_NON_ASCII_METADATA = {
    "a.xml": create_voc_xml(BLOCK).replace("<filename>", "<filename>数据"),
    "coco.json": json.dumps(COCO_DOCUMENT, ensure_ascii=False),
    "boxes.csv": "image,label,xmin,ymin,xmax,ymax,note\na.jpg,block,20,10,60,50,数据",
}


@pytest.mark.parametrize("file_name", TEXTS_WITH_NON_ASCII_METADATA)
def test_invalid_encoding_is_rejected_only_in_used_fields(file_name):
    text = TEXTS_WITH_NON_ASCII_METADATA[file_name]
    write_files({file_name: text.encode("gbk"), "a.jpg": JPEG_BYTES})
    assert read_boxes_by_split(".") == {"": {"a.jpg": [BLOCK]}}
    write_files({file_name: text.replace("block", "螺母").encode("gbk")})
    with pytest.raises(YoloError, match=rf"{file_name}.*UTF-8"):
        read_boxes_by_split(".")
