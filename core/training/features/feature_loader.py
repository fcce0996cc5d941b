"""The batches of cached features that the trainable layers take instead of images."""

import itertools
import logging
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data.pipeline.augmentation import Example
from ...dataset import Batch, collate_batch
from ...utils.errors import YoloError
from ...utils.parallel import prefetch_map
from ..distributed import DistributedContext
from ..plan import TrainingPlan
from ..tf_config import is_multi_worker
from ..weights import TrainingWeights
from .cache import BYTES_PER_GB, FeatureCache, compute_capacity, delete_cache_file, is_disk_low
from .extractor import FeatureExtractor
from .fingerprint import compute_fingerprint
from .sampling import ViewId, ViewSampler
from .views import ViewLoader

# Views are computed in chunks between steps, so that each runtime has all cores in turn.
VIEWS_PER_CHUNK = 32
MAX_LOOKAHEAD_STEPS = 32
# The cache leaves disk space for the state (up to five copies of the weights), the model, the
# frozen graph of a validation, and small files.
RESERVED_BYTES_PER_WEIGHT = 2 * 7 * 4
MIN_RESERVED_BYTES = 2**27

log = logging.getLogger(__name__)


class View(NamedTuple):
    example: Example  # unless the trainable layers read its image, only the image's size is valid
    features: list[np.ndarray]  # float16 [h, w, C]


class FeatureLoader:
    """Loads batches that depend only on the seed and the step, whatever the cache contains.

    In these batches, `images` is a tuple with the inputs of `NetworkSplit.trainable`.
    """

    def __init__(
        self, plan: TrainingPlan, weights: TrainingWeights, distributed: DistributedContext
    ) -> None:
        hyperparameters = plan.hyperparameters
        if is_multi_worker():
            raise YoloError(
                f"--feature-reuse {hyperparameters.feature_reuse:g} supports only one worker, but "
                "TF_CONFIG defines several. Use --feature-reuse 0."
            )
        split = weights.ema_split  # it has the same frozen weights, and computes in float32
        assert split
        self._reads_images = split.reads_images
        self._assign_targets = partial(
            weights.model.head.assign_targets, loss_config=hyperparameters
        )
        self._batch_size = hyperparameters.batch_size
        self._shard_count = distributed.replica_count
        self._view_loader = ViewLoader(plan.data.train.samples, plan.model_config, hyperparameters)
        self._pending_views: dict[ViewId, View] = {}  # computed ahead, and cached at first use

        buckets = self._view_loader.buckets
        max_bytes = int(hyperparameters.feature_cache_gb * BYTES_PER_GB)
        view_bytes = sum(
            bucket.fraction * split.count_view_bytes(bucket.size) for bucket in buckets
        )
        capacity = compute_capacity(max_bytes, view_bytes)
        self.sampler = ViewSampler(
            hyperparameters, [bucket.fraction for bucket in buckets], capacity
        )
        cache_path = plan.checkpoint_manager.feature_cache_path
        weight_count = weights.model.count_params()
        reserved_bytes = MIN_RESERVED_BYTES + RESERVED_BYTES_PER_WEIGHT * weight_count
        if is_disk_low(cache_path, reserved_bytes):  # the extractor writes a temporary graph
            delete_cache_file(cache_path)
        sizes = sorted({bucket.size for bucket in buckets})
        self._extractor = FeatureExtractor(
            split.frozen, plan.model_config, sizes, hyperparameters.precision
        )
        self.cache = FeatureCache(
            cache_path,
            compute_fingerprint(plan, split.frozen, self._extractor.description),
            slot_counts=[self.sampler.get_bucket_capacity(index) for index in range(len(buckets))],
            max_bytes=max_bytes,
            reserved_bytes=reserved_bytes,
        )
        log.info(
            "The frozen layers run on %s. The cache holds up to %d views of %.0f KB.",
            self._extractor.description,
            capacity,
            view_bytes / 1000,
        )

    def generate_batches(self, first_step: int) -> Generator[list[Batch]]:
        """Yield the batch of each step from `first_step` on, as one shard per replica."""
        # This thread computes and reads the views. Another collates them during the previous step.
        drawn_views = map(self._load_views, itertools.count(first_step))
        with closing(self.cache):
            yield from prefetch_map(self._collate_shards, drawn_views, worker_count=1)

    def generate_example_batches(self, of_every_size: bool) -> Generator[list[Batch]]:
        """Yield a batch of the largest size, or of every size, without using the cache."""
        buckets = self._view_loader.buckets
        indices = sorted(range(len(buckets)), key=lambda index: np.prod(buckets[index].size))
        for bucket_index in indices if of_every_size else indices[-1:]:
            view = self._compute_view(ViewId(bucket_index, 0))
            yield self._collate_shards([view] * self._batch_size)

    def load_image_batch(self, step: int) -> Batch:
        """Return the images that the features of a step are computed from, and their targets."""
        examples = list(map(self._view_loader.load_view, self.sampler.draw_views(step)))
        return collate_batch(examples, self._assign_targets)

    def get_image_paths(self, step: int) -> list[Path]:
        """Return the first source image of each of a step's views."""
        return list(map(self._view_loader.get_view_path, self.sampler.draw_views(step)))

    def _load_views(self, step: int) -> list[View]:
        view_ids = self.sampler.draw_views(step)
        if self._list_missing_views(view_ids):
            self._compute_chunk(step)
        return list(map(self._load_view, view_ids))

    def _list_missing_views(self, view_ids: Iterable[ViewId]) -> list[ViewId]:
        return [
            view_id
            for view_id in view_ids
            if view_id not in self._pending_views and not self.cache.has_view(view_id)
        ]

    def _compute_chunk(self, first_step: int) -> None:
        """Compute the missing views of `first_step`, and those of the next steps that fit."""
        view_ids: dict[ViewId, None] = {}
        chunk_size = max(VIEWS_PER_CHUNK, self._batch_size)
        for step in range(first_step, first_step + MAX_LOOKAHEAD_STEPS):
            view_ids |= dict.fromkeys(self._list_missing_views(self.sampler.draw_views(step)))
            if len(view_ids) >= chunk_size:
                break
        chunk = sorted(itertools.islice(view_ids, chunk_size))  # one size after another
        self._pending_views.update(zip(chunk, prefetch_map(self._compute_view, chunk), strict=True))

    def _compute_view(self, view_id: ViewId) -> View:
        example = self._view_loader.load_view(view_id)
        return View(example, self._extractor.extract_features(example.image))

    def _load_view(self, view_id: ViewId) -> View:
        """A pending view is cached only now, because its slot was in use until this step."""
        view = self._pending_views.pop(view_id, None)
        if view is None:
            arrays = self.cache.read_view(view_id)
            if arrays is not None:
                return self._unpack_view(view_id, arrays)
            view = self._compute_view(view_id)  # the stored one was corrupt
        self.cache.write_view(view_id, self._pack_view(view))
        return view

    def _pack_view(self, view: View) -> list[np.ndarray]:
        example = view.example
        return [example.boxes, example.class_ids, example.difficult, *self._list_inputs(view)]

    def _unpack_view(self, view_id: ViewId, arrays: list[np.ndarray]) -> View:
        boxes, class_ids, difficult, *features = arrays
        width, height = self._view_loader.buckets[view_id.bucket_index].size
        image = features.pop() if self._reads_images else np.zeros((height, width, 3), np.uint8)
        return View(Example(image, boxes, class_ids, difficult), features)

    def _list_inputs(self, view: View) -> list[np.ndarray]:
        return [*view.features, view.example.image] if self._reads_images else view.features

    def _collate_shards(self, views: Sequence[View]) -> list[Batch]:
        shard_size = len(views) // self._shard_count
        batches = []
        for shard in itertools.batched(views, shard_size, strict=True):
            batch = collate_batch([view.example for view in shard], self._assign_targets)
            features_by_output = zip(*(view.features for view in shard), strict=True)
            inputs = [np.stack(features) for features in features_by_output]
            if self._reads_images:
                inputs.append(batch.images)
            batches.append(batch._replace(images=tuple(inputs)))
        return batches
