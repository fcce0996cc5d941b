"""Detecting use after a fork. Native thread pools do not survive one, so a call would deadlock."""

import os
from dataclasses import dataclass

from .errors import YoloError


@dataclass
class ForkGuard:
    """Binds one native thread pool to the first process that uses it.

    Attributes:
        library: Its name in the error message.
        owner_pid: The id of that process, or 0 before the first use.
    """

    library: str
    owner_pid: int = 0

    def check_process(self) -> None:
        """Bind the pool to this process, or raise `YoloError` if it belongs to another."""
        self.owner_pid = self.owner_pid or os.getpid()
        self.check_not_forked()

    def check_not_forked(self) -> None:
        """Raise `YoloError` if the pool belongs to another process. An unused one stays unbound."""
        if self.owner_pid not in (0, os.getpid()):
            raise YoloError(
                f"{self.library} was initialized before this process was forked, and would "
                "deadlock. Start the workers with multiprocessing's 'spawn' or 'forkserver' "
                "method, or create the first Detector after the fork."
            )


OPENVINO_FORK_GUARD = ForkGuard("OpenVINO")
TENSORFLOW_FORK_GUARD = ForkGuard("TensorFlow")
