"""Class names that are, and are not, spellings of one class."""

from itertools import product

import pytest
from tf_yolo.data.validation.similar_names import find_similar_names
from tf_yolo.structures.classes import COCO_CLASSES, VOC_CLASSES


def find_pairs(box_counts):
    return [(pair.name, pair.other_name) for pair in find_similar_names(box_counts)]


@pytest.mark.parametrize(
    "names",
    [
        "dog|Dog",
        "10C|10c",
        "dog|dog ",
        "dog|dog\u200b",
        "cafe|café",
        "traffic light|TrafficLight",
        "hard-hat|hard.hat",
        "speed_30|speed 30",
        "car|cars",
        "bus|Buses",
        "berry|berries",
        "knife|knives",
        "person|people",
        "dog|dgo",
        "car|carr",
        "person|persn",
        "helmet|helmat",
        "motorcycle|motorcycl",
        "Traffic_Light|trafic light",
        "человек|челвоек",
    ],
)
def test_spellings_of_one_class_are_paired_in_either_order(names):
    first_name, second_name = names.split("|")
    assert find_pairs({first_name: 5, second_name: 5}) == [(second_name, first_name)]
    assert find_pairs({first_name: 4, second_name: 5}) == [(first_name, second_name)]


@pytest.mark.parametrize(
    "names",
    [
        VOC_CLASSES,
        COCO_CLASSES,
        [rank + suit for rank, suit in product([*"23456789JQKA", "10"], "CDHS")],
        ["speed_30", "speed_50", "speed_300", "speed_03", "speed_3.0"],
        ["no_left_turn", "no_right_turn", "no_u_turn", "do_not_turn_l", "do_not_turn_r"],
        ["cat", "car", "cow", "RBC", "WBC"],
        ["a", "A", "A+", "A-", "C", "C++", "gradeA", "gradeB"],
        ["type_vii", "type_viii", "xxl", "xxxl", "AA", "AAA", "AAAA"],
        ["male", "female", "mask", "no_mask", "glass", "glasses"],
        ["禁止向左转弯", "禁止向右转弯"],
    ],
)
def test_distinct_classes_are_not_paired_even_if_rare(names):
    for parity in (0, 1):
        box_counts = {name: 1 if index % 2 == parity else 500 for index, name in enumerate(names)}
        assert find_pairs(box_counts) == []


@pytest.mark.parametrize(
    "names", ["horse house", "car cart", "table tablet", "monkey donkey", "truck truk"]
)
def test_ambiguous_edit_requires_a_rare_name(names):
    frequent_name, name = names.split()
    assert find_pairs({frequent_name: 20, name: 2}) == [(name, frequent_name)]
    for frequent_count, box_count in [(20, 3), (20, 0), (5000, 11)]:
        assert find_pairs({frequent_name: frequent_count, name: box_count}) == []


def test_standard_name_is_not_a_rare_typo():
    assert find_pairs({"house": 500, "horse": 1}) == []


def test_each_spelling_is_paired_once_with_the_most_frequent():
    box_counts = {"Person": 2, "persons": 3, "person": 9, "preson": 1}
    assert find_pairs(box_counts) == [(name, "person") for name in ("Person", "persons", "preson")]
