"""The syntax of a Darknet .cfg: sections of `key=value` options, with typed access to the values.

Every option is read, known to affect only Darknet's training, or rejected. An option that could
change a result is never ignored.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..utils.errors import YoloError

MAX_LAYERS = 400
MAX_CHANNELS = 65_536
MAX_OPTION_MAGNITUDE = 1e9
MAX_QUOTED_LENGTH = 40  # of the text that an error message quotes
ACTIVATIONS = ("linear", "leaky", "relu", "relu6", "elu", "logistic", "tanh", "swish", "mish")

_SECTION_TYPE_ALIASES = {
    "network": "net",
    "conv": "convolutional",
    "conn": "connected",
    "max": "maxpool",
}
# fmt: off
_TRAINING_ONLY_KEYS = {
    "stopbackward", "onlyforward", "dont_update", "burnin_update", "train_only_bn", "learning_rate",
    "dropblock", "dropblock_size", "dropblock_size_abs", "jitter", "resize",
    "ignore_thresh", "truth_thresh", "iou_thresh", "iou_thresh_kind", "random", "max", "max_delta",
    "iou_loss", "iou_normalizer", "cls_normalizer", "obj_normalizer", "delta_normalizer",
    "label_smooth_eps", "focal_loss", "counters_per_class", "objectness_smooth", "show_details",
    "rescore", "forced", "object_scale", "noobject_scale", "class_scale", "coord_scale",
    "nms_kind", "beta_nms",  # NMS is configured on the detector, not on the model
}
# These options are not implemented, and have no effect at Darknet's default values.
_UNSUPPORTED_OPTION_DEFAULTS = {
    "dilation": 1, "antialiasing": 0, "binary": 0, "xnor": 0, "flipped": 0, "scale": 1, "alpha": 1,
    "beta": 1, "maxpool_depth": 0, "dontload": 0, "dontloadscales": 0, "softmax": 0,
}
# fmt: on


@dataclass
class Section:
    """One `[type]` section. Reading an option removes it from `unread_options`.

    Attributes:
        location: `file:line` of the section header.
        option_locations: `file:line` of each option.
    """

    type: str
    location: str
    unread_options: dict[str, str] = field(default_factory=dict)
    option_locations: dict[str, str] = field(default_factory=dict)

    def create_error(self, message: str, key: str = "") -> YoloError:
        """Return an error located at the option `key`, or at the header if there is none."""
        location = self.option_locations.get(key, self.location)
        return YoloError(f"{location}: [{self.type}] {message}")

    def read_numbers(
        self, key: str, default: str = "", parse_number: Callable[[str], Any] = int
    ) -> list[Any]:
        """Return the comma-separated values of an option."""
        text = self.unread_options.pop(key, default)
        quoted_text = repr(text[:MAX_QUOTED_LENGTH])
        try:
            values = [parse_number(item) for item in text.rstrip(",").split(",")]
        except ValueError:
            raise self.create_error(f"{key} must be numeric, not {quoted_text}", key) from None
        if not all(abs(value) < MAX_OPTION_MAGNITUDE for value in values):
            raise self.create_error(f"{key} is out of range: {quoted_text}", key)
        return values

    def read_integer(
        self, key: str, default: int, minimum: int = 1, maximum: int = MAX_CHANNELS
    ) -> int:
        """Return an option that is one integer from `minimum` to `maximum`."""
        values = self.read_numbers(key, str(default))
        if len(values) > 1 or not minimum <= values[0] <= maximum:
            requirement = f"from {minimum} to {maximum}" if minimum < maximum else str(minimum)
            actual = ",".join(map(str, values))[:MAX_QUOTED_LENGTH]
            raise self.create_error(f"{key} must be {requirement}, not {actual}", key)
        return values[0]

    def read_float(self, key: str, default: float) -> float:
        return self.read_numbers(key, str(default), float)[0]

    def read_flag(self, key: str) -> bool:
        """Return an option that is 0 or 1, and 0 by default."""
        return bool(self.read_integer(key, 0, minimum=0, maximum=1))

    def read_activation(self, default: str) -> str:
        name = self.unread_options.pop("activation", default)
        if name not in ACTIVATIONS:
            message = f"activation={name[:MAX_QUOTED_LENGTH]} is not supported. "
            message += f"Supported: {', '.join(ACTIVATIONS)}"
            raise self.create_error(message, "activation")
        return name

    def check_integer(self, key: str, default: int, required: int) -> None:
        """Raise `YoloError` unless an option, or its `default` in Darknet, equals `required`."""
        self.read_integer(key, default, minimum=required, maximum=required)

    def check_unread_options(self) -> None:
        """Raise `YoloError` for a remaining option that could change a result."""
        for key, text in list(self.unread_options.items()):
            if key not in _TRAINING_ONLY_KEYS and not self._has_default_value(key):
                raise self.create_error(f"{key}={text[:MAX_QUOTED_LENGTH]} is not supported", key)

    def _has_default_value(self, key: str) -> bool:
        if key not in _UNSUPPORTED_OPTION_DEFAULTS:
            return False
        return self.read_numbers(key, parse_number=float) == [_UNSUPPORTED_OPTION_DEFAULTS[key]]


def parse_sections(text: str, source: object) -> list[Section]:
    """Split a .cfg into sections, the first of which is [net]. `source` is for errors."""
    sections: list[Section] = []
    for line_number, raw_line in enumerate(text.splitlines(), start=1):
        location = f"{source}:{line_number}"
        uncommented_line = raw_line.partition("#")[0].partition(";")[0]
        line = "".join(uncommented_line.split())
        key, separator, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            section_type = _SECTION_TYPE_ALIASES.get(line[1:-1], line[1:-1])
            sections.append(Section(section_type, location))
            if len(sections) > 1 + MAX_LAYERS:
                raise YoloError(f"{location}: the network exceeds the limit of {MAX_LAYERS} layers")
        elif separator and sections:
            # Darknet uses the first occurrence of a key.
            sections[-1].unread_options.setdefault(key, value)
            sections[-1].option_locations.setdefault(key, location)
        elif line:
            raise YoloError(
                f"{location}: expected [section] or key=value, not {raw_line[:MAX_QUOTED_LENGTH]!r}"
            )
    if not sections or sections[0].type != "net":
        actual = f"[{sections[0].type[:MAX_QUOTED_LENGTH]}]" if sections else "missing"
        raise YoloError(
            f"{source}: the first section of a Darknet .cfg must be [net], but is {actual}"
        )
    return sections
