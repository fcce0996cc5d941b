"""The output paths of each evaluated model."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..data.detection_dataset import DetectionDataset
from ..utils.errors import YoloError
from ..utils.files import check_output_paths
from ..utils.streams import is_stream
from .option_errors import prefix_errors
from .pages import check_report_directory
from .write_results import get_devkit_paths

MAX_LABEL_STEM_LENGTH = 40


@dataclass(frozen=True)
class OutputPaths:
    """The values of the options of the same names."""

    report: Path | None
    save_coco: Path | None
    save_devkit: Path | None

    def derive_for_model(self, label: str) -> OutputPaths:
        """Return the paths of one of several models. `label` is from `create_model_label`."""
        coco_path = self.save_coco
        if coco_path and (coco_path.is_dir() or is_stream(coco_path)):
            raise YoloError(
                f"With several --weights, --save-coco must be a regular file, not {coco_path}"
            )
        return OutputPaths(
            report=self.report and self.report / label,
            save_coco=coco_path
            and coco_path.with_name(f"{coco_path.stem}-{label}{coco_path.suffix}"),
            save_devkit=self.save_devkit and self.save_devkit / label,
        )

    def declare_outputs(self, dataset: DetectionDataset) -> None:
        """Raise `YoloError` if a file would overwrite an input or another output."""
        with prefix_errors("--save-coco"):
            check_output_paths(self.save_coco)
        if self.report:
            with prefix_errors("--report"):
                check_report_directory(self.report)
        if self.save_devkit:
            for directory in (self.save_devkit, self.save_devkit.parent):
                if directory.is_file():
                    raise YoloError(f"{directory} is a file, but --save-devkit must be a directory")
            with prefix_errors("--save-devkit"):
                check_output_paths(*get_devkit_paths(self.save_devkit, dataset))


def create_model_label(model_index: int, weights: str) -> str:
    """Return a file name such as `1-model`. The number distinguishes models with the same stem."""
    safe_stem = re.sub(r"[^\w-]", "_", Path(weights).stem)
    return f"{model_index + 1}-{safe_stem[:MAX_LABEL_STEM_LENGTH]}"
