"""The command line of evaluate.py."""

from itertools import batched

from ..api.evaluate import EvaluateConfig, evaluate
from ..evaluation.comparison import create_class_table, create_summary_table
from ..evaluation.metrics import Metrics, format_percent
from .parser import parse_arguments
from .tables import format_table

COCO_METRICS_PER_ROW = 6


def main(arguments: list[str]) -> None:
    example = "--weights model.pb --data VOCdevkit --report report"
    config = parse_arguments(EvaluateConfig, "evaluate", arguments, example)
    result = evaluate(**vars(config))
    all_metrics = list(result.values()) if config.weights else [result]
    if len(all_metrics) > 1:
        _print_comparison(result)
    else:
        _print_metrics(all_metrics[0])
    if config.report and all_metrics[0].best_f1:
        print(f"\nWrote {config.report / 'index.html'}")


def _print_comparison(metrics_by_model: dict[str, Metrics]) -> None:
    protocols = ["\n".join(metrics.protocol) for metrics in metrics_by_model.values()]
    print(*protocols, sep="\n\n")
    if not all(metrics.best_f1 for metrics in metrics_by_model.values()):  # no annotations
        return
    print("\nAll-point AP per class")
    print(format_table(create_class_table(metrics_by_model)))
    print(f"\n{format_table(create_summary_table(metrics_by_model))}")


def _print_metrics(metrics: Metrics) -> None:
    print(*metrics.protocol, sep="\n")
    best_f1 = metrics.best_f1
    if not best_f1:  # the dataset has no annotations
        return
    print(f"\n{_format_class_table(metrics)}\n")
    print(f"Precision and recall are those at --score {metrics.operating_score:g}.")
    print(
        f"Best F1 {format_percent(best_f1.f1)} at --score {best_f1.score:g}: "
        f"precision {format_percent(best_f1.precision)}, recall {format_percent(best_f1.recall)}"
    )
    print("\nCOCO metrics: IoU 0.5 to 0.95, up to 100 detections per image and class")
    print(_format_coco_table(metrics))


def _format_class_table(metrics: Metrics) -> str:
    rows = [["class", "boxes", "11-point", "all-point", "precision", "recall"]]
    for class_name, class_metrics in metrics.per_class.items():
        fractions = (
            class_metrics.ap_11_point,
            class_metrics.ap_all_point,
            class_metrics.precision,
            class_metrics.recall,
        )
        rows.append([class_name, str(class_metrics.boxes), *map(format_percent, fractions)])
    means = (metrics.map_11_point, metrics.map_all_point)
    label = "mAP" if metrics.is_standard_map else f"mAP at --score {metrics.score_threshold:g}"
    rows.append([label, "", *map(format_percent, means), "", ""])
    return format_table(rows)


def _format_coco_table(metrics: Metrics) -> str:
    rows = []
    for names in batched(metrics.coco, COCO_METRICS_PER_ROW, strict=True):
        rows.append(["", *names])
        rows.append(["", *(format_percent(metrics.coco[name]) for name in names)])
    return format_table(rows)
