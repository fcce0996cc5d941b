LAZY_IMPORT_SCRIPT = """
import sys, tf_yolo
assert not hasattr(tf_yolo, "absent")
assert not hasattr(tf_yolo.formats, "absent")
assert not hasattr(tf_yolo, "__main__")
assert not {"numpy", "tensorflow"} & sys.modules.keys()
print(tf_yolo.formats.resolve.resolve_model_path.__name__)
"""


def test_submodules_are_imported_on_first_access(spawn_python):
    stdout, stderr = spawn_python("-c", LAZY_IMPORT_SCRIPT).communicate()
    assert stdout == "resolve_model_path\n", stderr
