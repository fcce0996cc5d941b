"""Plots of a training run's losses and validation scores."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..utils.files import atomic_write

type History = Sequence[Mapping[str, float]]


def save_training_curves(
    history: History, path: Path, loss_names: Sequence[str], metric_name: str, image_count_key: str
) -> None:
    """Plot the loss terms and the validation score against the epoch.

    Args:
        history: Rows with `epoch`, and optionally the loss terms, `val_loss` and the lowercase
            `metric_name`.
        path: The image to write.
        loss_names: The columns of the loss terms.
        metric_name: The title of the score plot.
        image_count_key: The column with the number of images that a score was computed on.
    """
    figure = Figure((10, 4.5), layout="constrained")
    loss_axes, score_axes = figure.subplots(1, 2)
    _plot_losses(loss_axes, history, loss_names)
    _plot_scores(score_axes, history, metric_name, image_count_key)
    with atomic_write(path) as temporary_path:
        figure.savefig(temporary_path)


def _plot_losses(axes: Axes, history: History, loss_names: Sequence[str]) -> None:
    epochs = [row["epoch"] for row in history]
    for name in loss_names:
        axes.plot(epochs, [row.get(name, math.nan) for row in history], ".-", label=name)
    total_losses = [sum(row.get(name, math.nan) for name in loss_names) for row in history]
    axes.plot(epochs, total_losses, "k.-", label="training total")
    validated_rows = [row for row in history if "val_loss" in row]
    if validated_rows:
        validation_epochs = [row["epoch"] for row in validated_rows]
        validation_losses = [row["val_loss"] for row in validated_rows]
        axes.plot(validation_epochs, validation_losses, "ro--", label="validation total")
    axes.set(xlabel="epoch", title="Loss", yscale="log")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3)  # the lines fill the axes


def _plot_scores(axes: Axes, history: History, metric_name: str, image_count_key: str) -> None:
    column = metric_name.lower()
    validated_rows = [row for row in history if column in row]
    # Scores on different subsets are not comparable, so each subset has its own line.
    for image_count in dict.fromkeys(row.get(image_count_key) for row in validated_rows):
        rows = [row for row in validated_rows if row.get(image_count_key) == image_count]
        epochs = [row["epoch"] for row in rows]
        percentages = [100 * row[column] for row in rows]
        label = f"{image_count:.0f} images" if image_count else "all images"
        axes.plot(epochs, percentages, ".-", label=label)
    if validated_rows:
        axes.legend()
    title = metric_name if validated_rows else f"{metric_name} (not validated)"
    axes.set(xlabel="epoch", title=title, ylim=(0, 100))
