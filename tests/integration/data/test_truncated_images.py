import re

from helpers.annotations import write_files


def test_truncated_image_is_skipped_with_a_warning(run_command, synthetic_dataset):
    jpeg_bytes = (synthetic_dataset / "JPEGImages/test_000.jpg").read_bytes()
    files = {
        "valid.jpg": jpeg_bytes,
        "truncated.jpg": jpeg_bytes[: len(jpeg_bytes) // 2],
        "list.txt": "valid.jpg 1,1,9,9,0\ntruncated.jpg 1,1,9,9,0",
    }
    write_files(files)
    output = run_command("anchors", "list.txt", "--classes", "voc")
    assert re.search(r"\(1\):\n +list\.txt:2: truncated\.jpg", output.err)
    assert output.out.startswith("1 ")  # the box count
