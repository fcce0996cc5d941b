"""The options that the user set: flags override a config file, which overrides a resumed run."""

import logging
import os
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from ..utils.config_parsing import parse_config
from ..utils.errors import YoloError, check_value
from ..utils.files import protect_input_paths, read_text, register_input_paths
from ..utils.options import POSITIVE, get_option_specs
from .checkpoint import CheckpointManager
from .config import TrainArguments, TrainConfig, make_portable

type OptionValues = dict[str, Any]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConfigOverrides:
    """The merged options of a command.

    Attributes:
        config: The explicit values, and the field defaults of all other options.
        explicit_keys: The options that a flag, a config file or the resumed run sets.
        cli_keys: The options that a flag or keyword of this command sets. They must take effect.
        verbose: Whether the reasons for the automatic settings are logged.
    """

    config: TrainConfig
    explicit_keys: frozenset[str]
    cli_keys: frozenset[str]
    resume: bool
    overwrite: bool
    verbose: bool = False


def parse_overrides(keywords: Mapping[str, Any]) -> ConfigOverrides:
    """Validate the fields of `TrainArguments` in `keywords`, and merge the files that they name."""
    arguments, argument_values = _parse_options(TrainArguments, keywords)
    if arguments.resume and arguments.overwrite:
        raise YoloError("--resume and --overwrite are mutually exclusive")
    config_keys = get_option_specs(TrainConfig).keys()
    cli_values = {name: value for name, value in argument_values.items() if name in config_keys}
    file_values = _read_config_file(arguments.config) if arguments.config else {}
    values = _merge_values(_adapt_to_flags(file_values, cli_values), cli_values)

    checkpoint_manager = CheckpointManager(values.get("output", arguments.output))
    if not _is_resumed_from_settings_file(arguments, checkpoint_manager):
        register_input_paths(arguments.config)
    if arguments.resume:
        values = _merge_recorded_values(checkpoint_manager, values)
    return ConfigOverrides(
        config=parse_config(TrainConfig, values),
        explicit_keys=frozenset(values),
        cli_keys=frozenset(cli_values),
        resume=arguments.resume,
        overwrite=arguments.overwrite,
        verbose=arguments.verbose,
    )


def _parse_options[Config: TrainConfig](
    config_class: type[Config], raw_values: Mapping[str, Any]
) -> tuple[Config, OptionValues]:
    """Return the config, and the parsed values of the options that `raw_values` sets."""
    values = {name: value for name, value in raw_values.items() if value is not None}
    if isinstance(values.get("train"), str | os.PathLike):
        values["train"] = [values["train"]]
    if "val" in values:
        values["val"] = _format_val(values["val"])
    for name, spec in get_option_specs(TrainConfig).items():
        if name in values and spec.excludes in values:
            raise YoloError(
                f"{name} ({values[name]}) and {spec.excludes} ({values[spec.excludes]}) are "
                "mutually exclusive"
            )
    config = parse_config(config_class, values)
    if "minutes" in values:
        check_value(config.minutes != 0, "minutes", 0, str(POSITIVE))  # 0 means unset
    return config, {name: value for name, value in asdict(config).items() if name in values}


def _format_val(val: Any) -> Any:
    """Return a boolean or a fraction as the string that --val takes, and any other value as is."""
    if val is True:
        return "auto"
    if not isinstance(val, Real):
        return val
    check_value(0 <= float(val) < 1, "val", val, "a dataset, or a fraction from 0 to less than 1")
    return str(val) if val else "none"


def _read_config_file(path: Path) -> OptionValues:
    with protect_input_paths():  # a nested scope, because a resumed run rewrites its settings
        text = read_text(path)
    try:
        raw_values = {key.replace("-", "_"): value for key, value in tomllib.loads(text).items()}
        _, values = _parse_options(TrainConfig, raw_values)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise YoloError(f"{path}: not valid TOML: {error}") from None
    except YoloError as error:
        raise YoloError(f"{path}: {error}") from None
    return values


def _is_resumed_from_settings_file(
    arguments: TrainArguments, checkpoint_manager: CheckpointManager
) -> bool:
    """Return whether `--config` is the file that the resumed run is going to rewrite."""
    if not (arguments.resume and arguments.config):
        return False
    return arguments.config.resolve() == checkpoint_manager.settings_path.resolve()


def _merge_values(base_values: OptionValues, overriding_values: OptionValues) -> OptionValues:
    """An overriding option also removes the option that it excludes, as minutes does epochs."""
    specs = get_option_specs(TrainConfig)
    excluded_names = {specs[name].excludes for name in overriding_values}
    values = {name: value for name, value in base_values.items() if name not in excluded_names}
    return values | overriding_values


def _adapt_to_flags(file_values: OptionValues, cli_values: OptionValues) -> OptionValues:
    """Remove or scale the values of a config file that would negate a flag."""
    values = dict(file_values)
    if "size" in cli_values:
        multi_scale = values.pop("multi_scale", ())
        if any(multi_scale) and "multi_scale" not in cli_values:
            log.info("--size %d overrides multi_scale of the config file.", cli_values["size"])
    if "window" in cli_values and cli_values["window"] != values.get("window"):
        values.pop("larger_crops", None)  # they extend the file's window

    file_epochs = values.get("epochs", TrainConfig.epochs)
    epoch_ratio = cli_values.get("epochs", file_epochs) / file_epochs
    if epoch_ratio >= 1:
        return values
    for name, spec in get_option_specs(TrainConfig).items():
        has_length = values.get(name, 0) not in (0, "auto")
        if spec.scales_with_epochs and has_length and name not in cli_values:
            values[name] *= epoch_ratio
            log.info(
                "%s of the config file is scaled to %g, in proportion to --epochs %d.",
                name,
                values[name],
                cli_values["epochs"],
            )
    return values


def _merge_recorded_values(
    checkpoint_manager: CheckpointManager, requested_values: OptionValues
) -> OptionValues:
    if not checkpoint_manager.settings_path.exists():
        raise YoloError(
            f"{checkpoint_manager.directory} contains no run to resume. Check --output."
        )
    recorded_values = {"val": "none"} | _read_config_file(checkpoint_manager.settings_path)
    _check_immutable_options(recorded_values, requested_values, checkpoint_manager.model_path)
    values = _merge_values(recorded_values, requested_values)
    values["output"] = checkpoint_manager.directory  # it may have been moved
    return values


def _check_immutable_options(
    recorded_values: OptionValues, requested_values: OptionValues, model_path: Path
) -> None:
    specs = get_option_specs(TrainConfig)
    for name, requested in requested_values.items():
        if not specs[name].immutable_on_resume:
            continue
        recorded = recorded_values.get(name, getattr(TrainConfig, name))
        if recorded is None and not specs[name].is_path:
            continue  # it came from the weights, and is checked against the saved model
        if make_portable(name, requested) != make_portable(name, recorded):
            raise YoloError(
                f"{name} cannot change from {recorded} to {requested} when a run is resumed. "
                f"Start a run with another --output and --weights {model_path}."
            )
