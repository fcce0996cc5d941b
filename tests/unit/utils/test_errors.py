import pytest
from tf_yolo.utils.errors import YoloError, check_unique, format_value


def test_short_value_is_formatted_as_its_repr():
    assert format_value(("cat", 0.5)) == "('cat', 0.5)"


@pytest.mark.parametrize("value", ["x" * 10_000, list(range(10_000))], ids=["string", "list"])
def test_long_value_is_truncated(value):
    assert len(format_value(value)) <= 200


def test_url_credentials_are_removed():
    assert format_value(["https://user:p@ss@host/a.jpg"]) == "['https://host/...']"


def test_duplicate_value_is_named():
    check_unique(["cat", "dog"], "names")
    with pytest.raises(YoloError, match=r"names.*'dog'.*2"):
        check_unique(["cat", "dog", "dog"], "names")
