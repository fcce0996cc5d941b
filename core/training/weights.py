"""The variables of a training run: the model, its moving average and the optimizer."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..dataset import Batch
from ..layers.graph import seed_initializers, use_precision
from ..model import Yolo, get_ordered_weights
from ..structures.model_config import ModelConfig
from ..utils.framework import keras
from .config import Hyperparameters
from .distributed import DistributedContext
from .features.network_split import NetworkSplit, split_network
from .optimizer import ModelEMA
from .parameters import configure_trainable_layers
from .train_step import TrainStep


class TrainingWeights:
    """Holds and updates all variables of a run.

    Attributes:
        model: The model that the optimizer updates.
        ema_model: Its exponential moving average, which is validated, saved and frozen.
        ema_split: The frozen and the trainable part of `ema_model`, if features are cached.
    """

    def __init__(
        self,
        model_config: ModelConfig,
        hyperparameters: Hyperparameters,
        distributed: DistributedContext,
    ) -> None:
        self._hyperparameters = hyperparameters
        self._distributed = distributed
        with (
            distributed.strategy.scope(),
            seed_initializers(hyperparameters.seed),
            use_precision(hyperparameters.precision),
        ):
            self.model = Yolo(model_config)
        self.ema_model = Yolo(model_config)
        self.ema_model.loss_config = hyperparameters
        self._split: NetworkSplit | None = None
        self.ema_split: NetworkSplit | None = None
        if hyperparameters.caches_features:
            self._split = split_network(self.model, hyperparameters.frozen_layers)
            self.ema_split = split_network(self.ema_model, hyperparameters.frozen_layers)
            # A frozen weight always equals its average.
            self._ema = ModelEMA(self._split.trainable, self.ema_split.trainable)
        else:
            self._ema = ModelEMA(self.model, self.ema_model)
        self._initial_weights = []
        if hyperparameters.blend:
            self._initial_weights = get_ordered_weights(Yolo(model_config))

    def begin_stage(self, heads_only: bool, transferred_layer_count: int = 0) -> None:
        """Select the trainable layers (see `configure_trainable_layers`), and reset Adam."""
        trainable_weights = configure_trainable_layers(
            self.model, self._hyperparameters, heads_only, transferred_layer_count
        )
        self._train_step = TrainStep(
            self.model, trainable_weights, self._hyperparameters, self._distributed, self._split
        )

    def compile_step(self, batches: Sequence[Batch]) -> None:
        """Run a step of this shape with a NaN loss scale, so that it is traced but skipped."""
        random_states = self._list_random_states()
        saved_values = [variable.numpy() for variable in random_states]
        self._train_step(batches, learning_rate=0.0, loss_scale=math.nan)
        _assign_values(random_states, saved_values)

    def train_step(
        self, batches: Sequence[Batch], learning_rate: float, ema_decay: float, loss_scale: float
    ) -> dict[str, float] | None:
        """Update the model and its moving average.

        Returns:
            The loss terms by name; or None if a value was not finite, and no weight has changed.
        """
        losses = self._train_step(batches, learning_rate, loss_scale)
        if losses is not None and ema_decay < 1:
            self._ema.update(ema_decay)
        return losses

    def interpolate_weights(self) -> Yolo:
        """Return the moving average, moved toward the initial weights by the fraction `blend`.

        This is WiSE-FT (Wortsman et al., 2022). It preserves the pretrained model's accuracy on
        images that differ from a small training set.
        """
        if not self._initial_weights:
            return self.ema_model
        model = Yolo(self.ema_model.model_config)
        ema_weights = get_ordered_weights(self.ema_model)
        weights = zip(get_ordered_weights(model), ema_weights, self._initial_weights, strict=True)
        for weight, ema_weight, initial_weight in weights:
            weight.assign(ema_weight + self._hyperparameters.blend * (initial_weight - ema_weight))
        return model

    def state_dict(self) -> dict[str, list[np.ndarray]]:
        """Return the values of all variables, by the group names that checkpoints store."""
        return {
            name: [variable.numpy() for variable in variables]
            for name, variables in self._get_variable_groups().items()
            if variables
        }

    def load_state_dict(self, arrays: Mapping[str, list[np.ndarray]]) -> None:
        """Assign the groups of `state_dict` that are in `arrays`."""
        variable_groups = self._get_variable_groups()
        for name, values in arrays.items():
            _assign_values(variable_groups[name], values)

    def _get_variable_groups(self) -> dict[str, list[keras.Variable]]:
        return {
            "weights": get_ordered_weights(self.model),
            "average": get_ordered_weights(self.ema_model),
            "optimizer": self._train_step.optimizer.variables,
            "start": self._initial_weights,
            "random": self._list_random_states(),
        }

    def _list_random_states(self) -> list[keras.Variable]:
        """Return the seeds of layers such as Keras's Dropout: variables that are not weights."""
        weight_ids = {id(weight) for weight in self.model.weights}
        return [variable for variable in self.model.variables if id(variable) not in weight_ids]


def _assign_values(variables: Sequence[keras.Variable], values: Sequence[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
