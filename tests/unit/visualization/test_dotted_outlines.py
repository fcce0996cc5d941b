import numpy as np
from tf_yolo.visualization.boxes import draw_boxes


def test_draw_boxes_leaves_gaps_in_a_dotted_outline():
    boxes = np.float32([[10, 30, 60, 90], [110, 30, 160, 90]])
    image = np.zeros((100, 200, 3), np.uint8)
    labels = [("a", "")] * 2
    dotted_mask = np.array([False, True])
    annotated_image = draw_boxes(image, boxes, np.zeros(2, int), labels, dotted=dotted_mask)
    assert annotated_image[90, 10:60].any(axis=1).mean() == 1
    assert annotated_image[90, 110:160].any(axis=1).mean() == 0.6
