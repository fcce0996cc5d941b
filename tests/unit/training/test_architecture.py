import pytest
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.training.architecture import build_model_config, matches_architecture
from tf_yolo.training.config import TrainConfig

CLASS_NAMES = ("cat", "dog")


@pytest.mark.parametrize(
    ("pretrained_architecture", "model", "expected_architecture", "expected_size"),
    [
        ("yolov1-resnet18", None, "yolov1-resnet18", 448),
        ("yolov1-resnet18", "yolov1", "yolov1-resnet18", 448),
        ("yolov1-resnet18", "yolov3", "yolov3-resnet18", 416),
        ("yolov3-resnet50", "yolov1", "yolov1-resnet50", 448),
        ("yolov3-mobilenetv4-small", "yolov1", "yolov1-mobilenetv4-small", 448),
        ("yolov3-dinov2-small", "yolov1", "yolov1-dinov2-small", 224),
        ("yolov1-dinov2-small", "yolov3", "yolov3-dinov2-small", 416),
        ("yolov3-resnet50", "yolov3-tiny", "yolov3-tiny", 416),
        ("yolov3-spp", "yolov3", "yolov3", 416),
    ],
)
def test_model_selects_the_head_on_the_pretrained_backbone(
    pretrained_architecture, model, expected_architecture, expected_size
):
    pretrained_config = ModelConfig.from_architecture(pretrained_architecture, CLASS_NAMES)
    model_config = build_model_config(TrainConfig(model=model), CLASS_NAMES, pretrained_config)
    assert model_config.architecture == expected_architecture
    assert model_config.input_size == expected_size


def test_classifier_keeps_its_backbone_under_either_head():
    classifier_config = ModelConfig.from_architecture("yolov3-resnet50", CLASS_NAMES, True)
    for model in ("yolov3", "yolov1"):
        model_config = build_model_config(TrainConfig(model=model), CLASS_NAMES, classifier_config)
        assert (model_config.architecture, model_config.classifier) == (f"{model}-resnet50", False)


def test_only_the_saved_head_matches_on_resume():
    saved_config = ModelConfig.from_architecture("yolov3-resnet18", CLASS_NAMES)
    assert matches_architecture("yolov3", saved_config)
    assert matches_architecture("yolov3-resnet18", saved_config)
    assert not matches_architecture("yolov1", saved_config)
