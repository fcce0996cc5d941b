from pathlib import Path

from helpers.annotations import BALL, BLOCK, JPEG_BYTES, read_boxes_by_split, write_files
from tf_yolo.data.reader import read_dataset


def test_categories_are_mapped_and_ignored_regions_are_skipped():
    text = "0,0,12,9,0,0,0,0\n20,10,40,40,1,4,0,1,\n1,1,5,5,0,11,0,0\n50,40,40,30,0,10,0,0"
    for split, stem in [("train", "t"), ("val", "v")]:
        files = {f"annotations/{stem}.txt": text, f"images/{stem}.jpg": JPEG_BYTES}
        write_files(files, f"VisDrone2019-DET-{split}")
    boxes = [("car", *BLOCK[1:]), ("motor", *BALL[1:])]
    assert read_boxes_by_split(".") == {"train": {"t.jpg": boxes}, "val": {"v.jpg": boxes}}
    [sample] = read_dataset(Path(), "val").samples
    assert sample.class_ids.tolist() == [3, 9]
    assert sample.difficult.tolist() == [False, True]
