"""The package's metadata."""

import re
import tomllib
from pathlib import Path

from helpers.environment import PROJECT_DIRECTORY

import tf_yolo


def test_python_version_is_the_same_in_all_files():
    expected_version = (PROJECT_DIRECTORY / ".python-version").read_text().strip()
    project = tomllib.loads((PROJECT_DIRECTORY / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f"=={expected_version}.*"
    readme = (PROJECT_DIRECTORY / "README.md").read_text()
    assert set(re.findall(r"(python\S*) -m venv", readme)) == {f"python{expected_version}"}


def test_package_has_the_py_typed_marker():
    assert Path(tf_yolo.__file__).with_name("py.typed").exists()
