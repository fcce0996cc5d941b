"""Options: the fields of a config dataclass, with their metadata."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import Any, NamedTuple

from .errors import check_value

_SPEC_KEY = "option_spec"


@dataclass(frozen=True)
class Interval:
    """A range of finite numbers."""

    low: float
    high: float = math.inf
    includes_low: bool = True
    includes_high: bool = True

    def __contains__(self, value: float) -> bool:
        is_above_low = value >= self.low if self.includes_low else value > self.low
        is_below_high = value <= self.high if self.includes_high else value < self.high
        return is_above_low and is_below_high and value < math.inf

    def __str__(self) -> str:
        lower_bound = f"at least {self.low}" if self.includes_low else f"greater than {self.low}"
        if self.high == math.inf:
            return lower_bound
        if self.includes_low and self.includes_high:
            return f"from {self.low} to {self.high}"
        upper_bound = f"at most {self.high}" if self.includes_high else f"less than {self.high}"
        return f"{lower_bound} and {upper_bound}"


POSITIVE = Interval(0, includes_low=False)
NON_NEGATIVE = Interval(0)
ZERO_TO_ONE = Interval(0, 1)
ZERO_TO_BELOW_ONE = Interval(0, 1, includes_high=False)


class Requirement(NamedTuple):
    """A condition without which an option has no effect.

    Attributes:
        is_met: A predicate on the complete config, including the automatic values.
        message: Follows the flag in the error. `{config.name}` is the value of another option.
    """

    is_met: Callable[[Any], bool]
    message: str


@dataclass(frozen=True, kw_only=True)
class OptionSpec:
    """The metadata of an option. `HeadSpec.options` defines which heads it applies to.

    Attributes:
        basic: `--help` describes it. Only `--help-all` describes the other options.
        automatic: Unless it is set explicitly, `training.defaults` selects its value. The field's
            default applies if no rule does, and to a run that was saved without the option.
        immutable_on_resume: The saved arrays or the order of the data depend on it.
        is_path: Its value may be one or more paths, which a run records as absolute paths.
        valid_range: The range of a numeric value.
        validator: Takes the value and the option's name, and raises `YoloError` if it is invalid.
        requires: Its flag is rejected unless all of these are met.
        excludes: The option that it is mutually exclusive with.
        scales_with_epochs: A config file's value is scaled down if `--epochs` shortens the run.
        implies_full_images: An explicit nonzero value disables the automatic crops.
    """

    basic: bool = False
    automatic: bool = False
    immutable_on_resume: bool = False
    is_path: bool = False
    valid_range: Interval | None = None
    validator: Callable[[Any, str], None] | None = None
    requires: tuple[Requirement, ...] = ()
    excludes: str | None = None
    scales_with_epochs: bool = False
    implies_full_images: bool = False


def define_option[Value](default: Value, **metadata: Any) -> Value:
    """Return a dataclass field. `metadata` holds attributes of `OptionSpec`."""
    return field(default=default, metadata={_SPEC_KEY: OptionSpec(**metadata)})


@cache
def get_option_specs(config_class: type) -> Mapping[str, OptionSpec]:
    """Return the spec of each field by name, in field order.

    A subclass that redefines a field without `define_option` inherits the field's spec.
    """
    specs: dict[str, OptionSpec] = {}
    for base_class in reversed(config_class.__mro__):
        if not is_dataclass(base_class):
            continue
        for option_field in fields(base_class):
            inherited_spec = specs.get(option_field.name, OptionSpec())
            specs[option_field.name] = option_field.metadata.get(_SPEC_KEY, inherited_spec)
    return specs


def check_option_values(config: object) -> None:
    """Raise `YoloError` if a field of `config` violates its `valid_range` or its `validator`."""
    config_class: type = type(config)
    for name, spec in get_option_specs(config_class).items():
        value = getattr(config, name)
        if value is None:
            continue
        is_keyword = isinstance(value, str)  # such as "auto"
        if spec.valid_range and not is_keyword:
            check_value(value in spec.valid_range, name, value, str(spec.valid_range))
        if spec.validator:
            spec.validator(value, name)


def format_flag(name: str, value: object) -> str:
    """Return the command-line form of an option, such as `--batch-size 8` or `--no-xla`."""
    flag_name = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag_name}" if value else f"--no-{flag_name}"
    if isinstance(value, tuple):
        return " ".join([f"--{flag_name}", *map(str, value)])
    if isinstance(value, float):
        return f"--{flag_name} {value:g}"
    return f"--{flag_name} {value}"
