"""Train with the default settings on several datasets and seeds, and print the metrics."""

import json
import shlex
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Literal

import tyro
from timing import time_command

ROOT = Path(__file__).resolve().parents[1]
DATASET_NAMES = ("voc756", "aquarium", "thermal", "road_signs", "cards", "bccd", "raccoon")


@dataclass(frozen=True)
class Args:
    """Train on each dataset, and print its mAP@0.5 and COCO AP as Markdown."""

    data: Path
    """A directory of datasets. Each has train.txt and test.txt, or the VOC layout."""
    sets: tuple[str, ...] = DATASET_NAMES
    """The subdirectories of --data to train on."""
    weights: str = "yolov3-tiny-coco"
    """The pretrained weights."""
    seeds: tuple[int, ...] = (0, 1, 2)
    """One run per dataset and seed."""
    flags: str = "--minutes 3"
    """Flags for train.py, as in --flags="--epochs 5". --epochs is independent of machine load."""
    split: Literal["test", "val"] = "test"
    """The split to evaluate. Compare settings on val, and reserve test for final results."""


def get_split_paths(dataset_directory: Path, split: str) -> tuple[Path, Path]:
    """Return the values of train.py's --train and evaluate.py's --data."""
    if (dataset_directory / "train.txt").exists():
        return dataset_directory / "train.txt", dataset_directory / f"{split}.txt"
    list_directory = dataset_directory / "ImageSets/Main"
    if split == "val":
        return list_directory / "train.txt", list_directory / "val.txt"
    return dataset_directory, list_directory / "test.txt"


def train_and_evaluate(args: Args, dataset_directory: Path, seed: int) -> tuple[float, float]:
    """Return mAP@0.5 and COCO AP in percent."""
    train_path, evaluation_path = get_split_paths(dataset_directory, args.split)
    weights = Path(args.weights).absolute() if Path(args.weights).exists() else args.weights
    train_flags = ["--train", train_path, "--weights", weights, "--seed", seed]
    train_flags += shlex.split(args.flags)
    evaluation_flags = ["--data", evaluation_path, "--json", "metrics.json"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        time_command(ROOT / "train.py", *train_flags, directory=directory)
        time_command(ROOT / "evaluate.py", *evaluation_flags, directory=directory)
        metrics = json.loads((directory / "metrics.json").read_text())
    return 100 * metrics["map_all_point"], 100 * metrics["coco"]["AP"]


def main(args: Args) -> None:
    for name in args.sets:
        if args.split == "val" and not any((args.data / name).rglob("val.txt")):
            sys.exit(f"{args.data / name} has no val.txt. Remove {name} from --sets.")
    print("| Dataset | mAP@0.5 | COCO AP | mAP@0.5 per seed |\n|---|---|---|---|", flush=True)
    for name in args.sets:
        dataset_directory = (args.data / name).absolute()
        results = [train_and_evaluate(args, dataset_directory, seed) for seed in args.seeds]
        map_values, coco_ap_values = zip(*results, strict=True)
        per_seed = ", ".join(f"{value:.1f}" for value in map_values)
        means = f"{fmean(map_values):.1f} | {fmean(coco_ap_values):.1f}"
        print(f"| {name} | {means} | {per_seed} |", flush=True)


if __name__ == "__main__":
    main(tyro.cli(Args))
