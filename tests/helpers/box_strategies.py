"""Hypothesis strategies for bounding boxes."""

import numpy as np
from hypothesis import strategies as st


def _create_box(x, y, width, height):
    return np.float32([x, y, x + width, y + height])


_COORDINATES = st.floats(0, 500, width=32)
_LENGTHS = st.floats(1, 500, width=32)
BOXES = st.builds(_create_box, _COORDINATES, _COORDINATES, _LENGTHS, _LENGTHS)
