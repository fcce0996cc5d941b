import re

import pytest
from tf_yolo.data.formats.registry import get_writable_formats
from tf_yolo.structures.architectures import ARCHITECTURES


@pytest.fixture
def get_help_words(run_command, capsys):
    def get_help_words(command):
        with pytest.raises(SystemExit):
            run_command(command, "--help")
        return set(re.findall(r"[\w-]+", capsys.readouterr().out))

    return get_help_words


@pytest.mark.parametrize("command", ["train", "anchors", "assignment"])
def test_help_lists_the_architectures(get_help_words, command):
    assert set(ARCHITECTURES) <= get_help_words(command)


def test_labels_help_lists_the_writable_formats(get_help_words):
    assert set(get_writable_formats()) <= get_help_words("labels")


@pytest.mark.parametrize("command", ["anchors", "assignment"])
def test_unknown_architecture_is_rejected_before_reading_data(run_expecting_error, command):
    message = run_expecting_error(command, "absent", "--model", "yolov9")
    assert "'yolov9'" in message
    assert "yolov3-tiny" in message
