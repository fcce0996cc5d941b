"""The `ModelConfig` of a new run, from its options and from its pretrained model or .cfg."""

from dataclasses import replace

from ..structures.architectures import ANCHORS_PER_SCALE, ARCHITECTURES, DARKNET_CFG_ARCHITECTURE
from ..structures.model_config import GridConfig, ModelConfig
from ..utils.errors import YoloError
from .config import TrainConfig

DEFAULT_ARCHITECTURE = "yolov3"


def build_model_config(
    config: TrainConfig, class_names: tuple[str, ...], base_config: ModelConfig | None
) -> ModelConfig:
    """Return the model to train.

    Args:
        config: The options of the run.
        class_names: The classes to train.
        base_config: The network of `--weights`, or else of `--cfg`. The model inherits from it
            what `config` does not set.
    """
    if base_config:
        model_config = _derive_model_config(config, class_names, base_config)
    else:
        architecture = config.model or DEFAULT_ARCHITECTURE
        model_config = ModelConfig.from_architecture(architecture, class_names, config.pretrain)
    grid = model_config.grid
    if grid:
        grid = GridConfig(config.grid or grid.side, config.predictors or grid.predictors)
    return replace(model_config, input_size=config.size or model_config.input_size, grid=grid)


def get_p3_variant(model_config: ModelConfig) -> str:
    """Return the same architecture with an additional scale at stride 8, or "" if there is none."""
    architecture_spec = ARCHITECTURES.get(model_config.architecture)
    return architecture_spec.p3_variant if architecture_spec else ""


def matches_architecture(name: str, model_config: ModelConfig) -> bool:
    """Return whether `--model name` selects the architecture of `model_config`."""
    return select_architecture(name, model_config) == model_config.architecture


def select_architecture(name: str, pretrained_config: ModelConfig) -> str:
    """Return the variant of `--model name` with the pretrained backbone, or else `name`."""
    pretrained_spec = ARCHITECTURES.get(pretrained_config.architecture)
    if pretrained_spec is None:
        return name
    for architecture, spec in ARCHITECTURES.items():
        if spec.variant_of == name and spec.backbone == pretrained_spec.backbone:
            return architecture
    return name


def _derive_model_config(
    config: TrainConfig, class_names: tuple[str, ...], pretrained_config: ModelConfig
) -> ModelConfig:
    architecture = pretrained_config.architecture
    if config.model:
        architecture = select_architecture(config.model, pretrained_config)
    is_same_architecture = architecture == pretrained_config.architecture
    if is_same_architecture and pretrained_config.classifier == config.pretrain:
        return replace(pretrained_config, class_names=class_names)
    if architecture == DARKNET_CFG_ARCHITECTURE:
        source = f"--cfg {config.cfg}" if config.cfg else "the Darknet .cfg of --weights"
        raise YoloError(f"--pretrain requires a built-in architecture, not {source}. Set --model.")
    model_config = ModelConfig.from_architecture(architecture, class_names, config.pretrain)
    have_anchors = pretrained_config.head_spec.uses_anchors and model_config.head_spec.uses_anchors
    if have_anchors and architecture == get_p3_variant(pretrained_config):
        return _add_p3_scale(pretrained_config, model_config)
    return model_config


def _add_p3_scale(pretrained_config: ModelConfig, p3_config: ModelConfig) -> ModelConfig:
    """The pretrained scales keep the anchors that they were trained with."""
    anchors = p3_config.anchors[:ANCHORS_PER_SCALE] + pretrained_config.anchors
    masks = [tuple(index + ANCHORS_PER_SCALE for index in mask) for mask in pretrained_config.masks]
    masks.append(tuple(range(ANCHORS_PER_SCALE)))
    return replace(
        pretrained_config,
        architecture=p3_config.architecture,
        class_names=p3_config.class_names,
        anchors=anchors,
        masks=tuple(masks),
    )
