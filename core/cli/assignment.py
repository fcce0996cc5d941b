"""`tf-yolo assignment` and scripts/assignment.py."""

from ..api.assignment import AssignmentConfig, AssignmentResult, visualize_assignment
from .parser import parse_arguments
from .tables import format_table

EXAMPLE = "data/sample.txt --model yolov1"


def main(arguments: list[str]) -> None:
    config = parse_arguments(
        AssignmentConfig, "assignment", arguments, EXAMPLE, positional_field="data"
    )
    result = visualize_assignment(config)
    print(f"{result.image_path} -> {config.output}")
    print(_format_assignments(result))


def _format_assignments(result: AssignmentResult) -> str:
    rows = [["class", "box", "grid", "column", "row", "anchor"]]
    for box_index, grid_size, (column, row), anchor in result.assignments:
        class_name = result.class_names[result.example.class_ids[box_index]]
        x1, y1, x2, y2 = result.example.boxes[box_index]
        box_text = f"{x2 - x1:.0f}x{y2 - y1:.0f}"
        grid_text = "{}x{}".format(*grid_size)
        anchor_text = "{:g}x{:g}".format(*anchor) if anchor else "-"
        rows.append([class_name, box_text, grid_text, str(column), str(row), anchor_text])
    return format_table(rows)
