"""The tables that compare several models, for the terminal and the report."""

from collections.abc import Mapping

from .metrics import Metrics, format_percent

COMPARED_COCO_METRICS = ("AP", "AP50", "AP75")

type Table = list[list[str]]  # the header, then the rows


def create_summary_table(metrics_by_model: Mapping[str, Metrics]) -> Table:
    """Return one row per model. A last column marks the metrics that are not comparable."""
    coco_headers = [f"COCO {name}" for name in COMPARED_COCO_METRICS]
    rows = [["model", "11-point", "all-point", *coco_headers, "best F1", "at --score", "note"]]
    for number, (weights, metrics) in enumerate(metrics_by_model.items(), start=1):
        assert metrics.best_f1
        coco_values = [metrics.coco[name] for name in COMPARED_COCO_METRICS]
        fractions = [metrics.map_11_point, metrics.map_all_point, *coco_values, metrics.best_f1.f1]
        percentages = map(format_percent, fractions)
        best_score = f"{metrics.best_f1.score:g}"
        rows.append([f"{number} {weights}", *percentages, best_score, _format_note(metrics)])
    has_notes = any(row[-1] for row in rows[1:])
    return rows if has_notes else [row[:-1] for row in rows]


def create_class_table(metrics_by_model: Mapping[str, Metrics]) -> Table:
    """Return the all-point AP of each class, with one column per model."""
    class_metrics_by_model = [metrics.per_class for metrics in metrics_by_model.values()]
    model_headers = [f"model {index + 1}" for index in range(len(metrics_by_model))]
    rows = [["class", "boxes", *model_headers]]
    for class_name, class_metrics in class_metrics_by_model[0].items():
        fractions = [per_class[class_name].ap_all_point for per_class in class_metrics_by_model]
        rows.append([class_name, str(class_metrics.boxes), *map(format_percent, fractions)])
    return rows


def _format_note(metrics: Metrics) -> str:
    notes = []
    if metrics.training_image_count:
        notes.append(f"trained on {metrics.training_image_count} of {metrics.image_count} images")
    if not metrics.is_standard_map:
        notes.append(f"nonstandard: scores from {metrics.score_threshold:g}")
    return ", ".join(notes)
