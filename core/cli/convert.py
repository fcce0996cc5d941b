"""`tf-yolo convert` and convert_weight.py."""

from ..api.convert import ConvertConfig, convert
from .parser import format_command, parse_arguments

EXAMPLE = "yolov3.weights --train_from_coco --classes voc"


def main(arguments: list[str]) -> None:
    config = parse_arguments(
        ConvertConfig, "convert", arguments, EXAMPLE, positional_field="source"
    )
    result = convert(**vars(config))
    if len(result.files) > 1:
        print("Wrote", *result.files)
        return
    model_config = result.description
    if result.backbone_only:
        contents = "backbone only"
        next_command = format_command("train", "--weights", result.path)
    else:
        contents = f"{len(model_config.class_names)} classes"
        next_command = format_command("freeze", result.path)
    print(f"Wrote {result.path}: {model_config.architecture}, {contents}, {model_config.resize}")
    print("Next:", next_command)
