import cv2
import numpy as np
from tf_yolo.visualization.boxes import draw_boxes


def test_labels_occlude_neither_boxes_nor_other_labels(monkeypatch):
    top_left = np.random.default_rng(0).integers(0, 470, (150, 2))
    boxes = np.hstack([top_left, top_left + 24])
    label_boxes = []
    draw_rectangle = cv2.rectangle

    def record_rectangle(image, top_left, bottom_right, color, thickness):
        if thickness == cv2.FILLED:
            label_boxes.append((*top_left, *bottom_right))
        draw_rectangle(image, top_left, bottom_right, color, thickness)

    monkeypatch.setattr(cv2, "rectangle", record_rectangle)
    draw_boxes(np.zeros((500, 500, 3), np.uint8), boxes, [0] * 150, [("person", "0.50")] * 150)

    label_counts = np.zeros((500, 500), int)
    for x1, y1, x2, y2 in label_boxes:
        label_counts[y1:y2, x1:x2] += 1
    assert len(label_boxes) > 40
    assert label_counts.max() == 1
    assert max(label_counts[y1:y2, x1:x2].mean() for x1, y1, x2, y2 in boxes) <= 0.25


def test_line_thickness_scales_with_the_image_and_the_box():
    boxes = np.float32([[500, 500, 3500, 2500], [3700, 2700, 3730, 2730]])
    image = draw_boxes(np.zeros((3000, 4000, 3), np.uint8), boxes, [0, 0], [("a", "")] * 2)
    assert image[1500, :1000].any(axis=1).sum() >= 10  # the large box's left edge
    assert image[2715, 3700].any()  # the small box's left edge
    assert not image[2705:2725, 3705:3725].any()  # its interior
