"""How a run has used each image, so that no later split validates on a training image."""

import json
import os
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ..structures.model_config import ModelConfig
from ..structures.split_record import SplitRecord
from ..utils.errors import YoloError

# An excluded image is in neither split, because it is too similar to images of both.
Role = Literal["trained", "validation", "excluded"]

MAX_CONFIG_BYTES = 2**24


class ImageUse(NamedTuple):
    path: str  # absolute
    digest: str
    role: Role


@dataclass(frozen=True)
class RunSplit:
    """Saved in state.npz. Images that were trained on stay in it after they leave the dataset."""

    val: str = "none"  # the value of --val that selected it
    images: tuple[ImageUse, ...] = ()

    def get_digests(self, role: Role) -> set[str]:
        return {image.digest for image in self.images if image.role == role}

    def extend_record(self, previous_record: SplitRecord | None) -> SplitRecord:
        """Return the split record of a model after a run on this split."""
        record = previous_record or SplitRecord()
        return record.add_run(self.get_digests("trained"), self.get_digests("validation"))


@dataclass(frozen=True)
class PriorUse:
    """The current paths of the images that the initial weights were trained or validated on."""

    trained: set[Path] = field(default_factory=set)
    validation: set[Path] = field(default_factory=set)
    excluded: set[Path] = field(default_factory=set)


def create_run_split(
    val: str,
    paths_by_role: Mapping[Role, Iterable[Path]],
    digests: Mapping[Path, str],
    previous: RunSplit | None,
) -> RunSplit:
    """Record the role of each image, and keep the training images of `previous`."""
    images = {
        ImageUse(os.path.abspath(path), digests[path], role)
        for role, paths in paths_by_role.items()
        for path in paths
    }
    if previous:
        images.update(image for image in previous.images if image.role == "trained")
    return RunSplit(val, tuple(sorted(images)))


def match_prior_use(
    history: RunSplit | SplitRecord | None, digests: Mapping[Path, str]
) -> PriorUse:
    """Find the images of a resumed run, or of a model that is fine-tuned, among `digests`."""
    if history is None:
        return PriorUse()
    if isinstance(history, RunSplit):
        return _match_run_split(history, digests)
    trained_digests = history.find_trained(set(digests.values()))
    held_out_digests = history.held_out_digests
    return PriorUse(
        trained={path for path, digest in digests.items() if digest in trained_digests},
        validation={path for path, digest in digests.items() if digest in held_out_digests},
    )


def read_split_record(model_path: Path) -> SplitRecord | None:
    """Read a .keras file's record without TensorFlow. Return None if it is absent or unreadable.

    A corrupt file is reported later, when the model is loaded.
    """
    try:
        with zipfile.ZipFile(model_path) as archive, archive.open("config.json") as file:
            config = json.loads(file.read(MAX_CONFIG_BYTES))["config"]
        return ModelConfig.from_json(config["description"], model_path).split_record
    except zipfile.BadZipFile, OSError, LookupError, TypeError, ValueError, YoloError:
        return None


def _match_run_split(split: RunSplit, digests: Mapping[Path, str]) -> PriorUse:
    roles_by_key: dict[tuple[str, str], set[Role]] = defaultdict(set)
    for image in split.images:
        for key in _get_match_keys(image.path, image.digest):
            roles_by_key[key].add(image.role)

    prior_use = PriorUse()
    trained_digests = split.get_digests("trained")
    for path, digest in digests.items():
        keys = _get_match_keys(os.path.abspath(path), digest)
        roles = next((roles_by_key[key] for key in keys if key in roles_by_key), set[Role]())
        if "trained" in roles or digest in trained_digests:
            prior_use.trained.add(path)
        if "validation" in roles:
            prior_use.validation.add(path)
        if "excluded" in roles:
            prior_use.excluded.add(path)
    return prior_use


def _get_match_keys(path: str, digest: str) -> list[tuple[str, str]]:
    """Return keys for an image that is unchanged, moved, renamed or edited, in that order."""
    return [(path, digest), (os.path.basename(path), digest), ("", digest), (path, "")]
