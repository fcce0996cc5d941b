"""Inference on a decoded image: letterbox, network and postprocessing, optionally in tiles."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..config import DetectionConfig
from ..data.image_io import ImageSize
from ..data.letterbox import LetterboxTransform
from ..structures.boxes import box_area, clip_boxes
from ..structures.model_config import ModelConfig
from ..utils.parallel import prefetch_map
from .postprocess import Candidates, apply_nms, compute_best_score, postprocess_predictions
from .runtimes.factory import Runtime
from .tiling import Tile, drop_coarse_duplicates, generate_tiles, merge_detections

TILE_THREAD_COUNT = 2


class InferenceResult(NamedTuple):
    candidates: Candidates  # after NMS, by descending score
    best_score: float  # the highest score, even if it is below the threshold


@dataclass(frozen=True)
class Predictor:
    """Runs a model with one configuration. Images are RGB uint8 arrays [H, W, 3]."""

    runtime: Runtime
    model_config: ModelConfig
    config: DetectionConfig

    def predict_image(
        self, image: np.ndarray, image_size: ImageSize, input_size: int
    ) -> InferenceResult:
        """Run the model once.

        Args:
            image: It is smaller than `image_size` if it was decoded at reduced resolution.
            image_size: The width and height that the returned boxes refer to.
            input_size: The long edge of the network's input.
        """
        if self.model_config.end_to_end:
            candidates = self._run_end_to_end_model(image, image_size)
            return InferenceResult(candidates, float(candidates.scores.max(initial=0)))
        is_square = self.config.square or self.runtime.square_only
        transform = LetterboxTransform.from_model_config(
            image_size, self.model_config, input_size, is_square
        )
        predictions = self.runtime(transform.create_network_input(image))
        candidates = postprocess_predictions(predictions, transform, self.config)
        if len(candidates.scores):
            return InferenceResult(candidates, float(candidates.scores[0]))
        return InferenceResult(candidates, compute_best_score(predictions))

    def predict_tiles(
        self, image: np.ndarray, input_size: int, untiled_result: InferenceResult
    ) -> InferenceResult:
        """Run the model on each tile, and merge the boxes with those of `untiled_result`.

        Args:
            image: At full resolution. Its long edge must exceed `input_size`.
            input_size: The long edge of the network's input in the untiled pass.
            untiled_result: The result of `predict_image` for the same image.
        """
        height, width, _ = image.shape
        image_size = width, height
        *tiles, _untiled_pass = generate_tiles(image_size, self.model_config, input_size)
        predict_tile = partial(self._predict_tile, image, image_size)
        tile_results = list(prefetch_map(predict_tile, tiles, TILE_THREAD_COUNT))

        candidates_by_tile = [result.candidates for result in tile_results]
        tiled = drop_coarse_duplicates(tiles, candidates_by_tile, self.config.iou)
        tiled = apply_nms(tiled, replace(self.config, soft_nms=False))
        untiled_scale = input_size / max(image_size)
        merged = merge_detections(
            untiled_result.candidates,
            tiled,
            self.config.iou,
            untiled_scale,
            self.config.class_agnostic,
        )
        best_score = max(result.best_score for result in [untiled_result, *tile_results])
        return InferenceResult(merged, best_score)

    def _predict_tile(
        self, image: np.ndarray, image_size: ImageSize, tile: Tile
    ) -> InferenceResult:
        x1, y1, x2, y2 = tile.box
        result = self.predict_image(image[y1:y2, x1:x2], (x2 - x1, y2 - y1), tile.input_size)
        candidates = tile.translate_and_filter_boxes(result.candidates, image_size)
        return InferenceResult(candidates, result.best_score)

    def _run_end_to_end_model(self, image: np.ndarray, image_size: ImageSize) -> Candidates:
        """The model resizes the image itself, unless it was exported with a fixed input shape."""
        if self.model_config.shape:
            transform = LetterboxTransform.from_model_config(image_size, self.model_config)
            image = transform.apply_image(image)
        else:
            transform = LetterboxTransform(image_size, image_size, (0, 0), image_size)  # identity
        *padded_outputs, box_counts = self.runtime(np.ascontiguousarray(image)[np.newaxis])
        boxes, scores, class_ids = (output[0, : box_counts[0]] for output in padded_outputs)
        boxes = clip_boxes(transform.invert_boxes(boxes), *image_size)
        candidates = Candidates(boxes, scores, class_ids).select_boxes(box_area(boxes) > 0)
        return apply_nms(candidates, self.config)
