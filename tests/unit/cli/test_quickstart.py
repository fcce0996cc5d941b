import os
from pathlib import Path


def test_quickstart_rejects_a_directory_with_other_files(run_expecting_error):
    Path("project").mkdir()
    Path("project/train.txt").write_text("user data")
    message = run_expecting_error("quickstart", "--output", "project")
    assert "--output" in message
    assert "project" in message
    assert os.listdir("project") == ["train.txt"]
    assert Path("project/train.txt").read_text() == "user data"
