from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.mark.parametrize(
    ("architecture", "expected_row"),
    [("yolov3", "box 116x90 13x13 3 2 116x90"), ("yolov1", "box 125x97 7x7 1 1 -")],
)
def test_assignment_command_prints_and_draws_the_matches(run_command, architecture, expected_row):
    Image.new("RGB", (416, 416)).save("a.png")
    Path("list.txt").write_text("a.png 54,35,170,125,0")
    Path("list.names").write_text("box")
    output = run_command("assignment", "list.txt", "--model", architecture, "--output", "out.png")
    assert expected_row.split() in [line.split() for line in output.out.splitlines()]
    assert np.asarray(Image.open("out.png")).std() > 0
