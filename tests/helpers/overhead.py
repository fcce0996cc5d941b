"""A pytest plugin that reduces the costs that all tests share, and balances the two workers."""

import functools
import os
import sys

import pytest

# The tests allocate and free many large arrays, and each new 4 kB page costs a page fault.
MALLOC_TUNABLES = (
    "glibc.malloc.hugetlb=1",  # transparent huge pages
    f"glibc.malloc.mmap_threshold={32 * 2**20}",
    f"glibc.malloc.trim_threshold={512 * 2**20}",
)
# A slow file that starts last would leave the other worker idle, so these start first.
FIRST_FILES = (
    "integration/cli/test_processes.py",
    # While the first file trains `shapes_keras`, the other worker runs files that do not use it.
    "integration/training/test_distributed.py",
    "integration/test_yolov1.py",
    "integration/test_peak_memory.py",
    "integration/test_extensions.py",
    "integration/formats/test_darknet_parity.py",
    "integration/test_keras_api.py",
    "integration/training/test_trainer.py",
)


def pytest_configure(config):
    # glibc reads this when a process starts, so it applies to the workers and their children.
    os.environ.setdefault("GLIBC_TUNABLES", ":".join(MALLOC_TUNABLES))
    config.option.loadscopereorder = False  # or xdist sorts the files by their number of tests


def pytest_collection_modifyitems(items):
    """Run FIRST_FILES, then the other integration tests, and last the short unit tests."""
    ranks = {f"tests/{path}": rank for rank, path in enumerate(FIRST_FILES)}
    items.sort(key=lambda item: ranks.get(item.nodeid.partition("::")[0], len(ranks)))


@pytest.fixture(scope="session", autouse=True)
def cached_operation_stack_traces():
    """Reuse one stack trace for all graph operations. Recording each takes a sixth of tracing."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        if tf_stack := sys.modules.get("tensorflow.python.util.tf_stack"):
            monkeypatch.setattr(tf_stack, "extract_stack", functools.cache(tf_stack.extract_stack))
        yield


@pytest.fixture(autouse=True)
def initial_layer_names():
    """Restart Keras's layer numbering, since TensorFlow compiles a kernel per variable name."""
    if naming := sys.modules.get("keras.src.utils.naming"):
        naming.reset_uids()
