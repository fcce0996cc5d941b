"""From source images to `Detections`: decoding, prediction, the class filter and prefetching."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..data.image_io import ImageSize, ImageSource, decode_image
from ..utils.parallel import WORKER_COUNT, prefetch_map
from .detections import Detections
from .image_argument import convert_to_array, is_array_like, normalize_image
from .predictor import InferenceResult, Predictor
from .runtimes.tuning import RuntimeTuner
from .settings import DetectorSettings
from .sources import ImageRef, ImageSequence, SourceImage, select_image

DETECTION_THREAD_COUNT = WORKER_COUNT + 2  # some threads are always blocked on the runtime
LARGE_IMAGE_PIXELS = 10_000_000  # at most one such image is retained for `plot`
MAX_BASE_SIZE_RATIO = 2  # a view of a base array that is larger by more than this is copied


class DetectionPipeline:
    """Runs one model with the settings of each call. It is thread-safe."""

    def __init__(self, tuner: RuntimeTuner) -> None:
        self.tuner = tuner
        # Results hold weak references. These strong ones keep `detector(array).plot()` working.
        self._recent_sources: deque[Any] = deque(maxlen=DETECTION_THREAD_COUNT + 2)

    def detect_image(self, image: SourceImage, settings: DetectorSettings) -> Detections:
        """Detect objects in one image, on the calling thread."""
        self.tuner.prepare_runtime(1, in_bulk=False)
        return self._detect_image(image, settings)

    def detect_sequence(
        self, sequence: ImageSequence, settings: DetectorSettings
    ) -> Iterator[tuple[SourceImage, Detections]]:
        """Yield each image with its detections, in order, and prefetch the next few."""
        in_bulk = not sequence.is_live and sequence.image_count != 1
        image_count = sys.maxsize if sequence.is_live else sequence.image_count
        if image_count:
            self.tuner.prepare_runtime(image_count, in_bulk)

        def detect_next_image(image: SourceImage) -> tuple[SourceImage, Detections]:
            if not image_count:
                self.tuner.prepare_runtime(1, in_bulk)
            return image, self._detect_image(image, settings)

        # For a live source, each prefetched frame adds one frame of latency.
        thread_count = 1 if sequence.is_live else DETECTION_THREAD_COUNT
        return prefetch_map(detect_next_image, sequence.images, thread_count)

    def _detect_image(self, image: SourceImage, settings: DetectorSettings) -> Detections:
        data = select_image(image.data, image.batch_index)
        source = normalize_image(data, settings.bgr, "source")
        result, (width, height) = self._predict_image(source, settings)
        candidates = result.candidates
        if settings.class_ids:
            candidates = candidates.select_boxes(np.isin(candidates.class_ids, settings.class_ids))

        # The caller's array or tensor outlives a converted copy of it.
        referenced_source = image.data if is_array_like(image.data) else source
        # Retaining a batch, or a view of one, would keep all of its images in memory.
        needs_copy = image.batch_index is not None or _is_view_of_larger_array(data)
        image_copy = convert_to_array(data, "source").copy() if needs_copy else None
        if width * height > LARGE_IMAGE_PIXELS:
            self._recent_sources.clear()
        self._recent_sources.append(image_copy if needs_copy else referenced_source)
        image_ref = ImageRef(referenced_source, settings.bgr, image.batch_index, image_copy)
        return Detections(
            xyxy=candidates.boxes,
            scores=candidates.scores,
            class_ids=candidates.class_ids,
            class_names=settings.model_config.class_names,
            photo_size=(width, height),
            best_score=result.best_score,
            source=image_ref,
            path=image.video_path or image_ref.path,
            frame_index=image.frame_index,
        )

    def _predict_image(
        self, source: ImageSource, settings: DetectorSettings
    ) -> tuple[InferenceResult, ImageSize]:
        predictor = Predictor(self.tuner.runtime, settings.model_config, settings.config)
        input_size = settings.input_size
        min_decoded_size = 0 if settings.model_config.end_to_end else input_size  # 0: full size
        with ExitStack() as exit_stack:
            image, image_size = exit_stack.enter_context(decode_image(source, min_decoded_size))
            result = predictor.predict_image(image, image_size, input_size)
            if settings.config.tile and max(image_size) > input_size:
                # A large JPEG is decoded twice, so that the pass above equals untiled detection.
                is_reduced = (image.shape[1], image.shape[0]) != image_size
                if is_reduced:
                    exit_stack.close()
                    image, _ = exit_stack.enter_context(decode_image(source))
                result = predictor.predict_tiles(image, input_size, result)
        return result, image_size


def _is_view_of_larger_array(image: object) -> bool:
    if not isinstance(image, np.ndarray) or not isinstance(image.base, np.ndarray):
        return False
    return image.base.nbytes > MAX_BASE_SIZE_RATIO * image.nbytes
