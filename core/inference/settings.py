"""`DetectorSettings`: everything about a `Detector` that an assignment or a call can change."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from ..config import DetectionConfig
from ..structures.model_config import ModelConfig
from ..utils.config_parsing import parse_config
from ..utils.errors import YoloError, check_value
from ..utils.suggestions import check_option_names
from ..utils.urls import redact_value
from .class_arguments import (
    ClassFilter,
    check_class_count,
    parse_class_filter,
    parse_class_names,
    resolve_class_ids,
)

CONFIG_FIELD_NAMES = tuple(field.name for field in fields(DetectionConfig))
IMMUTABLE_NAMES = ("runtime", "precision", "quick_start", "in_bulk", "model_config")
MUTABLE_NAMES = tuple(
    name for name in (*CONFIG_FIELD_NAMES, "classes", "bgr") if name not in IMMUTABLE_NAMES
)


@dataclass(frozen=True)
class DetectorSettings:
    """Validated settings. They are immutable, so a call is isolated from other threads.

    Attributes:
        stored_model_config: The model's configuration, with the class names of its file.
        model_config: The same, with the current class names.
        config: Its `only` holds the names that `class_filter` selects.
        class_filter: The `only` argument.
        class_ids: The classes that `class_filter` selects. Empty for all.
        bgr: Whether arrays are in BGR channel order.
    """

    stored_model_config: ModelConfig
    model_config: ModelConfig
    config: DetectionConfig
    class_filter: ClassFilter = None
    class_ids: tuple[int, ...] = ()
    bgr: bool = False

    @property
    def input_size(self) -> int:
        """The long edge of the network's input."""
        return self.config.size or self.model_config.input_size

    def apply_changes(self, changes: Mapping[str, Any]) -> DetectorSettings:
        """Return a copy with `changes`, by the keywords of `Detector`. None selects the default."""
        for name, value in changes.items():
            _check_mutable(name, value)
        options = dict(changes)
        bgr = options.pop("bgr", self.bgr)
        check_flag(bgr, "bgr")
        class_filter = parse_class_filter(options.pop("only", self.class_filter))
        model_config = self.model_config
        if "classes" in options:
            model_config = self._rename_classes(parse_class_names(options.pop("classes")))
        config = parse_config(DetectionConfig, asdict(self.config) | options)
        _check_model_supports(config, model_config)

        class_ids = tuple(resolve_class_ids(class_filter, model_config.class_names))
        selected_names = ",".join(model_config.class_names[class_id] for class_id in class_ids)
        return replace(
            self,
            model_config=model_config,
            config=replace(config, only=selected_names or None),
            class_filter=class_filter,
            class_ids=class_ids,
            bgr=bool(bgr),
        )

    def apply_overrides(self, overrides: Mapping[str, Any]) -> DetectorSettings:
        """Return the settings of one call. None keeps a value, but `only=None` selects all."""
        changes = {
            name: value
            for name, value in overrides.items()
            if value is not None or name == "only" or name not in MUTABLE_NAMES
        }
        return self.apply_changes(changes) if changes else self

    def replace_config(self, config: DetectionConfig) -> DetectorSettings:
        """Return a copy with the fields of `config`."""
        check_value(isinstance(config, DetectionConfig), "config", config, "a DetectionConfig")
        changed_names = [
            name
            for name in CONFIG_FIELD_NAMES
            if getattr(config, name) != getattr(self.config, name)
        ]
        return self.apply_changes({name: getattr(config, name) for name in changed_names})

    def rename_classes(self, class_names: tuple[str, ...]) -> DetectorSettings:
        """Return a copy with `class_names`, which are already normalized."""
        return replace(self, model_config=self._rename_classes(class_names)).apply_changes({})

    def _rename_classes(self, class_names: tuple[str, ...] | None) -> ModelConfig:
        if class_names is None:
            return self.stored_model_config
        check_class_count(class_names, len(self.stored_model_config.class_names))
        return replace(self.stored_model_config, class_names=class_names)


def check_flag(value: object, parameter_name: str) -> None:
    """Raise `YoloError` unless `value` is a boolean or None."""
    is_valid = value is None or isinstance(value, bool | np.bool_)
    check_value(is_valid, parameter_name, value, "True or False")


def _check_mutable(name: str, value: object) -> None:
    if name in IMMUTABLE_NAMES:
        raise YoloError(
            f"{name} is immutable after the model is loaded, and cannot be set to "
            f"{redact_value(value)!r}. Create a new Detector."
        )
    check_option_names([name], MUTABLE_NAMES)


def _check_model_supports(config: DetectionConfig, model_config: ModelConfig) -> None:
    model_config.get_input_size(config.size)  # validates the size
    if model_config.end_to_end:
        for name in ("square", "soft_nms"):
            value = getattr(config, name)
            check_value(not value, name, value, "False for an end-to-end model")
