"""Infers the delimiter and the columns of a table, from its header or its cell types."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from ..image_io import is_image_path

DELIMITERS = ",;\t| "
MAX_HEADER_SEARCH_ROWS = 20
MIN_COLUMN_COUNT = 5  # an image and four coordinates

# The normalized headings of each column, in order of precedence.
_HEADINGS = {
    "image": "filename imagefilename imagename imgname imagefile imagepath imgpath filepath image "
    "images path file img photo imageurl url imageid imgid fname frame name id",
    "class": "classname labelname categoryname class label category classes labels tag tagname "
    "name object objectclass type species classid categoryid labelid",
    "x1": "xmin x1 left xtl minx",
    "y1": "ymin y1 top ytl miny",
    "x2": "xmax x2 right xbr maxx",
    "y2": "ymax y2 bottom ybr maxy",
    "x": "x",
    "y": "y",
    "cx": "cx xc xcenter centerx xcentre centrex",
    "cy": "cy yc ycenter centery ycentre centrey",
    "w": "bboxwidth bboxw boxwidth boxw w width",
    "h": "bboxheight bboxh boxheight boxh h height",
    "box": "bbox box boundingbox",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
    "difficult": "difficult iscrowd isgroupof",
    "split": "split subset set",
}
_BOX_COLUMN_SETS = (
    ("x1", "y1", "x2", "y2"),
    ("x1", "y1", "w", "h"),
    ("cx", "cy", "w", "h"),
    ("x", "y", "w", "h"),
    ("box",),
)
# The columns of tables without a header, by cell types: P(ath), N(umber), T(ext) or _ (empty).
_HEADERLESS_COLUMNS = {
    "P(NNNN[TN]|_____)": "image x1 y1 x2 y2 class",  # keras-retinanet
    "PNNNNTNN": "image x1 y1 x2 y2 class width height",  # SKU-110K
    "PTNNNN": "image class x1 y1 x2 y2",
    "PNNTNNNN": "image width height class x1 y1 x2 y2",  # TensorFlow's tutorials
    "TNNNNPNN": "class x1 y1 w h image width height",  # makesense.ai
    "[T_]P[TN]NN(__|NN)NN(__|NN)": "split image class x1 y1 - - x2 y2",  # Google's AutoML
}
_NUMBER = re.compile(r"(?![^,]*,[^,]*,)[-+]?[.,]?\d([\d.,]|[ '\u00a0\u202f]\d{3})*([eE][-+]?\d+)?")

NumberedRows = list[tuple[int, list[str]]]  # the line number and the cells of each row


class TableLayout(NamedTuple):
    delimiter: str
    first_data_row: int  # its index among the non-empty rows
    columns: dict[str, int]  # the index of each column, by its key in `_HEADINGS`
    box_columns: tuple[str, ...]  # one of `_BOX_COLUMN_SETS`


def parse_rows(text: str, delimiter: str) -> NumberedRows:
    """Return the non-empty rows, with stripped cells. Raise `csv.Error` if `text` is invalid."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return [(line_number, row) for line_number, row in rows if any(row)]


def detect_table_layout(text: str) -> TableLayout | None:
    """Return the first layout with an image column and box columns, or None if there is none."""
    for delimiter in DELIMITERS:
        try:
            rows = [row for _, row in parse_rows(text, delimiter)[:MAX_HEADER_SEARCH_ROWS]]
        except csv.Error:
            continue
        for first_data_row, columns in _list_candidate_columns(rows):
            box_columns = _find_box_columns(columns)
            if not box_columns or "image" not in columns:
                continue
            if "w" in box_columns and columns.get("width") == columns["w"]:
                del columns["width"]  # it is the width of the box, not of the image
            return TableLayout(delimiter, first_data_row, columns, box_columns)
    return None


def match_headings(row: list[str]) -> dict[str, int]:
    """Return the index of each column that has a known heading in `row`."""
    row_headings = [_normalize_heading(cell) for cell in row]
    columns: dict[str, int] = {}
    for name, known_headings in _HEADINGS.items():
        for heading in known_headings.split():
            if heading not in row_headings:
                continue
            index = row_headings.index(heading)
            if index != columns.get("image"):
                columns[name] = index
                break
    return columns


def _normalize_heading(cell: str) -> str:
    heading = re.sub(r"\(.*\)", "", cell[:50].lower())  # a unit, as in "x (px)"
    heading = re.sub(r"[\W_]", "", heading)
    return re.sub(r"^(bbox|box|roi)(?=[xy]|left|top)", "", heading)


def _list_candidate_columns(rows: list[list[str]]) -> list[tuple[int, dict[str, int]]]:
    """Return the possible pairs of `TableLayout.first_data_row` and `TableLayout.columns`."""
    # Any row can be the header, since a title may precede it.
    candidates = [(index + 1, match_headings(row)) for index, row in enumerate(rows)]
    for index, row in enumerate(rows):
        if _is_data_row(row):
            return [*candidates[:index], (index, _select_headerless_columns(rows[index:]))]
        if sum(map(bool, row)) >= MIN_COLUMN_COUNT:
            break  # a header; if it is unknown, the columns can have any meaning
    return candidates


def _find_box_columns(columns: dict[str, int]) -> tuple[str, ...] | None:
    return next((names for names in _BOX_COLUMN_SETS if columns.keys() >= set(names)), None)


def _is_data_row(row: list[str]) -> bool:
    return len(row) >= MIN_COLUMN_COUNT and any(is_image_path(Path(cell)) for cell in row)


def _select_headerless_columns(rows: list[list[str]]) -> dict[str, int]:
    """Select the most frequent layout, so that one invalid cell cannot shift all columns."""
    # Background rows match several layouts, so they count only if there is no other row.
    box_rows = [row for row in rows if any(row[1:])] or rows
    row_layouts = [_match_cell_types(row) for row in box_rows]
    column_names = max(_HEADERLESS_COLUMNS.values(), key=row_layouts.count)
    if column_names not in row_layouts:
        return {}
    return {name: index for index, name in enumerate(column_names.split())}


def _match_cell_types(row: list[str]) -> str | None:
    """Return the value of `_HEADERLESS_COLUMNS` whose pattern `row` matches."""
    cell_types = "".join(map(_get_cell_type, row))
    for pattern, column_names in _HEADERLESS_COLUMNS.items():
        if re.fullmatch(f"{pattern}_*", cell_types):
            return column_names
    return None


def _get_cell_type(cell: str) -> str:
    if not cell:
        return "_"
    if _NUMBER.fullmatch(cell):
        return "N"
    return "P" if is_image_path(Path(cell)) else "T"
