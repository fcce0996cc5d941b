"""Finding class names that are probably spellings of one class.

Each name's variants are looked up in a hash table, so the time is linear in the number of names.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...structures.classes import COCO_CLASSES, VOC_CLASSES

MIN_WORD_LENGTH = 3  # shorter words are codes, as in turn_l and turn_r
# One letter also separates many real words (car and cart, horse and house, table and tablet). Such
# an edit counts only in a long word, or if one of the names is rare.
MIN_LENGTH_FOR_INNER_EDIT = 6
MIN_LENGTH_FOR_OUTER_DELETION = 8
MIN_LENGTH_FOR_RARE_EDIT = 4
MAX_RARE_BOX_COUNT = 10
MAX_RARE_BOX_FRACTION = 0.1  # of the boxes of the other name

_MAX_KEY_LENGTH = 100  # the variants of a name take memory quadratic in its length
_WILDCARD = "\0"
# A number keeps its inner separators (1.5 is not 15). Symbols such as + are words.
_WORD_PATTERN = re.compile(r"\d+(?:[-_.,/:]\d+)*|[^\W\d_]+|[^\s\-_.,/:;'\"\u2010-\u2015\u2019]")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ACCENTS_AND_INVISIBLES = re.compile(r"[\u0300-\u036f\u00ad\u200b-\u200d\ufeff]")
_ORDINAL_PATTERN = re.compile(r"[ivx]+|x+[sl]|(.)\1+")  # viii, xxl, aaa
_SINGULAR_BY_PLURAL_SUFFIX = (
    ("s", ""),
    ("ses", "s"),
    ("xes", "x"),
    ("ches", "ch"),
    ("shes", "sh"),
    ("oes", "o"),
    ("ies", "y"),
    ("ves", "f"),
    ("ves", "fe"),
    ("men", "man"),
    ("people", "person"),
    ("children", "child"),
    ("mice", "mouse"),
    ("geese", "goose"),
    ("feet", "foot"),
    ("teeth", "tooth"),
)
_DISTINCT_PLURALS = {"glasses", "shorts"}
_STANDARD_NAMES = {*VOC_CLASSES, *COCO_CLASSES}


class SimilarNames(NamedTuple):
    name: str  # the one with fewer boxes, or else the later one
    other_name: str
    difference: str


class _Variant(NamedTuple):
    text: str
    difference: str
    is_ambiguous: bool = False  # whether the edit often gives another real word


def find_similar_names(box_counts: Mapping[str, int]) -> list[SimilarNames]:
    """Pair each probable misspelling with the most frequent name that it resembles.

    Args:
        box_counts: The number of boxes by class name.

    Returns:
        At most one pair for each name, in the order of `box_counts`.
    """
    names = sorted(box_counts, key=lambda name: -box_counts[name])
    ranks = {name: rank for rank, name in enumerate(names)}
    pairs: dict[str, SimilarNames] = {}
    for first_name, second_name, variant in _iterate_candidate_pairs(names):
        other_name, name = sorted([first_name, second_name], key=ranks.__getitem__)
        if variant.is_ambiguous and not _is_rare(name, other_name, box_counts):
            continue
        if name not in pairs or ranks[other_name] < ranks[pairs[name].other_name]:
            pairs[name] = SimilarNames(name, other_name, variant.difference)
    return [pairs[name] for name in box_counts if name in pairs]


def _iterate_candidate_pairs(names: list[str]) -> Iterator[tuple[str, str, _Variant]]:
    """Yield the names whose keys are equal or one edit apart. A key is a name's joined words."""
    name_by_key: dict[str, str] = {}
    for name in names:
        key = "".join(_split_words(name))
        if len(key) < 2:  # a and A are different classes in a dataset of characters
            continue
        if name_by_key.setdefault(key, name) != name:
            yield name, name_by_key[key], _Variant(key, "case, accents or separators")

    # Each list has at most one name for each letter of the alphabet.
    names_by_pattern: dict[str, list[str]] = defaultdict(list)
    for key, name in name_by_key.items():
        if len(key) > _MAX_KEY_LENGTH:
            continue
        for variant in _iterate_name_variants(name):
            if _WILDCARD in variant.text:
                for other_name in names_by_pattern[variant.text]:
                    yield name, other_name, variant
                names_by_pattern[variant.text].append(name)
            elif variant.text != key and variant.text in name_by_key:
                yield name, name_by_key[variant.text], variant


def _split_words(name: str) -> list[str]:
    """Return the words, numbers and symbols of `name`, in lowercase and without accents."""
    text = _ACCENTS_AND_INVISIBLES.sub("", unicodedata.normalize("NFKD", name))
    text = _CAMEL_CASE_BOUNDARY.sub(" ", text)
    return _WORD_PATTERN.findall(text.casefold())


def _iterate_name_variants(name: str) -> Iterator[_Variant]:
    """Yield the keys that result from one edit to one word of `name`."""
    words = _split_words(name)
    for index, word in enumerate(words):
        # Numbers have no case. Neither do scripts such as Chinese, where a character is a word.
        if len(word) < MIN_WORD_LENGTH or not word.islower() or _ORDINAL_PATTERN.fullmatch(word):
            continue
        prefix = "".join(words[:index])
        suffix = "".join(words[index + 1 :])
        for text, difference, is_ambiguous in _iterate_word_variants(word):
            yield _Variant(prefix + text + suffix, difference, is_ambiguous)


def _iterate_word_variants(word: str) -> Iterator[_Variant]:
    """Yield singulars, transpositions, deletions, and substitutions by _WILDCARD."""
    for plural_suffix, singular_suffix in _SINGULAR_BY_PLURAL_SUFFIX:
        if word.endswith(plural_suffix) and word not in _DISTINCT_PLURALS:
            yield _Variant(word.removesuffix(plural_suffix) + singular_suffix, "a plural ending")

    for index, letter in enumerate(word):
        prefix = word[:index]
        suffix = word[index + 1 :]
        if suffix:
            yield _Variant(prefix + suffix[0] + letter + suffix[1:], "two transposed letters")
        if len(word) < MIN_LENGTH_FOR_RARE_EDIT:
            continue
        if suffix.startswith(letter):
            yield _Variant(prefix + suffix, "a doubled letter")
        is_inner_edit = bool(prefix and suffix) and len(word) >= MIN_LENGTH_FOR_INNER_EDIT
        is_clear_deletion = is_inner_edit or len(word) >= MIN_LENGTH_FOR_OUTER_DELETION
        yield _Variant(prefix + suffix, "one letter", is_ambiguous=not is_clear_deletion)
        yield _Variant(prefix + _WILDCARD + suffix, "one letter", is_ambiguous=not is_inner_edit)


def _is_rare(name: str, other_name: str, box_counts: Mapping[str, int]) -> bool:
    """Return whether `name` has as few boxes as a mistyped `other_name` would have."""
    max_box_count = min(MAX_RARE_BOX_COUNT, MAX_RARE_BOX_FRACTION * box_counts[other_name])
    return 0 < box_counts[name] <= max_box_count and name.casefold() not in _STANDARD_NAMES
