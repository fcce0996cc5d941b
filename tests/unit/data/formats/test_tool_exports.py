"""The exports of annotation tools, in the directory layouts that the tools write."""

import csv
import io
import json
from pathlib import Path

import pytest
from helpers.annotations import (
    BALL,
    BALL_LINE,
    BLOCK,
    BLOCK_LINE,
    CLASS_NAMES_TEXT,
    JPEG_BYTES,
    create_coco_json,
    create_voc_xml,
    read_boxes_by_split,
    write_files,
)

TRAIN_STEM = "a_jpg.rf.0f3a"
VAL_STEM = "b_png.rf.77c1"
TRAIN_IMAGE = f"{TRAIN_STEM}.jpg"
VAL_IMAGE = f"{VAL_STEM}.jpg"
ROBOFLOW_READMES = {
    "README.dataset.txt": "# Blocks > 2023-01-05 9:41pm\nhttps://universe.roboflow.com/x/y\n",
    "README.roboflow.txt": "The dataset includes 2 images.\n* Resize to 100x80 (Stretch)\n",
}
IMAGES_IN_SPLIT_DIRECTORIES = {f"train/{TRAIN_IMAGE}": JPEG_BYTES, f"valid/{VAL_IMAGE}": JPEG_BYTES}
IMAGES_IN_SUBDIRECTORIES = {
    f"train/images/{TRAIN_IMAGE}": JPEG_BYTES,
    f"valid/images/{VAL_IMAGE}": JPEG_BYTES,
}
ROBOFLOW_YAML = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n\nnc: 2\n"
ROBOFLOW_YAML += "names: ['ball', 'block']\n\nroboflow:\n  workspace: x\n  version: 1\n"
CSV_HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"


def create_roboflow_coco_json(image_name, box):
    """Roboflow adds a root category, which is the parent of all classes."""
    document = create_coco_json({image_name: [box]}, ("blocks", "ball", "block"), 0)
    for category, parent in zip(document["categories"], ("none", "blocks", "blocks"), strict=True):
        category["supercategory"] = parent
    return document


def build_create_ml_json(image_name, name, x1, y1, x2, y2):
    box = {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "width": x2 - x1, "height": y2 - y1}
    return [
        {
            "image": image_name,
            "verified": False,
            "annotations": [{"label": name, "coordinates": box}],
        }
    ]


def create_text_files(directory, train_text, val_text):
    return {
        f"train/{directory}{TRAIN_STEM}.txt": train_text,
        f"valid/{directory}{VAL_STEM}.txt": val_text,
    }


def create_split_files(file_name, train_content, val_content):
    return {f"train/{file_name}": train_content, f"valid/{file_name}": val_content}


VOC_XML_WITH_POLYGON = create_voc_xml(BLOCK).replace(
    "</bndbox>", "</bndbox><polygon><x1>1</x1><y1>2</y1></polygon>"
)
ROBOFLOW_EXPORTS = {
    "coco": IMAGES_IN_SPLIT_DIRECTORIES
    | create_split_files(
        "_annotations.coco.json",
        create_roboflow_coco_json(TRAIN_IMAGE, BLOCK),
        create_roboflow_coco_json(VAL_IMAGE, BALL),
    ),
    "create ml": IMAGES_IN_SPLIT_DIRECTORIES
    | create_split_files(
        "_annotations.createml.json",
        build_create_ml_json(TRAIN_IMAGE, *BLOCK),
        build_create_ml_json(VAL_IMAGE, *BALL),
    ),
    "voc": IMAGES_IN_SPLIT_DIRECTORIES
    | {f"train/{TRAIN_STEM}.xml": VOC_XML_WITH_POLYGON}
    | {f"valid/{VAL_STEM}.xml": create_voc_xml(BALL)},
    "darknet": IMAGES_IN_SPLIT_DIRECTORIES
    | create_text_files("", BLOCK_LINE, BALL_LINE)
    | create_split_files("_darknet.labels", CLASS_NAMES_TEXT, CLASS_NAMES_TEXT),
    "keras": IMAGES_IN_SPLIT_DIRECTORIES
    | create_split_files(
        "_annotations.txt", f"{TRAIN_IMAGE} 20,10,60,50,1", f"{VAL_IMAGE} 50,40,90,70,0"
    )
    | create_split_files("_classes.txt", CLASS_NAMES_TEXT, CLASS_NAMES_TEXT),
    "yolov8": IMAGES_IN_SUBDIRECTORIES
    | create_text_files("labels/", BLOCK_LINE, BALL_LINE)
    | {"data.yaml": ROBOFLOW_YAML},
    "yolov8 polygons": IMAGES_IN_SUBDIRECTORIES
    | create_text_files("labels/", "1 .2 .125 .6 .3 .4 .625", "0 .5 .5 .9 .5 .9 .875 .5 .875")
    | {"data.yaml": ROBOFLOW_YAML.replace("../", "Blocks-1/")},
    "yolov6": {f"images/train/{TRAIN_IMAGE}": JPEG_BYTES, f"images/valid/{VAL_IMAGE}": JPEG_BYTES}
    | {f"labels/train/{TRAIN_STEM}.txt": BLOCK_LINE, f"labels/valid/{VAL_STEM}.txt": BALL_LINE}
    | {"data.yaml": "train: ./images/train\nval: ./images/valid\nnames: ['ball', 'block']"},
    "yolov5 oriented": IMAGES_IN_SUBDIRECTORIES
    | create_text_files(
        "labelTxt/", "20 30 40 10 60 30 40 50 block 0", "50 40 90.0 40 90 70 50 70 ball 0"
    )
    | {"data.yaml": "path: ../datasets/roboflow\n" + ROBOFLOW_YAML.replace("../", "")},
    "tensorflow": IMAGES_IN_SPLIT_DIRECTORIES
    | create_split_files(
        "_annotations.csv",
        f"{CSV_HEADER}\n{TRAIN_IMAGE},100,80,block,20,10,60,50",
        f"{CSV_HEADER}{VAL_IMAGE},100,80,ball,50,40,90,70",
    ),
    "retinanet": IMAGES_IN_SPLIT_DIRECTORIES
    | create_split_files(
        "_annotations.csv", f"\n{TRAIN_IMAGE},20,10,60,50,block", f"{VAL_IMAGE},50,40,90,70,ball"
    ),
}


@pytest.mark.parametrize("export_name", ROBOFLOW_EXPORTS)
def test_roboflow_export_is_read_from_its_root_parent_or_image_directory(export_name):
    write_files(ROBOFLOW_READMES | ROBOFLOW_EXPORTS[export_name], "downloads/test-drive.v1i")
    for directory in ("downloads/test-drive.v1i", "downloads"):
        assert read_boxes_by_split(directory) == {
            "train": {TRAIN_IMAGE: [BLOCK]},
            "val": {VAL_IMAGE: [BALL]},
        }
    image_directory = next(Path().rglob(VAL_IMAGE)).parent
    assert list(read_boxes_by_split(image_directory).values()) == [{VAL_IMAGE: [BALL]}]


CVAT_META = """<?xml version="1.0" encoding="utf-8"?><annotations><version>1.1</version>
<meta><task><labels><label><name>block</name></label><label><name>ball</name></label></labels>
</task></meta>"""
CVAT_BLOCK = '<box label="block" occluded="0" xtl="20.00" ytl="10.00" xbr="60.00" ybr="50.00"/>'
CVAT_BALL = '<ellipse label="ball" cx="70" cy="55" rx="15" ry="20" rotation="90"/>'
KITTI_LINE = "{} 0.0 0 -1 {} {} {} {} -1 -1 -1 -1 -1 -1 -1 1.0\n"


def format_cvat_image(name, shapes_xml, subset=None):
    subset_attribute = f' subset="{subset}"' if subset else ""
    attributes = f'id="0" name="{name}"{subset_attribute} width="100" height="80"'
    return f"<image {attributes}>{shapes_xml}</image>\n"


def create_region(name, x1, y1, x2, y2, key="rectanglelabels"):
    box = {"x": x1, "y": y1 / 0.8, "width": x2 - x1, "height": (y2 - y1) / 0.8, "rotation": 0}
    return box | {key: [name]}


ORIGINAL_SIZE = {"original_width": 100, "original_height": 80}
UPLOAD_URLS = "/data/upload/3/0a1b2c3d-a.jpg", "/data/local-files/?d=site%201/b.jpg"


def create_task(image_name, *values, **annotation):
    result = [
        {"id": "r", "type": "rectanglelabels", **ORIGINAL_SIZE, "value": value} for value in values
    ]
    return {
        "annotations": [{"completed_by": 1, "result": result, **annotation}],
        "data": {"image": image_name},
    }


def create_json_min_task(image_name, box):
    return {
        "image": image_name,
        "id": 1,
        "label": [create_region(*box) | ORIGINAL_SIZE],
        "annotation_id": 1,
    }


def format_table(rows, delimiter):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(row | {"label": json.dumps(row["label"])} for row in rows)
    return buffer.getvalue()


def create_vott_asset(image_name, name, x1, y1, x2, y2):
    box = {"height": y2 - y1, "width": x2 - x1, "left": x1, "top": y1}
    size = {"width": 100, "height": 80}
    return {
        "asset": {
            "name": image_name,
            "path": f"file:C:/x/{image_name}",
            "size": size,
            "state": 2,
            "type": 1,
        },
        "regions": [{"type": "RECTANGLE", "tags": [name], "boundingBox": box}],
    }


def create_labelme_json(image_name, *shapes):
    keys = "label", "shape_type", "points", "group_id"
    return {
        "version": "5.5.0",
        "shapes": [dict(zip(keys, shape, strict=False)) for shape in shapes],
        "imagePath": f"..\\photos\\{image_name}",
        "imageData": "A" * 100_000,
        "imageHeight": 80,
        "imageWidth": 100,
    }


def create_fiftyone_detection(label, x1, y1, x2, y2):
    return {"label": label, "bounding_box": [x1 / 100, y1 / 80, (x2 - x1) / 100, (y2 - y1) / 80]}


def create_image_files(directory):
    return {f"{directory}/a.jpg": JPEG_BYTES, f"{directory}/b.jpg": JPEG_BYTES}


def create_yolo_files(directory):
    return {f"{directory}/a.txt": BLOCK_LINE, f"{directory}/b.txt": BALL_LINE}


def create_voc_files(directory):
    return {f"{directory}/a.xml": create_voc_xml(BLOCK), f"{directory}/b.xml": create_voc_xml(BALL)}


BOXES_BY_IMAGE = {"a.jpg": [BLOCK], "b.jpg": [BALL]}
JSON_MIN_TASKS = [
    create_json_min_task(UPLOAD_URLS[0], BLOCK),
    create_json_min_task(UPLOAD_URLS[1], BALL),
]
SINGLE_SPLIT_EXPORTS = {
    "cvat for images": create_image_files("images")
    | {
        "annotations.xml": CVAT_META
        + format_cvat_image("a.jpg", CVAT_BLOCK + '<points label="ball" points="1,2"/>')
        + format_cvat_image("b.jpg", CVAT_BALL)
        + "</annotations>"
    },
    "cvat coco": create_image_files("images/default")
    | {"annotations/instances_default.json": create_coco_json(BOXES_BY_IMAGE)},
    "cvat voc": create_image_files("JPEGImages")
    | create_voc_files("Annotations")
    | {"ImageSets/Main/default.txt": "a\nb\n", "labelmap.txt": "background:0,0,0::\nball:1,2,3::"}
    | {"SegmentationClass/a.png": JPEG_BYTES},
    "cvat yolo": create_image_files("obj_train_data")
    | create_yolo_files("obj_train_data")
    | {
        "train.txt": "data/obj_train_data/a.jpg\ndata/obj_train_data/b.jpg\n",
        "obj.names": CLASS_NAMES_TEXT,
    }
    | {"obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\nbackup = backup/"},
    "cvat ultralytics": create_image_files("images/train")
    | create_yolo_files("labels/train")
    | {"train.txt": "data/images/train/a.jpg\ndata/images/train/b.jpg\n"}
    | {"data.yaml": "names:\n  0: ball\n  1: block\npath: .\ntrain: train.txt\n"},
    "cvat kitti": create_image_files("default/image_2")
    | {
        "default/label_2/a.txt": KITTI_LINE.format(*BLOCK),
        "default/label_2/b.txt": KITTI_LINE.format(*BALL),
    },
    "cvat labelme": create_image_files("default")
    | {"default/a.xml": create_voc_xml(BLOCK)}
    | {
        "default/b.xml": "<annotation><object><name>ball</name><polygon><pt><x>50</x><y>40</y></pt>"
        "<pt><x>90</x><y>70</y></pt></polygon></object></annotation>"
    },
    "label studio json": create_image_files("photos")
    | {
        "project-3-at-2024-05-01.json": [
            create_task(UPLOAD_URLS[0], create_region(*BLOCK)),
            # Rotated about its top-left corner, with its label in a separate result.
            create_task(
                UPLOAD_URLS[1],
                create_region("", 90, 40, 120, 80, "_") | {"rotation": 90},
                {"labels": ["ball"]},
            ),
            create_task("/data/upload/3/skipped.jpg", was_cancelled=True),
        ]
    },
    "label studio json-min": create_image_files("photos")
    | {"result.json": [*JSON_MIN_TASKS, {"image": "unseen.jpg", "annotation_id": None}]},
    "label studio csv": create_image_files("photos")
    | {"result.csv": format_table(JSON_MIN_TASKS, ",")},
    "label studio tsv": create_image_files("photos")
    | {"result.tsv": format_table(JSON_MIN_TASKS, "\t")},
    "label studio coco": create_image_files("images")
    | {
        "result.json": create_coco_json(
            {"../../media/upload/3/0a1b2c3d-a.jpg": [BLOCK], "images\\b.jpg": [BALL]}, first_id=0
        )
    },
    "label studio voc": create_image_files("images") | create_voc_files("Annotations"),
    "label studio yolo, with class ids in notes.json": create_image_files("images")
    | create_yolo_files("labels")
    | {"classes.txt": "block\nball\n"}
    | {"notes.json": {"categories": [{"id": 1, "name": "block"}, {"id": 0, "name": "ball"}]}},
    "label studio yolo, with prefixed file names": create_image_files("images")
    | {"labels/9f8e7d6c__0a1b2c3d-a.txt": BLOCK_LINE, "labels/1a1b2c3d-b.txt": BALL_LINE}
    | {"classes.txt": CLASS_NAMES_TEXT},
    "vott json": create_image_files("vott-json-export")
    | {
        "vott-json-export/Blocks-export.json": {
            "tags": [{"name": "ball"}, {"name": "block"}],
            "assets": {
                "1": create_vott_asset("a.jpg", *BLOCK),
                "2": create_vott_asset("b.jpg", *BALL),
            },
        }
    },
    "vott project": create_image_files(".")
    | {
        "1f-asset.json": create_vott_asset("a.jpg", *BLOCK),
        "2e-asset.json": create_vott_asset("b.jpg", *BALL),
    },
    "vott csv": create_image_files(".")
    | {
        "Blocks-export.csv": '"image","xmin","ymin","xmax","ymax","label"\n'
        '"a.jpg",20.0001,10,60,50,"block"\n"b.jpg",50,40,90,70,"ball"'
    },
    "vott voc": create_image_files("JPEGImages")
    | create_voc_files("Annotations")
    | {"ImageSets/Main/ball_train.txt": "a.jpg -1", "ImageSets/Main/ball_val.txt": "b.jpg 1"},
    "labelimg voc": create_image_files(".")
    | create_voc_files(".")
    | {"not yet annotated.jpg": JPEG_BYTES},
    "labelimg yolo": create_image_files("photos")
    | create_yolo_files("saved")
    | {"saved/classes.txt": CLASS_NAMES_TEXT},
    "labelimg create ml": create_image_files(".")
    | {
        "a.json": build_create_ml_json("a.jpg", *BLOCK),
        "b.json": build_create_ml_json("b.jpg", *BALL),
    },
    "labelme": create_image_files("photos")
    | {
        "json/a.json": create_labelme_json(
            "a.jpg",
            ("block", "polygon", [[20, 10], [30, 10], [25, 30]], 1),
            ("block", "polygon", [[50, 50], [60, 40], [55, 30]], 1),
            ("eye", "point", [[5, 5]]),
        ),
        "json/b.json": create_labelme_json("b.jpg", ("ball", "rectangle", [[90, 70], [50, 40]])),
    },
    "fiftyone detections": create_image_files("data")
    | {
        "labels.json": {
            "classes": ["ball", "block"],
            "labels": {
                "a": [create_fiftyone_detection(1, *BLOCK[1:])],
                "b": [create_fiftyone_detection(0, *BALL[1:])],
            },
        }
    },
    "fiftyone dataset": create_image_files("data")
    | {"metadata.json": {"name": "blocks", "sample_fields": [{"name": "bounding_box"}]}}
    | {
        "samples.json": {
            "samples": [
                {
                    "filepath": f"data/{image_name}",
                    "ground_truth": {
                        "_cls": "Detections",
                        "detections": [create_fiftyone_detection(*box)],
                    },
                    "predictions": {"_cls": "Detections", "detections": []},
                }
                for image_name, [box] in BOXES_BY_IMAGE.items()
            ]
        }
    },
    "fiftyone coco": create_image_files("data") | {"labels.json": create_coco_json(BOXES_BY_IMAGE)},
    "fiftyone voc": create_image_files("data") | create_voc_files("labels"),
    "fiftyone yolov4": create_image_files("data")
    | create_yolo_files("data")
    | {"images.txt": "data/a.jpg\ndata/b.jpg", "obj.names": CLASS_NAMES_TEXT},
    "fiftyone yolov5, with scores": create_image_files("images/val")
    | {name: f"{line.strip()} 0.91" for name, line in create_yolo_files("labels/val").items()}
    | {"dataset.yaml": "names:\n  0: ball\n  1: block\npath: /tmp/gone/x\nval: ./images/val/"},
    "colab, without split lists": create_image_files("data/obj")
    | create_yolo_files("data/obj")
    | {
        "data/obj.names": CLASS_NAMES_TEXT,
        "data/coco.names": "person\ncar",
        "data/dog.jpg": JPEG_BYTES,
    }
    | {"data/obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names"},
}


@pytest.mark.parametrize("export_name", SINGLE_SPLIT_EXPORTS)
def test_single_split_export_ignores_images_outside_it(export_name):
    write_files(SINGLE_SPLIT_EXPORTS[export_name], "data/export")
    write_files({"photos/a.jpg": b"unrelated", "a.jpg": b"unrelated"})
    assert list(read_boxes_by_split("data/export").values()) == [BOXES_BY_IMAGE]


IMAGES_WITH_SAME_NAME = {"images/Train/1.jpg": JPEG_BYTES, "images/Validation/1.jpg": JPEG_BYTES}
TWO_SPLIT_EXPORTS = {
    "cvat project": IMAGES_WITH_SAME_NAME
    | {
        "annotations.xml": CVAT_META
        + format_cvat_image("1.jpg", CVAT_BLOCK, "Train")
        + format_cvat_image("1.jpg", CVAT_BALL, "Validation")
        + "</annotations>"
    },
    "cvat project as coco": IMAGES_WITH_SAME_NAME
    | {"annotations/instances_Train.json": create_coco_json({"1.jpg": [BLOCK]})}
    | {"annotations/instances_Validation.json": create_coco_json({"1.jpg": [BALL]})},
    "cvat project as voc": {"JPEGImages/x/1.jpg": JPEG_BYTES, "JPEGImages/1.jpg": JPEG_BYTES}
    | {"Annotations/1.xml": create_voc_xml(BLOCK), "Annotations/x/1.xml": create_voc_xml(BALL)}
    | {"ImageSets/Main/Train.txt": "1", "ImageSets/Main/Validation.txt": "x/1"},
    "coco": {"train2017/1.jpg": JPEG_BYTES, "val2017/1.jpg": JPEG_BYTES}
    | {"annotations/instances_train2017.json": create_coco_json({"1.jpg": [BLOCK]})}
    | {"annotations/instances_val2017.json": create_coco_json({"1.jpg": [BALL]})}
    | {"annotations/captions_val2017.json": create_coco_json({"1.jpg": []})},
    "colab": {
        "yolov4/obj/1.jpg": JPEG_BYTES,
        "yolov4/obj/1.txt": BLOCK_LINE,
        "yolov4/obj.names": CLASS_NAMES_TEXT,
    }
    | {
        "yolov4/test/1.jpg": JPEG_BYTES,
        "yolov4/test/1.txt": BALL_LINE,
        "yolov4/test.jpg": JPEG_BYTES,
    }
    | {
        "yolov4/train.txt": "data/obj/1.jpg\n",
        "yolov4/test.txt": "/content/darknet/data/test/1.jpg",
    }
    | {
        "yolov4/obj.data": "classes= 2\ntrain  = data/train.txt\nvalid  = data/test.txt\n"
        "names = data/obj.names\nbackup = /mydrive/yolov4/backup"
    },
    "directories only": {"Images/training/1.jpg": JPEG_BYTES, "Images/valid/1.jpg": JPEG_BYTES}
    | {
        "Labels/training/1.txt": BLOCK_LINE,
        "Labels/val/1.txt": BALL_LINE,
        "classes.txt": CLASS_NAMES_TEXT,
    },
    "a names file in each directory": {"train/1.jpg": JPEG_BYTES, "val/1.jpg": JPEG_BYTES}
    | {"train/1.txt": BLOCK_LINE, "train/classes.txt": CLASS_NAMES_TEXT}
    | {"val/1.txt": "1" + BALL_LINE[1:], "val/classes.txt": "block\nball"},
    "cvat project as voc, with subset directories": {
        "JPEGImages/train/1.jpg": JPEG_BYTES,
        "JPEGImages/val/1.jpg": JPEG_BYTES,
    }
    | {
        "Annotations/train/1.xml": create_voc_xml(BLOCK),
        "Annotations/val/1.xml": create_voc_xml(BALL),
    }
    | {"ImageSets/Main/train.txt": "train/1", "ImageSets/Main/val.txt": "val/1"},
    "automl": {"x/1.jpg": JPEG_BYTES, "y/1.jpg": JPEG_BYTES}
    | {
        "all.csv": "TRAINING,gs://b/x/1.jpg,block,0.2,0.125,,,0.6,0.625,,\n"
        "VALIDATION,gs://b/y/1.jpg,ball,.5,.5,.9,.5,.9,.875,.5,.875"
    },
}


@pytest.mark.parametrize("export_name", TWO_SPLIT_EXPORTS)
def test_images_with_the_same_name_are_resolved_per_split(export_name):
    write_files(TWO_SPLIT_EXPORTS[export_name], "export")
    assert read_boxes_by_split("export") == {"train": {"1.jpg": [BLOCK]}, "val": {"1.jpg": [BALL]}}


def test_cvat_track_ends_at_its_outside_frame():
    frames = (
        CVAT_BLOCK.replace('label="block"', f'frame="{index}" outside="{index}"')
        for index in (0, 1)
    )
    track = f'<track id="0" label="block">{"".join(frames)}</track></annotations>'
    write_files({"annotations.xml": CVAT_META + track, "images/frame_000000.PNG": JPEG_BYTES})
    assert read_boxes_by_split(".") == {"": {"frame_000000.PNG": [BLOCK]}}
