"""CSV tables with one row per box, and Label Studio's tables with one row per image."""

import csv
import re
from pathlib import Path

from ...utils.errors import YoloError, format_value
from ...utils.files import MAX_TEXT_BYTES
from . import annotation_list, label_studio
from .number_format import AmbiguousNumberError, infer_decimal_separator, parse_number
from .records import (
    MAX_FRACTION,
    ImageRecord,
    ParseContext,
    RawAnnotation,
    Xyxy,
    convert_cxcywh_to_xyxy,
    convert_xywh_to_xyxy,
    parse_flag,
    parse_image_size,
    read_annotation_text,
)
from .table_layout import (
    DELIMITERS,
    MAX_HEADER_SEARCH_ROWS,
    NumberedRows,
    TableLayout,
    detect_table_layout,
    match_headings,
    parse_rows,
)

LAYOUT_SAMPLE_LENGTH = 2**16  # the number of leading characters that the layout is inferred from

_MISSING_VALUES = {"", "nan", "na", "null"}


def detect(text: str) -> bool:
    """Return whether `text`, from a .csv or .tsv file, is a table of boxes."""
    return detect_table_layout(text) is not None or _is_label_studio_table(text)


def detect_in_text_file(text: str) -> bool:
    """Return whether `text`, from a .txt file, is a table with at least one box."""
    has_words = re.search("[A-DF-Za-df-z]", text)  # avoids parsing files with only numbers
    if not has_words or annotation_list.has_complete_box(text):
        return False
    return _has_box_rows(text)


def _has_box_rows(text: str) -> bool:
    """Return whether `text` has a row with a box, unlike prose that quotes a header."""
    layout = detect_table_layout(text)
    if not layout:
        return False
    indices = [layout.columns[name] for name in layout.box_columns]
    return any(
        all(index < len(row) and re.match(r"[-+.,([ ]*\d", row[index]) for index in indices)
        for _, row in parse_rows(text, layout.delimiter)[layout.first_data_row :]
    )


def _is_label_studio_table(text: str) -> bool:
    return bool(re.search(label_studio.TABLE_SIGNATURE_PATTERN, text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    """Return one record per image and split. A row without coordinates is a background image."""
    text = read_annotation_text(path)
    csv.field_size_limit(MAX_TEXT_BYTES)  # Label Studio writes all boxes of an image in one cell
    try:
        layout = detect_table_layout(text[:LAYOUT_SAMPLE_LENGTH])
        if not layout:
            if _is_label_studio_table(text):
                return label_studio.parse_tasks(path, _parse_label_studio_rows(text), context)
            first_line = text.lstrip().partition("\n")[0].rstrip()
            raise YoloError(
                f"{path}: expected a header with columns for the image, the class, and xmin, ymin, "
                f"xmax, ymax or x, y, width, height, not {format_value(first_line)}"
            )
        rows = parse_rows(text, layout.delimiter)
    except (csv.Error, RecursionError) as error:
        raise YoloError(f"{path}: not a valid CSV table: {error}") from None
    if "class" not in layout.columns:
        context.report.warnings.append(
            f"{path}: there is no class or label column, so every box has the class 'object'."
        )
    records = _parse_records(rows, layout, path, context)
    return _convert_boxes_to_xyxy(records, layout.box_columns, path, context)


def _parse_label_studio_rows(text: str) -> list[dict[str, str]]:
    for delimiter in DELIMITERS:
        leading_rows = parse_rows(text[:LAYOUT_SAMPLE_LENGTH], delimiter)[:MAX_HEADER_SEARCH_ROWS]
        for index, (_, row) in enumerate(leading_rows):
            header = [re.sub(r"\W", "_", cell.lower()) for cell in row]
            if "id" in header and len(header) > 2:
                data_rows = parse_rows(text, delimiter)[index + 1 :]
                return [dict(zip(header, cells, strict=False)) for _, cells in data_rows]
    raise csv.Error("the column `id` is missing")


def _parse_records(
    rows: NumberedRows, layout: TableLayout, path: Path, context: ParseContext
) -> list[ImageRecord]:
    """Group the rows by image. Each `xyxy` holds the unconverted values of `layout.box_columns`."""
    header = rows[layout.first_data_row - 1][1] if layout.first_data_row else None
    has_header = header is not None and "image" in match_headings(header)
    data_rows = rows[layout.first_data_row :]
    decimal_separator = _infer_table_separator(data_rows, layout)
    records: dict[tuple[str, str], ImageRecord] = {}
    for line_number, row in data_rows:
        if row == header:
            continue  # concatenated tables repeat it
        cells = {
            name: row[index] if index < len(row) else "" for name, index in layout.columns.items()
        }
        location = f"{path}:{line_number}"
        with context.report.collect_errors(location):
            subset = cells.get("split", "")
            key = subset, cells["image"]
            if key not in records:
                records[key] = _create_record(cells, subset, location, decimal_separator)
            if not has_header and re.fullmatch(r"\d*[.,]\d*[1-9]\d*", cells["class"]):
                raise ValueError(
                    f"{cells['class']} is not a valid class. Add a header to name the columns."
                )
            box_cells = [cells[name] for name in layout.box_columns]
            if box_values := _parse_box_values(box_cells, decimal_separator):
                class_name = _parse_class_cell(cells.get("class", "object"))
                is_difficult = parse_flag(cells.get("difficult"))
                annotation = RawAnnotation(box_values, class_name, location, is_difficult)
                records[key].annotations.append(annotation)
    return list(records.values())


def _infer_table_separator(rows: NumberedRows, layout: TableLayout) -> str | None:
    if layout.box_columns == ("box",):
        return "."  # commas separate the four values
    indices = [layout.columns[name] for name in layout.box_columns]
    cells = (row[index] for _, row in rows for index in indices if index < len(row))
    return infer_decimal_separator(cells, layout.delimiter)


def _create_record(
    cells: dict[str, str], subset: str, location: str, decimal_separator: str | None
) -> ImageRecord:
    if not cells["image"]:
        raise ValueError("the image column is empty")
    width = _parse_size_cell(cells.get("width"), decimal_separator)
    height = _parse_size_cell(cells.get("height"), decimal_separator)
    return ImageRecord(cells["image"], [], location, parse_image_size(width, height), subset=subset)


def _parse_size_cell(cell: str | None, decimal_separator: str | None) -> float | None:
    """An image size is an integer, so 1.920 is 1920 with either decimal separator."""
    if not cell:
        return None
    if re.fullmatch(r"[1-9][.,]\d{3}", cell):
        return float(cell[0] + cell[2:])
    try:
        return parse_number(cell, decimal_separator)
    except ValueError:
        return None


def _parse_box_values(cells: list[str], decimal_separator: str | None) -> tuple[float, ...]:
    """Return the four values in one cell or in four cells, or () for a background row."""
    if len(cells) == 1:
        cells = re.findall(r"[^\s,;()[\]]+", cells[0])
    if {cell.lower() for cell in cells} <= _MISSING_VALUES:
        return ()
    try:
        first, second, third, fourth = (parse_number(cell, decimal_separator) for cell in cells)
    except AmbiguousNumberError:
        raise
    except ValueError:
        raise ValueError(f"invalid box {cells}; expected four numbers") from None
    return first, second, third, fourth


def _parse_class_cell(cell: str) -> str:
    if not cell:
        raise ValueError("the class column is empty")
    return re.sub(r"^(\d+)\.0$", r"\1", cell)  # pandas writes floats if any value is missing


def _convert_boxes_to_xyxy(
    records: list[ImageRecord], box_columns: tuple[str, ...], path: Path, context: ParseContext
) -> list[ImageRecord]:
    """The box format and the unit can be inferred only from all rows together."""
    boxes = [annotation.xyxy for record in records for annotation in record.annotations]
    is_normalized = bool(boxes) and max(map(max, boxes)) <= MAX_FRACTION
    _check_box_format(boxes, box_columns, is_normalized, path)
    if box_columns[0] in ("x", "box"):
        context.report.info_messages.append(
            f"{path}: boxes are read as top-left corner, width and height."
        )
    converted_records = []
    for record in records:
        annotations = [
            annotation._replace(xyxy=_convert_to_xyxy(annotation.xyxy, box_columns))
            for annotation in record.annotations
        ]
        converted_records.append(
            record._replace(annotations=annotations, is_normalized=is_normalized)
        )
    return converted_records


def _check_box_format(
    boxes: list[Xyxy], box_columns: tuple[str, ...], is_normalized: bool, path: Path
) -> None:
    """Raise `YoloError` if `boxes` are plausible in more than one format."""
    if box_columns == ("box",):
        is_valid_xyxy = all(x2 > x1 and y2 > y1 for x1, y1, x2, y2 in boxes)
        if is_normalized or is_valid_xyxy:
            raise YoloError(
                f"{path}: the box format is ambiguous: xmin, ymin, xmax, ymax, or x, y, width, "
                "height. Put each value in a named column."
            )
    if box_columns[0] == "x" and is_normalized:
        raise YoloError(
            f"{path}: the columns x and y can be the center or the top left corner of a box. "
            "Rename them to cx and cy, or to xmin and ymin."
        )


def _convert_to_xyxy(values: tuple[float, ...], box_columns: tuple[str, ...]) -> Xyxy:
    if "cx" in box_columns:
        return convert_cxcywh_to_xyxy(*values)
    return values if "x2" in box_columns else convert_xywh_to_xyxy(values)
