"""`Detector`: the public interface of inference."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, overload

from PIL import Image

from ..config import DetectionConfig
from ..structures.model_config import ModelConfig
from ..utils.config_parsing import parse_config
from ..utils.errors import check_value
from ..utils.signatures import validate_call
from ..utils.suggestions import check_option_names
from .class_arguments import parse_class_filter, parse_class_names
from .detections import Detections
from .model_argument import resolve_model_argument
from .pipeline import DETECTION_THREAD_COUNT, DetectionPipeline
from .runtimes.factory import Runtime, create_runtime
from .runtimes.tuning import RuntimeTuner, Tuning, select_tuning
from .settings import (
    CONFIG_FIELD_NAMES,
    IMMUTABLE_NAMES,
    MUTABLE_NAMES,
    DetectorSettings,
    check_flag,
)
from .sources import ImageSequence, SourceImage, expand_source, expand_video_source
from .stream import DetectionStream

__all__ = ["DETECTION_THREAD_COUNT", "Detector"]


class Detector:
    """Detects objects in images and videos. It is thread-safe, and can be pickled.

    Each keyword is also an attribute, and a keyword of each call. `detector.score = 0.9` applies to
    later calls, and `detector(image, score=0.9)` to that call only. `runtime`, `precision`,
    `quick_start` and `in_bulk` are fixed at construction.

    Args:
        model: Any model file, the name of pretrained weights, a run (the result of `train`, or its
            directory), or a Keras model, whose current weights are copied.
        classes: Renames the model's classes: `voc`, `coco`, a file or a list of names.
        bgr: Whether arrays and tensors are in OpenCV's BGR channel order.
        quick_start: Skip the optimizations whose startup time is amortized only over dozens of
            images. If this and `in_bulk` are None, both adapt to the number of images.
        in_bulk: Increase the throughput on many images, at a higher latency per image.
        **options: The fields of `DetectionConfig`. `only` also accepts class ids and lists.
    """

    quick_start: bool | None
    in_bulk: bool | None

    @validate_call
    def __init__(
        self,
        model: Any,
        *,
        classes: str | Path | Sequence[str] | None = None,
        bgr: bool = False,
        quick_start: bool | None = None,
        in_bulk: bool | None = None,
        **options: Any,
    ) -> None:
        # Arguments are validated before the model is loaded, which takes seconds.
        check_option_names(options, [*CONFIG_FIELD_NAMES, "classes", "bgr", *Tuning._fields])
        for name, flag in {"bgr": bgr, "quick_start": quick_start, "in_bulk": in_bulk}.items():
            check_flag(flag, name)
        class_filter = parse_class_filter(options.pop("only", None))
        config = parse_config(DetectionConfig, options)
        class_names = parse_class_names(classes)

        self._model = resolve_model_argument(model)
        self._has_classes_argument = class_names is not None
        tuner = _create_tuner(self._model, config, quick_start, in_bulk, class_names)
        self._pipeline = DetectionPipeline(tuner)
        model_config = tuner.runtime.model_config
        settings = DetectorSettings(model_config, model_config, config)
        self._settings = settings.apply_changes(
            {"classes": class_names, "only": class_filter, "bgr": bgr}
        )
        vars(self).update(quick_start=quick_start, in_bulk=in_bulk)  # `__setattr__` rejects them

    @property
    def runtime(self) -> Runtime:
        """The runtime that currently runs the model."""
        return self._pipeline.tuner.runtime

    @property
    def config(self) -> DetectionConfig:
        """The current settings."""
        return self._settings.config

    @property
    def model_config(self) -> ModelConfig:
        """The model's configuration, with the current class names."""
        return self._settings.model_config

    @overload
    def __call__(
        self, source: list[Any] | tuple[Any, ...], **overrides: Any
    ) -> list[Detections]: ...
    @overload
    def __call__(self, source: bytes | BinaryIO | Image.Image, **overrides: Any) -> Detections: ...
    @overload
    def __call__(self, source: Any, **overrides: Any) -> Any: ...
    @validate_call
    def __call__(self, source: Any, **overrides: Any) -> Detections | list[Detections]:
        """Detect objects in one or more images.

        Args:
            source: One image: a path, encoded bytes, an open file, a PIL image, or an array or a
                tensor [H, W, 3] of uint8 or of floats from 0 to 1. Or several: an iterable of
                those, a batch [N, H, W, 3], a directory, a glob or a video file.
            **overrides: Settings for this call only, such as `score`, `iou` and `only`.

        Returns:
            One `Detections` for one image, otherwise a list of them.
        """
        settings = self._settings.apply_overrides(overrides)
        sequence = expand_source(source)
        if sequence is None:
            return self._pipeline.detect_image(SourceImage(source), settings)
        return list(self._yield_detections(sequence, settings, track=False))

    @validate_call
    def detect(self, source: Any, bgr: bool | None = None, **overrides: Any) -> Detections:
        """Detect objects in exactly one image. The arguments are those of `__call__`."""
        settings = self._settings.apply_overrides({"bgr": bgr, **overrides})
        return self._pipeline.detect_image(SourceImage(source), settings)

    @validate_call
    def stream(self, source: Any, **overrides: Any) -> Iterator[Detections]:
        """Yield the detections of each image in order, and prefetch the next few.

        Args:
            source: As for `__call__`.
            **overrides: Settings for this call only, such as `score`, `iou` and `only`.
        """
        settings = self._settings.apply_overrides(overrides)
        sequence = expand_source(source) or ImageSequence.from_images([source])
        return self._yield_detections(sequence, settings, track=False)

    @validate_call
    def track(self, source: Any, **overrides: Any) -> Iterator[Detections]:
        """Yield the tracked boxes of each frame, with `track_ids` that start at 1 in each call.

        Args:
            source: A video file, a stream URL, a camera index, or several images as for `__call__`,
                which count as 30 frames per second. In a directory or a glob, frame2 precedes
                frame10.
            **overrides: Settings for this call only. `score` is the minimum that starts a track.
        """
        settings = self._settings.apply_overrides(overrides)
        return self._yield_detections(expand_video_source(source), settings, track=True)

    @validate_call
    def open_stream(self, sequence: ImageSequence, track: bool = False) -> DetectionStream:
        """Like `stream` or `track`, but also provide the frames and the track counts."""
        check_value(isinstance(sequence, ImageSequence), "sequence", sequence, "an ImageSequence")
        check_flag(track, "track")
        return DetectionStream(self._pipeline, sequence, self._settings, track)

    @validate_call
    def rename_classes(self, class_names: Sequence[str]) -> None:
        """Replace the name of every class, in the order of the model's outputs."""
        is_sequence = isinstance(class_names, list | tuple) and len(class_names) > 0
        is_valid = is_sequence and all(isinstance(name, str) for name in class_names)
        check_value(is_valid, "class_names", class_names, "a list with a name for every class")
        self._settings = self._settings.rename_classes(tuple(class_names))

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling reloads the model, with the current settings."""
        settings = self._settings
        options: dict[str, Any] = asdict(settings.config) | {
            "only": settings.class_filter,
            "bgr": settings.bgr,
            "quick_start": self.quick_start,
            "in_bulk": self.in_bulk,
        }
        # The frozen graph of Darknet weights stores the `classes` argument as its own names.
        if self._has_classes_argument or self.classes != settings.stored_model_config.class_names:
            options["classes"] = self.classes
        return partial(Detector, self._model, **options), ()

    def __getattr__(self, name: str) -> Any:
        if name == "classes":
            return self.model_config.class_names
        if name == "only":
            return self._settings.class_filter
        if name == "size":
            return self._settings.input_size
        if name == "bgr":
            return self._settings.bgr
        if name in CONFIG_FIELD_NAMES:
            return getattr(self.config, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "config":
            self._settings = self._settings.replace_config(value)
        elif self._is_unvalidated_attribute(name):
            super().__setattr__(name, value)
        else:
            self._settings = self._settings.apply_changes({name: value})

    def _is_unvalidated_attribute(self, name: str) -> bool:
        if name in MUTABLE_NAMES or name in IMMUTABLE_NAMES:
            return False
        # A method may be patched, and a subclass may add attributes.
        return name.startswith("_") or hasattr(Detector, name) or type(self) is not Detector

    def _yield_detections(
        self, sequence: ImageSequence, settings: DetectorSettings, track: bool
    ) -> Iterator[Detections]:
        stream = DetectionStream(self._pipeline, sequence, settings, track)
        return (detections for _, detections in stream)


def _create_tuner(
    model: str | os.PathLike[str] | Runtime,
    config: DetectionConfig,
    quick_start: bool | None,
    in_bulk: bool | None,
    class_names: tuple[str, ...] | None,
) -> RuntimeTuner:
    if not isinstance(model, str | os.PathLike):
        return RuntimeTuner(model, None)
    is_adaptive = quick_start is None and in_bulk is None
    if is_adaptive:
        tuning = select_tuning(image_count=1, is_tiled=config.tile)
    else:
        tuning = Tuning(bool(quick_start), bool(in_bulk))
    runtime = create_runtime(os.fsdecode(model), config, *tuning, class_names)
    return RuntimeTuner(runtime, tuning if is_adaptive else None, model)
