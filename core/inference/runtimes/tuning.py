"""Selecting the runtime optimizations that suit the number of images."""

import threading
from typing import NamedTuple

from ...utils.forking import OPENVINO_FORK_GUARD
from .factory import Runtime

MIN_IMAGES_FOR_TUNING = 30  # with fewer, tuning the runtime takes longer than it saves


class Tuning(NamedTuple):
    """The `Detector` keywords of the same names."""

    quick_start: bool
    in_bulk: bool


def select_tuning(image_count: int | None, is_tiled: bool) -> Tuning:
    """Return the fastest tuning for `image_count` images, or for a live source if it is None."""
    has_few_images = image_count is not None and image_count < MIN_IMAGES_FOR_TUNING
    return Tuning(
        quick_start=has_few_images and not is_tiled,
        in_bulk=bool(image_count) and not has_few_images,
    )


class RuntimeTuner:
    """Reloads a runtime once enough images have been requested that another tuning would suit.

    Args:
        runtime: Only a runtime with a `reconfigure_runtime` method is ever replaced.
        tuning: How `runtime` was loaded. None keeps it regardless of the workload.
        model: The owner of a temporary model file, which must exist for a reload.

    Attributes:
        runtime: The current runtime. A replaced one finishes the images that it has started.
    """

    def __init__(self, runtime: Runtime, tuning: Tuning | None, model: object = None) -> None:
        self.runtime = runtime
        self._model = model
        self._tuning = tuning
        self._lock = threading.Lock()
        self._mismatched_image_count = 0
        self._reload_threshold = MIN_IMAGES_FOR_TUNING

    def prepare_runtime(self, image_count: int, in_bulk: bool) -> None:
        """Record that `image_count` images follow: concurrently if `in_bulk`, else one by one."""
        if self._tuning is None or not hasattr(self.runtime, "reconfigure_runtime"):
            return
        OPENVINO_FORK_GUARD.check_not_forked()  # a fork may have copied `_lock` while it was held
        best_tuning = Tuning(quick_start=False, in_bulk=in_bulk)
        with self._lock:
            if best_tuning == self._tuning:
                self._mismatched_image_count = 0
                return
            self._mismatched_image_count += image_count
            if self._mismatched_image_count < self._reload_threshold:
                return
            self.runtime = self.runtime.reconfigure_runtime(*best_tuning)
            self._tuning = best_tuning
            self._mismatched_image_count = 0
            self._reload_threshold *= 2  # or alternating workloads would reload continually
