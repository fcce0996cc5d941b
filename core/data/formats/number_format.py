"""Decimal and thousands separators, which are inferred from all numbers of a table."""

import re
from collections.abc import Iterable

from ..report import parse_coordinate

# 1.050 or 1,050. With a three-digit integer part, it would be too large for a pixel coordinate.
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d?([.,])\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(?!\1)([.,])\d*")  # 1.050,5
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_SPACE_OR_APOSTROPHE = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f](?=\d{3}(?!\d))")
_MAX_PLAUSIBLE_THOUSANDS = 20


def infer_decimal_separator(cells: Iterable[str], delimiter: str) -> str | None:
    """Return "." or ",", or None if the coordinates in `cells` show both or neither."""
    separators = set()
    ambiguous_cells = []
    has_integers = False
    for cell in cells:
        if cell.isdecimal():
            has_integers = True
        elif _AMBIGUOUS.fullmatch(cell):
            ambiguous_cells.append(cell)
        elif match := _GROUPED.fullmatch(cell):
            separators.add(match[2])
        elif match := _DECIMAL.fullmatch(_SPACE_OR_APOSTROPHE.sub("", cell)):
            separators.add(match[1])
    if separators:
        return separators.pop() if len(separators) == 1 else None
    if any("," in cell for cell in ambiguous_cells):
        return None
    if any(float(cell) >= _MAX_PLAUSIBLE_THOUSANDS for cell in ambiguous_cells):
        return "."
    # Programs write comma-separated tables without grouping, but never both 1.050 and 60.
    is_padded = has_integers and any(cell.endswith("0") for cell in ambiguous_cells)
    return "." if delimiter == "," and not is_padded else None


def parse_number(cell: str, decimal_separator: str | None) -> float:
    """Raise `AmbiguousNumberError` for 1.050 or 1,050 if `decimal_separator` is None."""
    if cell.isdecimal():
        return parse_coordinate(cell)
    text = _SPACE_OR_APOSTROPHE.sub("", cell)
    if match := _AMBIGUOUS.fullmatch(text):
        if decimal_separator is None:
            raise AmbiguousNumberError(
                f"{cell} is ambiguous: {match[1]!r} may be a decimal or a thousands separator. "
                f"Write it as {text.replace(match[1], '')} or {text.replace(',', '.')}0."
            )
        if match[1] != decimal_separator:
            text = text.replace(match[1], "")
    elif match := _GROUPED.fullmatch(text):
        text = text.replace(match[1], "")
    return parse_coordinate(text.replace(",", "."))


class AmbiguousNumberError(ValueError):
    """The number is valid with either decimal separator."""
