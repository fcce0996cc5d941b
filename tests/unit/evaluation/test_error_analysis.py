from helpers.evaluation import create_detections, create_sample
from tf_yolo.evaluation.error_analysis import BACKGROUND, ERROR_TYPES, analyze_errors


def test_analyze_errors_assigns_one_type_per_error():
    boxes = [(20 * index, 0, 20 * index + 10, 10) for index in range(6)]
    sample = create_sample(boxes[:4], difficult_boxes=[boxes[4]])
    row_by_outcome = {
        "true positive": (0.9, 0, boxes[0]),
        "duplicate": (0.8, 0, boxes[0]),
        "wrong class": (0.7, 1, boxes[1]),
        "poorly placed": (0.6, 0, (40, 0, 43, 10)),
        "ignored": (0.5, 0, boxes[4]),
        "background": (0.4, 1, boxes[5]),
    }
    image_errors = analyze_errors(create_detections(row_by_outcome.values()), sample)
    assert image_errors.outcomes == list(row_by_outcome)
    assert image_errors.missed_mask.tolist() == [False, False, False, True, False]
    assert image_errors.error_counts == dict.fromkeys(ERROR_TYPES, 1)
    assert image_errors.confusion == {
        (0, 0): 1,
        (0, 1): 1,
        (BACKGROUND, 0): 2,
        (BACKGROUND, 1): 1,
        (0, BACKGROUND): 2,
    }
