"""One training step: the loss, its gradients, and an update unless a value is not finite."""

from collections.abc import Sequence
from typing import NamedTuple

from ..data.report import MAX_BOXES_PER_IMAGE
from ..dataset import IOU_CHUNK_SIZE, Batch, Targets
from ..ground_truth import get_targets_spec
from ..loss import Losses
from ..model import Yolo
from ..utils.errors import YoloError
from ..utils.framework import keras, tf
from ..utils.tensors import convert_images_to_float
from .config import Hyperparameters
from .distributed import DistributedContext
from .features.network_split import NetworkSplit
from .optimizer import Optimizer
from .parameters import TrainableWeights

MAX_PADDED_BOX_COUNT = 8 * MAX_BOXES_PER_IMAGE + IOU_CHUNK_SIZE  # the mixup of two mosaics


class _LossAndGradients(NamedTuple):
    losses: Losses
    gradients: list[tf.Tensor]


class TrainStep:
    """Updates `trainable_weights` on all replicas. One trace serves every image size.

    With a `split`, only its trainable network runs, and `Batch.images` is a tuple of its inputs.
    """

    def __init__(
        self,
        model: Yolo,
        trainable_weights: TrainableWeights,
        hyperparameters: Hyperparameters,
        distributed: DistributedContext,
        split: NetworkSplit | None = None,
    ) -> None:
        self._model = model
        self._network = split.trainable if split else model.network
        self._weights = [parameter.weight for parameter in trainable_weights.parameters]
        self._statistics = trainable_weights.statistics
        self._hyperparameters = hyperparameters
        self._distributed = distributed
        with distributed.strategy.scope():
            self.optimizer = Optimizer(trainable_weights.parameters, hyperparameters.weight_decay)

        batch_specs = [_create_batch_spec(model, split)] * len(distributed.local_replica_ids)
        scalar_spec = tf.TensorSpec([], tf.float32)
        signature = [batch_specs, scalar_spec, scalar_spec]
        self._traced_step = tf.function(self._run_on_all_replicas, signature, autograph=False)
        self._compute_gradients_with_xla = tf.function(
            self._compute_gradients, jit_compile=True, autograph=False
        )

    def __call__(
        self, batches: Sequence[Batch], learning_rate: float, loss_scale: float = 1.0
    ) -> dict[str, float] | None:
        """Train on one batch per local replica.

        Returns:
            The loss terms by name; or None if a value was not finite, and no weight has changed.
        """
        losses, is_finite = self._traced_step(list(batches), learning_rate, loss_scale)
        if not is_finite:
            return None
        return dict(zip(self._model.head.loss_names, losses.numpy().tolist(), strict=True))

    def _run_on_all_replicas(
        self, batches: list[Batch], learning_rate: tf.Tensor, loss_scale: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        strategy = self._distributed.strategy
        first_replica_id = self._distributed.local_replica_ids[0]
        per_replica_batch = strategy.experimental_distribute_values_from_function(
            lambda context: batches[context.replica_id_in_sync_group - first_replica_id]
        )
        results = strategy.run(self._run_on_replica, (per_replica_batch, learning_rate, loss_scale))
        return strategy.experimental_local_results(results)[0]

    def _run_on_replica(
        self, batch: Batch, learning_rate: tf.Tensor, loss_scale: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        old_statistics = [tf.identity(variable.value) for variable in self._statistics]
        named_losses, gradients = self._accumulate_gradients(batch, loss_scale)
        losses = tf.stack([named_losses[name] for name in self._model.head.loss_names])
        new_statistics = [tf.identity(variable.value) for variable in self._statistics]

        replica_count = self._distributed.replica_count
        if replica_count > 1:
            weighted_statistics = [value / replica_count for value in new_statistics]
            losses, gradients, new_statistics = tf.distribute.get_replica_context().all_reduce(
                "SUM", [losses, gradients, weighted_statistics]
            )

        sums = [tf.reduce_sum(value) for value in (losses, *gradients, *new_statistics)]
        is_finite = tf.math.is_finite(tf.add_n(sums))
        # The forward pass has already updated the statistics, so a skipped step restores them.
        for index, variable in enumerate(self._statistics):
            variable.assign(tf.where(is_finite, new_statistics[index], old_statistics[index]))
        tf.cond(
            is_finite,
            true_fn=lambda: self.optimizer.apply_gradients(gradients, learning_rate),
            false_fn=lambda: None,
        )
        return losses, is_finite

    def _accumulate_gradients(self, batch: Batch, loss_scale: tf.Tensor) -> _LossAndGradients:
        """Sum over `accumulate` micro-batches, one at a time to bound memory."""
        micro_batch_count = self._hyperparameters.accumulate
        if micro_batch_count == 1:
            return self._compute_batch_gradients(batch, loss_scale)

        def add_micro_batch(
            index: tf.Tensor, totals: _LossAndGradients
        ) -> tuple[tf.Tensor, _LossAndGradients]:
            micro_batch = tf.nest.map_structure(lambda x: x[index::micro_batch_count], batch)
            result = self._compute_batch_gradients(micro_batch, loss_scale)
            return index + 1, tf.nest.map_structure(tf.add, totals, result)

        zeros = _LossAndGradients(
            losses={name: tf.zeros([]) for name in self._model.head.loss_names},
            gradients=[tf.zeros(weight.shape) for weight in self._weights],
        )
        _, totals = tf.while_loop(
            cond=lambda index, _: index < micro_batch_count,
            body=add_micro_batch,
            loop_vars=(tf.constant(0), zeros),
            parallel_iterations=1,
        )
        return totals

    def _compute_batch_gradients(self, batch: Batch, loss_scale: tf.Tensor) -> _LossAndGradients:
        if self._hyperparameters.xla:
            return self._compute_gradients_with_xla(_pad_to_fixed_box_count(batch), loss_scale)
        return self._compute_gradients(batch, loss_scale)

    def _compute_gradients(self, batch: Batch, loss_scale: tf.Tensor) -> _LossAndGradients:
        """Return this micro-batch's contribution to the losses and gradients of the whole batch."""
        shard_count = self._distributed.replica_count * self._hyperparameters.accumulate
        if self._hyperparameters.batch_size == shard_count and not self._distributed.has_gpu:
            # See `needs_onednn_batch_workaround`. A duplicated image gives the same gradients.
            batch = tf.nest.map_structure(lambda x: tf.concat([x, x], 0), batch)

        network = self._network
        variables = [weight.value for weight in self._weights]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(variables)
            inputs = list(map(convert_images_to_float, tf.nest.flatten(batch.images)))
            inputs = keras.tree.pack_sequence_as(network.input, inputs)
            raw_outputs = keras.tree.flatten(network(inputs, training=True))
            losses = self._compute_losses(raw_outputs, batch.targets)
            losses = {name: loss / shard_count for name, loss in losses.items()}
            regularization_losses = [loss / shard_count for loss in network.losses]
            scaled_loss = tf.add_n([*losses.values(), *regularization_losses]) * loss_scale

        gradients = tape.gradient(scaled_loss, variables, unconnected_gradients="zero")
        gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]  # may be sparse
        if self._model.network.compute_dtype == "float16":
            gradients = [gradient / loss_scale for gradient in gradients]
        return _LossAndGradients(losses, gradients)

    def _compute_losses(self, raw_outputs: list[tf.Tensor], targets: Targets) -> Losses:
        head = self._model.head
        losses = head.compute_loss(raw_outputs, targets, self._hyperparameters)
        if losses.keys() != set(head.loss_names):
            raise YoloError(
                f"{type(head).__name__}.compute_loss returned the terms {list(losses)}, but its "
                f"loss_names are {list(head.loss_names)}."
            )
        return losses


def _create_batch_spec(model: Yolo, split: NetworkSplit | None) -> Batch:
    targets_spec = get_targets_spec(model.head)
    if split is None:
        return Batch(tf.TensorSpec(model.network.input_shape, tf.uint8), targets_spec)
    inputs = zip(split.trainable.inputs, split.input_dtypes, strict=True)
    return Batch(
        tuple(tf.TensorSpec(tensor.shape, dtype) for tensor, dtype in inputs), targets_spec
    )


def _pad_to_fixed_box_count(batch: Batch) -> Batch:
    """Pad the ground truth to MAX_PADDED_BOX_COUNT, because XLA compiles every shape separately."""
    targets = batch.targets
    paddings = [[0, 0], [0, MAX_PADDED_BOX_COUNT - tf.shape(targets.boxes)[1]]]
    padded_targets = targets._replace(
        boxes=tf.pad(targets.boxes, [*paddings, [0, 0]]),
        class_ids=tf.pad(targets.class_ids, paddings),
        difficult=tf.pad(targets.difficult, paddings),
    )
    return batch._replace(targets=padded_targets)
