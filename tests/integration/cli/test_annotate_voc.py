"""`tf-yolo annotate`, which converts VOC's layout to annotation lists."""

import re
import shutil
from pathlib import Path

import pytest
from helpers.annotations import JPEG_BYTES, create_voc_xml, write_files
from tf_yolo.data.reader import read_dataset
from tf_yolo.structures.classes import VOC_CLASSES

BOX = (10, 20, 30, 40)
DOG_XML = create_voc_xml(("dog", *BOX))


def write_voc_dataset(directory, xml=DOG_XML, **stems_by_split):
    for split, stems in stems_by_split.items():
        files = {f"ImageSets/Main/{split}.txt": "\n".join(stems)}
        for stem in stems:
            files[f"Annotations/{stem}.xml"] = xml
            files[f"JPEGImages/{stem}.jpg"] = JPEG_BYTES
        write_files(files, directory)


@pytest.fixture
def run_annotate(run_command):
    """Run `annotate`, and return the train and test datasets that it wrote."""

    def run_annotate(data_path):
        run_command("annotate", "--data_path", data_path)
        list_paths = [Path(f"data/dataset/voc_{split}.txt") for split in ("train", "test")]
        return [read_dataset(list_path, "train") for list_path in list_paths]

    return run_annotate


def join_image_stems(dataset):
    return "".join(sample.image_path.stem for sample in dataset.samples)


def test_separate_train_and_test_devkits_are_merged_by_split(run_annotate):
    difficult_xml = DOG_XML.replace("<difficult>0", "<difficult>1")
    write_voc_dataset("VOC/train/VOCdevkit/VOC2007", trainval="ab", train="a", val="b")
    write_voc_dataset("VOC/train/VOCdevkit/VOC2012", trainval="cd", train="c", val="d")
    write_voc_dataset("VOC/test/VOCdevkit/VOC2007", difficult_xml, test="e")
    train, test = run_annotate("VOC")
    assert join_image_stems(train) == "abcd"
    assert join_image_stems(test) == "e"
    assert train.class_names == VOC_CLASSES
    image_path = Path("VOC/test/VOCdevkit/VOC2007/JPEGImages/e.jpg").absolute()
    assert Path("data/dataset/voc_test.txt").read_text() == f"{image_path} 10,20,30,40,11,1\n"


@pytest.mark.parametrize("data_path", [".", "VOCdevkit"])
def test_voc2012_test_split_without_annotations_is_ignored(run_annotate, data_path):
    write_voc_dataset("VOCdevkit/VOC2007", trainval="ab", val="b", test="e")
    write_voc_dataset("VOCdevkit/VOC2012", trainval="cd", val="d")
    Path("VOCdevkit/VOC2012/ImageSets/Main/test.txt").write_text("unannotated")
    assert list(map(join_image_stems, run_annotate(data_path))) == ["abcd", "e"]


def test_custom_class_names_are_shared_by_both_splits(run_annotate):
    write_voc_dataset("my set", create_voc_xml(("白 细胞", *BOX)), train="ab", trainval="abc")
    write_voc_dataset("my set", create_voc_xml(("red cell", *BOX)), val="c")
    train, test = run_annotate("my set")
    assert join_image_stems(train) == "ab"
    assert join_image_stems(test) == "c"
    assert train.class_names == test.class_names == ("red cell", "白 细胞")


def test_dataset_without_a_test_split_is_split_80_to_20(run_annotate, shared_directory):
    train, test = run_annotate(shared_directory / "data/voc2012_100")
    samples = train.samples + test.samples
    assert len(train.samples) == 80
    assert len({sample.image_path for sample in samples}) == 100
    assert sum(len(sample.boxes) for sample in samples) == 273  # without the <part> elements
    assert sum(sample.difficult.sum() for sample in samples) == 38


def test_inverted_box_is_skipped_with_a_warning(run_command):
    write_voc_dataset("set", trainval="a", test="b")
    Path("set/Annotations/a.xml").write_text(create_voc_xml(("dog", 29, 0, 10, 9)))
    output = run_command("annotate", "--data_path", "set")
    assert re.search(r"\(1\):\n +set/Annotations/a\.xml:2", output.err)


def test_failure_preserves_existing_lists(run_annotate, run_expecting_error):
    write_voc_dataset("set", trainval="a", test="b")
    run_annotate("set")
    original_text = Path("data/dataset/voc_train.txt").read_text()
    shutil.rmtree("set/JPEGImages")
    assert "--images" in run_expecting_error("annotate", "--data_path", "set")
    assert Path("data/dataset/voc_train.txt").read_text() == original_text
