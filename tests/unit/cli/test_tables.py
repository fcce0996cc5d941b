from tf_yolo.cli.tables import format_table


def test_first_column_is_left_aligned_and_the_others_right_aligned():
    table = format_table([["class", "score", "x1"], ["cat", "0.9", "120"], ["mAP", "1", ""]])
    assert table.splitlines() == ["class  score   x1", "cat      0.9  120", "mAP        1"]


def test_wide_and_combining_characters_are_measured_in_terminal_cells():
    table = format_table([["血小板", "訓練"], ["cafe\u0301", "1"]])
    assert table.splitlines() == ["血小板  訓練", "cafe\u0301       1"]


def test_cells_are_not_wrapped_truncated_or_parsed_as_markup():
    name = "[bold]cat[/bold] :dog: [/x] " * 20
    assert format_table([[name, "1"]]) == f"{name}  1"
