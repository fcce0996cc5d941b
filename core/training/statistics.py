"""The measurements that the automatic settings are selected from."""

import math
from dataclasses import dataclass

from ..data.detection_dataset import DetectionDataset
from ..structures.model_config import ModelConfig


@dataclass(frozen=True)
class DatasetStatistics:
    """What is known about the training set.

    Attributes:
        annotations: The boxes and image sizes. Box statistics are derived from them, because they
            depend on the selected input size. The images are not read.
        flip_sensitive_classes: A class, and another that its mirror image resembles.
    """

    annotations: DetectionDataset
    flip_sensitive_classes: tuple[str, str] | None = None

    @property
    def box_count(self) -> int:
        return int(self.annotations.count_boxes_per_class().sum())


@dataclass(frozen=True)
class PretrainedStatistics:
    """What is known about `--weights`.

    Attributes:
        class_mapping: The pretrained class id, or None, for each class of the dataset. It is empty
            if the output layers cannot be transferred.
        recall: On the training set, before training; 0 if `class_mapping` is empty.
    """

    model_config: ModelConfig
    class_mapping: tuple[int | None, ...] = ()
    recall: float = 0.0

    @property
    def has_transferable_outputs(self) -> bool:
        return bool(self.class_mapping)

    @property
    def has_mapped_class(self) -> bool:
        return any(class_id is not None for class_id in self.class_mapping)


@dataclass(frozen=True)
class LayerStatistics:
    """The weighted layers of the model to train, after the pretrained weights are transferred.

    Attributes:
        pretrained_count: How many of the first layers are pretrained.
        is_fully_pretrained: Whether all layers are.
        first_output_index: The index of the first output layer.
        high_resolution_count: How many of the first layers have a stride of at most 2.
        has_huge_kernel: Whether `--freeze-huge-kernels` applies to a pretrained layer.
        transformer_count: How many of the first layers are those of a pretrained transformer.
    """

    pretrained_count: int = 0
    is_fully_pretrained: bool = False
    first_output_index: int = 0
    high_resolution_count: int = 0
    has_huge_kernel: bool = False
    transformer_count: int = 0


@dataclass(frozen=True)
class HardwareStatistics:
    has_gpu: bool = False
    replica_count: int = 1
    is_multi_worker: bool = False
    free_disk_gb: float = math.inf  # in the output directory


@dataclass(frozen=True)
class Statistics:
    """The input of `training.defaults`.

    Attributes:
        pretrained: None when training from scratch.
        cfg_model_config: The network of `--cfg`, when training from scratch.
    """

    dataset: DatasetStatistics
    pretrained: PretrainedStatistics | None = None
    hardware: HardwareStatistics = HardwareStatistics()
    layers: LayerStatistics = LayerStatistics()
    cfg_model_config: ModelConfig | None = None

    @property
    def pretrained_recall(self) -> float:
        return self.pretrained.recall if self.pretrained else 0.0

    @property
    def has_transferable_outputs(self) -> bool:
        return self.pretrained is not None and self.pretrained.has_transferable_outputs
