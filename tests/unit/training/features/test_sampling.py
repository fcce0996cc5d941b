from collections import Counter

import pytest
from tf_yolo.training.config import Hyperparameters
from tf_yolo.training.features.sampling import ViewSampler
from tf_yolo.training.features.views import merge_sizes
from tf_yolo.training.validation_budget import estimate_training_speedup

from tf_yolo import YoloError


def create_sampler(bucket_fractions, capacity, **options):
    hyperparameters = Hyperparameters(batch_size=8, feature_reuse=4, **options)
    return ViewSampler(hyperparameters, bucket_fractions, capacity)


def test_batch_has_the_new_views_and_distinct_recent_ones():
    sampler = create_sampler([1.0], capacity=20)
    assert [view_id.view_index for view_id in sampler.draw_views(0)] == list(range(8))
    for step in range(1, 40):
        view_indices = [view_id.view_index for view_id in sampler.draw_views(step)]
        view_count = 8 + 2 * step
        assert view_indices[:2] == [view_count - 2, view_count - 1]
        assert len(set(view_indices)) == 8
        assert set(view_indices) <= set(range(max(view_count - 20, 0), view_count))


def test_buckets_get_their_fraction_of_steps_and_no_view_is_skipped():
    sampler = create_sampler([0.7, 0.25, 0.05], capacity=1000)
    batches = [sampler.draw_views(step) for step in range(200)]
    assert all(len({view_id.bucket_index for view_id in batch}) == 1 for batch in batches)
    step_counts = Counter(batch[0].bucket_index for batch in batches)
    assert [step_counts[index] for index in range(3)] == pytest.approx([140, 50, 10], abs=2)
    view_ids = {view_id for batch in batches for view_id in batch}
    assert len(view_ids) == pytest.approx(3 * 8 + 400, abs=6)
    assert all((bucket, index - 1) in view_ids for bucket, index in view_ids if index)


def test_early_views_are_not_used_much_more_often_than_the_average():
    sampler = create_sampler([1.0], capacity=10_000)
    use_counts = Counter(view for step in range(1000) for _, view in sampler.draw_views(step))
    # The expected count falls linearly, from 7 for the first view to 1 for the last.
    assert sum(use_counts[view] for view in range(100, 300)) / 200 == pytest.approx(6.4, rel=0.1)


def test_rare_sizes_are_merged_with_the_least_padding():
    groups = {(320, 224): [1] * 9, (320, 256): [2] * 9, (320, 128): [3], (224, 320): [4] * 9}
    assert merge_sizes(groups, min_count=2) == {
        (320, 224): [3] + [1] * 9,
        (320, 256): [2] * 9,
        (224, 320): [4] * 9,
    }
    assert merge_sizes({(64, 32): [1], (32, 64): [2]}, min_count=8) == {(64, 64): [2, 1]}


def test_feature_reuse_between_zero_and_one_is_rejected():
    with pytest.raises(YoloError, match=r"feature_reuse.*0\.5"):
        Hyperparameters(feature_reuse=0.5)


def test_training_speedup_counts_the_frozen_layers_once_per_view():
    assert estimate_training_speedup(frozen_fraction=0, feature_reuse=4) == 1
    assert estimate_training_speedup(0.9, feature_reuse=3) == pytest.approx(1 / (0.1 + 0.09))
