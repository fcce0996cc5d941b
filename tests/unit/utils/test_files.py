import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from helpers.fifos import capture_fifo
from tf_yolo.utils.files import atomic_write, write_text


def test_write_text_writes_into_a_fifo():
    with capture_fifo("text", "copy.txt"):
        write_text(Path("text"), "abc")
    assert Path("copy.txt").read_text() == "abc"


def test_write_text_appends_to_a_redirected_descriptor():
    Path("log").write_text("first\n")
    with open("log", "a") as log_file:
        Path("link").symlink_to(f"/dev/fd/{log_file.fileno()}")
        write_text(Path("link"), "second\n")
    assert Path("log").read_text() == "first\nsecond\n"


def test_concurrent_atomic_writes_use_distinct_temporary_files():
    barrier = threading.Barrier(4, timeout=10)

    def write_file(index):
        with atomic_write(Path("model.txt")) as temporary_path:
            temporary_path.write_text(str(index))
            barrier.wait()
            assert temporary_path.match(".model.*.partial.*")  # a resumed run deletes this pattern
            return temporary_path.read_text()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write_file, range(4))) == ["0", "1", "2", "3"]
    assert os.listdir() == ["model.txt"]
