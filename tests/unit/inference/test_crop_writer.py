from tf_yolo.inference.crop_writer import create_directory_names


def test_directory_names_are_single_valid_and_unique_path_components():
    expected_names = {
        "traffic light": "traffic light",
        "a/b": "a_b",
        "a_b_3": "a_b_3",
        "A:B": "A_B_3_3",
        "..": "_",
        "/etc": "_etc",
        "NUL": "_NUL",
        "猫": "猫",
        "x" * 300: "x" * 48,
        "x" * 301: "x" * 48 + "_9",
    }
    assert create_directory_names(list(expected_names)) == list(expected_names.values())
