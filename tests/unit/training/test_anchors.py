import numpy as np
from tf_yolo.training.anchors import compute_best_anchor_iou, fit_anchors


def test_fit_anchors_recovers_the_cluster_centers():
    centers = np.float32([[10, 20], [60, 30], [200, 200]])
    noise = np.random.default_rng(0).uniform(0.9, 1.1, (600, 2))
    box_sizes = np.repeat(centers, 200, axis=0) * noise
    anchors = fit_anchors(box_sizes, 3)
    np.testing.assert_allclose(anchors, centers, rtol=0.03)
    assert compute_best_anchor_iou(box_sizes, anchors).min() > 0.75
