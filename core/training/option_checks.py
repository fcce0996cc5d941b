"""The checks of a run's options that depend on its model, its hardware or its automatic values."""

from ..structures.model_config import ModelConfig, check_input_size
from ..utils.errors import YoloError
from ..utils.files import read_text
from ..utils.options import format_flag, get_option_specs
from .architecture import matches_architecture
from .config import TrainConfig
from .overrides import ConfigOverrides


def check_flags_apply(
    overrides: ConfigOverrides, config: TrainConfig, model_config: ModelConfig
) -> None:
    """Reject a flag that would have no effect. A config file may set more than a run needs.

    Args:
        overrides: The flags to check.
        config: `overrides.config` with the automatic values.
        model_config: The model to train.
    """
    for name, spec in get_option_specs(TrainConfig).items():
        if not _is_enabled_by_flag(name, overrides):
            continue
        flag = format_flag(name, getattr(overrides.config, name))
        if not model_config.has_option(name):
            raise YoloError(f"{flag} does not apply to {model_config.head_spec.title}.")
        for requirement in spec.requires:
            if not requirement.is_met(config):
                raise YoloError(f"{flag} {requirement.message.format(config=config)}.")

    is_always_frozen = config.frozen_epochs >= config.epochs
    is_intended = "frozen_epochs" in overrides.cli_keys
    if _is_enabled_by_flag("epochs", overrides) and is_always_frozen and not is_intended:
        raise YoloError(
            f"--epochs {config.epochs} would train only the output layers. Reduce --frozen-epochs "
            f"({config.frozen_epochs:g})."
        )


def _is_enabled_by_flag(name: str, overrides: ConfigOverrides) -> bool:
    value = getattr(overrides.config, name)
    return name in overrides.cli_keys and bool(value) and value != getattr(TrainConfig, name)


def check_matches_saved_model(config: TrainConfig, saved_config: ModelConfig) -> None:
    """Reject an option of a resumed run that describes another model than the saved one."""
    if config.model and not matches_architecture(config.model, saved_config):
        raise _create_resume_error("model", saved_config.architecture, config.model)
    grid = saved_config.grid
    saved_values = {
        "size": saved_config.input_size,
        "grid": grid.side if grid else None,
        "predictors": grid.predictors if grid else None,
    }
    for name, saved_value in saved_values.items():
        requested_value = getattr(config, name)
        if requested_value not in (None, saved_value):
            raise _create_resume_error(name, saved_value, requested_value)


def check_cfg_is_unchanged(overrides: ConfigOverrides, saved_config: ModelConfig) -> None:
    """Reject `--cfg` with an edited file. The saved model has the text, so the file may be gone."""
    cfg_path = overrides.config.cfg
    if not (cfg_path and "cfg" in overrides.cli_keys and cfg_path.is_file()):
        return
    if read_text(cfg_path) != saved_config.cfg:
        raise YoloError(
            f"cfg cannot change when a run is resumed, but {cfg_path} has been edited. Omit --cfg "
            "to resume the saved network."
        )


def _create_resume_error(name: str, saved_value: object, requested_value: object) -> YoloError:
    return YoloError(
        f"{name} cannot change from {saved_value} to {requested_value} when a run is resumed."
    )


def check_pretrained_layers(config: TrainConfig, pretrained_count: int, layer_count: int) -> None:
    """Reject an option that would preserve randomly initialized weights."""
    if config.frozen_layers > pretrained_count > 0:
        raise YoloError(
            f"--frozen-layers {config.frozen_layers} would freeze untrained layers: --weights "
            f"initializes only {pretrained_count} of {layer_count} layers."
        )
    if config.blend and pretrained_count < layer_count:
        raise YoloError(
            f"--blend {config.blend:g} would interpolate with untrained layers: --weights "
            f"initializes only {pretrained_count} of {layer_count} layers."
        )


def check_batch_size(config: TrainConfig, replica_count: int) -> None:
    """Reject a batch that cannot be divided into equal micro-batches."""
    micro_batch_count = replica_count * config.accumulate
    if config.batch_size % micro_batch_count:
        raise YoloError(
            f"--batch-size {config.batch_size} must be a multiple of {micro_batch_count}: the "
            f"number of devices ({replica_count}) times --accumulate {config.accumulate}"
        )


def check_training_sizes(config: TrainConfig, model_config: ModelConfig) -> None:
    """Reject a crop size or multi-scale size that the model does not accept."""
    for size in config.larger_crops:
        check_input_size(size, "larger_crops", model_config.size_divisibility)
    for size in (*config.multi_scale, config.window, *config.larger_crops):
        if size:
            model_config.get_input_size(size)
