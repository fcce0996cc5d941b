"""Finding and parsing split lists: files that name the images of a split."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...utils.errors import YoloError
from ...utils.files import read_lines, read_text
from ..formats.registry import detect_format, get_per_image_suffixes, read_head_and_tail
from ..image_io import IMAGE_SUFFIXES
from ..paths import ROLE_DIRECTORY_NAMES, list_files_recursive, parse_split_name
from .image_index import ImageIndex
from .voc_layout import is_class_list, is_other_task_list

LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", ".json", "")
LIST_DIRECTORY = re.compile(r"(?i).*(split|list|imageset|image_set).*|main|sets|folds?[-_]?\d*")

_VAL = r"val(?:id(?:ation)?)?"
_LIST_WORD = r"(?:set|data|image|img|file|name|id|list|path|split|index|idx|sample)s?"
_SPLIT_WORD = re.compile(
    rf"(?<![a-z])(?:{_LIST_WORD})*"
    rf"(?:(?P<trainval>train(?:ing)?[-_+ ]?{_VAL})|(?P<train>train(?:ing)?)"
    rf"|(?P<val>(?:mini)?{_VAL}|eval(?:uation)?|dev)|(?P<test>test(?:ing)?(?:[-_]?dev)?))"
    rf"(?:{_LIST_WORD})*(?![a-z])"
)
_GENERIC_WORDS = re.compile(rf"(?:{_LIST_WORD}|[-_. \d])*")
_DELIMITER = re.compile(r"[,;|\t]")
_TRAILING_INTEGER = re.compile(r"\s+-?\d+$")
_PADDING = " \t\xa0,;|\"'\ufeff\u200b"
_MAX_COLUMNS = 8


class Entry(NamedTuple):
    """One line of a split list."""

    location: str  # file and line
    text: str
    # The strings that may name the image: its path or the entire line, then each column.
    names: tuple[str, ...]
    annotation: str = ""  # the annotation file's path, if the line has one


class SplitList(NamedTuple):
    path: Path
    split: str  # train, val, test or trainval; "" if the file name indicates none
    entries: list[Entry]
    # True for val.txt and train_list.txt; False for train_log.txt, where the content must decide.
    has_standard_name: bool = True


def find_split_lists(files: Iterable[Path], index: ImageIndex) -> list[SplitList]:
    """Parse each of `files` that may be a split list. Only matching its entries can confirm it."""
    split_lists = []
    for path in files:
        if path.suffix.lower() not in LIST_SUFFIXES:
            continue
        split, has_standard_name = parse_list_name(path)
        is_split_table = bool(re.search(r"(?i)split|partition|train.*(val|test)", path.stem))
        if not (split or is_split_table) or is_other_task_list(path) or is_class_list(path):
            continue
        is_sidecar_file = not _SPLIT_WORD.fullmatch(path.stem.lower()) and index.has_stem(path.stem)
        if is_sidecar_file:
            continue
        annotation_format = detect_format(path)
        if annotation_format and not annotation_format.is_split_list:
            continue
        try:
            entries = read_entries(path)
        except YoloError:
            if has_standard_name and path.suffix:
                raise
            continue
        parsed_lists = _parse_split_table(path, entries) if is_split_table else []
        if split and not parsed_lists:
            parsed_lists = [SplitList(path, split, entries, has_standard_name)]
        split_lists += [split_list for split_list in parsed_lists if split_list.entries]
    return split_lists


def parse_list_name(path: Path) -> tuple[str, bool]:
    """Return the split in the name of `path`, or "", and whether that is a standard name."""
    stem = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path.stem).lower()
    matches = list(_SPLIT_WORD.finditer(stem))
    if not matches:
        is_generic = not stem.isdecimal() and _GENERIC_WORDS.fullmatch(stem)  # val/ids.txt
        split = parse_split_name(path.parent.name) if is_generic else ""
        return split, bool(split)
    # The last word decides: train_test_split_val.txt.
    match = matches[-1]
    remainder = stem[: match.start()] + stem[match.end() :]
    return match.lastgroup or "", bool(_GENERIC_WORDS.fullmatch(remainder))


def find_files_above(directory: Path) -> list[Path]:
    """List the files next to a directory such as Annotations/, and those in list directories."""
    files: list[Path] = []
    for _ in range(2):  # KITTI's training/label_2
        if Path(os.path.abspath(directory)).name.lower() not in {*ROLE_DIRECTORY_NAMES, "training"}:
            break
        directory = Path(os.path.normpath(directory / ".."))
        files += find_split_list_candidates(directory)
    return files


def find_split_list_candidates(directory: Path) -> list[Path]:
    """List the files in `directory`, and in its list directories such as ImageSets/."""
    files = []
    for path in sorted(directory.glob("[!.]*")):
        if path.is_file():
            files.append(path)
        elif LIST_DIRECTORY.fullmatch(path.name):
            files += list_files_recursive(path)
    return files


def read_entries(path: Path) -> list[Entry]:
    """Read lines of text, or a JSON array of names. Any other JSON has no entries."""
    if path.suffix.lower() == ".json":
        return _get_json_entries(path, _read_json_names(path).get("", []))
    lines = [(number, line) for number, line in read_lines(path) if line.strip(_PADDING)]
    # pandas writes its row index as a first column without a name.
    has_row_index = bool(lines) and lines[0][1].startswith(",")
    path_end_pattern = _compile_path_end_pattern()
    entries = []
    for line_number, line in lines:
        text = line.partition(",")[2] if has_row_index else line
        is_comment = text.startswith("# ") or (
            text.startswith("#") and not path_end_pattern.search(text)
        )
        if not is_comment:
            entries.append(_parse_line(text, f"{path}:{line_number}", path_end_pattern))
    return entries


def has_boxes(entry: Entry) -> bool:
    """Return whether the line continues with several numbers, as an annotation list's does."""
    return bool(re.search(r"[\s,;]-?[\d.]+(?:[\s,;]+-?[\d.]+){3}", entry.text))


def _compile_path_end_pattern() -> re.Pattern[str]:
    """Return a pattern for the suffix of an image's or a per-image annotation file's path."""
    suffixes = "|".join(map(re.escape, IMAGE_SUFFIXES + get_per_image_suffixes()))
    return re.compile(rf"(?i)(?:{suffixes})(?=[\s,;|\"']|$)")


def _parse_line(text: str, location: str, path_end_pattern: re.Pattern[str]) -> Entry:
    image = ""
    annotation = ""
    start = 0
    for match in path_end_pattern.finditer(text):
        path = text[start : match.end()].strip(_PADDING)
        start = match.end()
        if match[0].lower() in IMAGE_SUFFIXES:
            image = image or path
        else:
            annotation = annotation or path
    stripped_line = text.strip(_PADDING)
    without_label = _TRAILING_INTEGER.sub("", stripped_line)
    columns = _DELIMITER.split(text) if _DELIMITER.search(text) else text.split()
    fields = [column.strip(_PADDING) for column in columns[:_MAX_COLUMNS]]
    names = (image or annotation or stripped_line, without_label, *fields)
    return Entry(location, stripped_line, names, annotation)


def _parse_split_table(path: Path, entries: list[Entry]) -> list[SplitList]:
    """Read one file for all splits: rows of an image and its split, or JSON arrays by split."""
    entries_by_split: dict[str, list[Entry]] = defaultdict(list)
    if path.suffix.lower() == ".json":
        for key, names in _read_json_names(path).items():
            entries_by_split[_parse_split_word(key)] += _get_json_entries(path, names, key)
    else:
        path_end_pattern = _compile_path_end_pattern()
        for entry in entries:
            columns = entry.names[2:]
            # Without a delimiter, the words before the last may be those of a file name.
            columns = columns if _DELIMITER.search(entry.text) else columns[1:][-1:]
            splits = filter(None, map(_parse_split_word, columns))
            split = next(splits, "")
            is_header = not (split or entries_by_split or path_end_pattern.search(entry.text))
            if not is_header:
                entries_by_split[split].append(entry)
        other_rows = entries_by_split.pop("", [])
        if parse_list_name(path)[0] and 2 * len(other_rows) > len(entries):
            return []  # a list of one split, with a split word in a few lines
        for entry in other_rows:
            if entries_by_split and _DELIMITER.search(entry.text):
                raise YoloError(
                    f"{entry.location}: {entry.text[:80]!r} specifies no split. "
                    "Write train, val or test, or remove the row."
                )
    return [SplitList(path, split, rows) for split, rows in entries_by_split.items() if split]


def _parse_split_word(text: str) -> str:
    normalized = unicodedata.normalize("NFKC", text).lower()
    match = _SPLIT_WORD.fullmatch(re.sub(r"[\W_]", "", normalized))
    return (match and match.lastgroup) or ""


def _read_json_names(path: Path) -> dict[str, list[str]]:
    """Return each array of names by its key, which is "" for a top-level array."""
    if not re.search(r'\[\s*["\d]', read_head_and_tail(path)):
        return {}
    try:
        content = msgspec.json.decode(read_text(path))
    except msgspec.DecodeError, RecursionError:
        return {}  # the annotation reader reports a split's corrupt JSON
    arrays = content if isinstance(content, dict) else {"": content}
    return {
        key: list(map(str, array))
        for key, array in arrays.items()
        if isinstance(array, list) and all(isinstance(name, str | int) for name in array)
    }


def _get_json_entries(path: Path, names: list[str], key: str = "") -> list[Entry]:
    path_end_pattern = _compile_path_end_pattern()
    return [
        _parse_line(name, f"{path}: {key}[{index}]", path_end_pattern)
        for index, name in enumerate(names)
    ]
