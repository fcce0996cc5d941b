"""The devices and workers of a training run."""

from typing import Literal

import numpy as np

from ..utils.framework import tf
from ..utils.hardware import has_cpu_bfloat16
from .tf_config import is_multi_worker

# NVIDIA compute capabilities.
_VOLTA = 7
_AMPERE = 8


class DistributedContext:
    """All local devices, on all workers of TF_CONFIG. It must be created before any tensor.

    Attributes:
        replica_count: The number of devices on all workers.
        local_replica_ids: The indices of this worker's devices among them.
    """

    def __init__(self) -> None:
        self._is_multi_worker = is_multi_worker()
        self.has_gpu = bool(tf.config.list_physical_devices("GPU"))
        self.strategy = self._create_strategy()
        self.replica_count: int = self.strategy.num_replicas_in_sync
        replica_ids = self.strategy.experimental_distribute_values_from_function(
            lambda context: context.replica_id_in_sync_group
        )
        self.local_replica_ids = list(self.strategy.experimental_local_results(replica_ids))
        self._traced_reduce_max = tf.function(self._reduce_max, autograph=False)

    def _create_strategy(self) -> tf.distribute.Strategy:
        if self._is_multi_worker:
            return tf.distribute.MultiWorkerMirroredStrategy()
        devices = tf.config.list_logical_devices("GPU" if self.has_gpu else "CPU")
        if len(devices) > 1:
            return tf.distribute.MirroredStrategy(devices)
        return tf.distribute.get_strategy()

    def all_reduce_max(self, *values: float) -> list[float]:
        """Return the maximum of each value over all workers. It blocks until all have called it."""
        if not self._is_multi_worker:
            return list(values)
        return self._traced_reduce_max(np.array(values, np.float64)).numpy().tolist()

    def wait_for_workers(self) -> None:
        self.all_reduce_max(0)

    def _reduce_max(self, values: tf.Tensor) -> tf.Tensor:
        per_replica_values = self.strategy.run(lambda: tf.identity(values[tf.newaxis]))
        return tf.reduce_max(self.strategy.gather(per_replica_values, axis=0), axis=0)


def select_precision() -> Literal["float32", "bfloat16", "float16"]:
    """Return the fastest precision that every local device supports natively."""
    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        return "bfloat16" if has_cpu_bfloat16() else "float32"
    device_details = map(tf.config.experimental.get_device_details, gpus)
    capability = min(details.get("compute_capability", (0,))[0] for details in device_details)
    if capability >= _AMPERE:
        return "bfloat16"
    return "float16" if capability == _VOLTA else "float32"
