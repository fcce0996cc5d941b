"""Tables for the terminal."""

from collections.abc import Mapping, Sequence

from rich.cells import cell_len

COLUMN_SEPARATOR = "  "


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Align the first column left and the others right, by their width in terminal cells.

    Cells are literal text: they are never wrapped, truncated or parsed as markup.

    Args:
        rows: The header and the data rows, all of the same length.
    """
    # `detect` prints one table per image, and rich's `Table` needs milliseconds to render one.
    column_widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(_format_row(row, column_widths) for row in rows)


def format_tensors(tensors: Mapping[str, str]) -> str:
    """Return one line per tensor. `tensors` maps names to shapes, with the input first."""
    lines = []
    for index, (name, shape) in enumerate(tensors.items()):
        role = "output" if index else "input"
        lines.append(f"{role:<6}  {name}  {shape}")
    return "\n".join(lines)


def _format_row(row: Sequence[str], column_widths: Sequence[int]) -> str:
    cells = []
    for index, (text, width) in enumerate(zip(row, column_widths, strict=True)):
        padding = " " * (width - cell_len(text))
        cells.append(padding + text if index else text + padding)
    return COLUMN_SEPARATOR.join(cells).rstrip()
