import pytest
from helpers.annotations import (
    BALL,
    BLOCK,
    CLASS_NAMES_TEXT,
    JPEG_BYTES,
    read_boxes_by_split,
    write_files,
)
from PIL import Image

from tf_yolo import YoloError

BLOCK_ONLY = {"": {"a.jpg": [BLOCK]}}


@pytest.mark.parametrize(
    "text",
    [
        "image_id,x,y,w,h,label\na,20,10,40,40,block",
        ",Frame,xmax,xmin,ymax,ymin,Label\n0,C:\\x\\a.jpg,60,20,50,10,block",
        "My labels\n\nFile name;Class;X min;Y min;X max;Y max\na.jpg;block;20,0;10;60;50\n;;;;;",
        "image,class_id,class_name,x_center,y_center,width,height\na.jpg,7,block,.4,.375,.4,.5",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\nblock,20,10,40,40,a.jpg",
        "block,20,10,40,40,a.jpg,100,80",
        "a.jpg,block,20,10,60,50",
        "a.jpg,100,80,block,20,10,60,50",
        "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax\na,x,block,1,.2,.6,.125,.625",
    ],
)
def test_common_column_layouts_are_detected(text):
    write_files({"boxes.csv": text, "images/a.jpg": JPEG_BYTES})
    assert read_boxes_by_split(".") == read_boxes_by_split("boxes.csv") == BLOCK_ONLY


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg;20;10;60;50;block",
        "a.jpg 20  10 60 50 block",
        "a.jpg\t20,0\t10\t60\t50\tblock",
        "image,label,xmin,ymin,xmax,ymax\na.jpg,block,20,10,60,50",
    ],
)
def test_table_in_a_txt_file_is_detected(text):
    readme_text = "The columns are\nimage xmin ymin xmax ymax label\nin pixels."
    write_files({"gt.txt": text, "a.jpg": JPEG_BYTES, "ReadMe.txt": readme_text})
    assert read_boxes_by_split(".") == read_boxes_by_split("gt.txt") == BLOCK_ONLY


def test_numeric_classes_are_class_names_unless_a_names_file_exists():
    table = "a.jpg,20,10,60,50,1\nb.jpg,,,,,"
    write_files({"boxes.csv": table, "a.jpg": JPEG_BYTES, "b.jpg": JPEG_BYTES})
    assert read_boxes_by_split("boxes.csv") == {"": {"a.jpg": [("1", *BLOCK[1:])], "b.jpg": []}}
    write_files({"classes.txt": CLASS_NAMES_TEXT})
    assert read_boxes_by_split("boxes.csv") == {"": {"a.jpg": [BLOCK], "b.jpg": []}}


@pytest.mark.parametrize(
    ("class_id", "table_path", "table"),
    [
        ("/m/0b", "labels/class-descriptions-boxable.csv", "/m/0a,ball\n/m/0b,block"),
        ("/m/0b", "metadata/classes.csv", "LabelName,DisplayName\n/m/0b,block"),
        ("7", "classes.csv", "ball,3\nblock,7"),
    ],
)
def test_class_ids_are_resolved_by_a_class_table(class_id, table_path, table):
    rows = f"ImageID,LabelName,XMin,XMax,YMin,YMax\na,{class_id},.2,.6,.125,.625"
    write_files({"labels/detections.csv": rows, table_path: table, "data/a.jpg": JPEG_BYTES}, "set")
    assert read_boxes_by_split("set") == BLOCK_ONLY


def test_single_box_column_is_rejected_if_its_format_is_ambiguous():
    write_files({"a.jpg": JPEG_BYTES})
    write_files({"train.csv": 'image_id,bbox,label\na,"[50.0, 40, 40, 30]",ball'})
    assert read_boxes_by_split("train.csv") == {"": {"a.jpg": [BALL]}}
    write_files({"train.csv": 'image_id,bbox,label\na,"[20, 10, 60, 50]",block'})
    with pytest.raises(YoloError, match=r"train\.csv: .*xmax.*width"):
        read_boxes_by_split("train.csv")


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("pic,l,t,across,down,kind\na.jpg,20,10,40,40,block", r"boxes\.csv: .*xmin"),
        ("a.jpg,n/a,10,60,50,狗\na.jpg,20,10,60,50,狗", r"boxes\.csv:1: .*n/a"),
        ("a.jpg;n/a;10;60;50;7\na.jpg;20;10;60;50;7", r"boxes\.csv:1: .*n/a"),
        ('file,x1,y1,x2,y2,label\na.jpg,"1,020",10,60,50,x', r"boxes\.csv:2: 1,020.*1020"),
    ],
    ids=["unknown header", "invalid cell", "invalid cell with class ids", "ambiguous number"],
)
def test_ambiguous_table_is_rejected(text, pattern):
    write_files({"boxes.csv": text, "a.jpg": JPEG_BYTES})
    with pytest.raises(YoloError, match=pattern):
        read_boxes_by_split("boxes.csv")


def write_table_for_wide_image(*boxes):
    Image.new("L", (1300, 80)).save("a.png")
    header = "filename;class;xmin;ymin;xmax;ymax;width;height"
    rows = [f"a.png;block;{box};1.300;80" for box in boxes]
    write_files({"boxes.csv": "\n".join([header, *rows])})


@pytest.mark.parametrize(
    "box",
    ["1.050;10,5;1.200;50", "1,050;10.5;1,200;50", "1.050,0;10,5;1 200;50", "1'050;10.5;1200;50"],
)
def test_thousands_separator_is_inferred_from_the_table(box):
    write_table_for_wide_image(box)
    assert read_boxes_by_split("boxes.csv") == {"": {"a.png": [("block", 1050, 10.5, 1200, 50)]}}


def test_ambiguous_thousands_separator_is_rejected():
    write_table_for_wide_image("20;10;60;50", "1.050;10;1.200;50")
    with pytest.raises(YoloError, match=r"boxes\.csv:3: 1\.050"):
        read_boxes_by_split("boxes.csv")
