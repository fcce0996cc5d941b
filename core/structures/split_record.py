"""Which images a model was trained on and which were held out, by content digest."""

import base64
import hashlib
import os
from collections.abc import Iterable, Set
from dataclasses import dataclass
from pathlib import Path

DIGEST_LENGTH = 8  # base64 characters, or 48 bits
MAX_SKETCH_SIZE = 4096  # digests
BLOCK_SIZE = 4096  # bytes
# Below this fraction of training images, a dataset is taken to share only a few duplicates.
MIN_OVERLAP_FRACTION = 0.1

_COMPRESSED_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"RIFF")


def compute_image_digest(path: Path) -> str:
    """Return a digest of the file's content, or "" if it cannot be read.

    Saved models hold these digests, so the result must never change. A JPEG, PNG or WebP is
    identified by its size and three blocks. Other formats may be uncompressed, where two frames
    of a fixed camera can share all of those, so they are read in full.
    """
    try:
        with path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            content = file.read(BLOCK_SIZE)
            if size > 3 * BLOCK_SIZE and content.startswith(_COMPRESSED_SIGNATURES):
                for offset in (size // 2, size - BLOCK_SIZE):
                    file.seek(offset)
                    content += file.read(BLOCK_SIZE)
            else:
                content += file.read()
    except OSError:
        return ""
    digest = hashlib.sha256(b"%d " % size + content).digest()
    return base64.urlsafe_b64encode(digest).decode()[:DIGEST_LENGTH]


@dataclass(frozen=True)
class SplitRecord:
    """Sorted, concatenated image digests. It holds no file name or path."""

    held_out: str = ""  # every validation image that was never trained on
    trained: str = ""  # a bottom-k sketch: the MAX_SKETCH_SIZE lowest digests

    @property
    def held_out_digests(self) -> set[str]:
        return _parse_digests(self.held_out)

    @property
    def trained_digests(self) -> set[str]:
        return _parse_digests(self.trained)

    @property
    def is_complete(self) -> bool:
        """Whether the sketch holds every training image."""
        return len(self.trained) < MAX_SKETCH_SIZE * DIGEST_LENGTH

    def estimate_trained_fraction(self, digests: Set[str]) -> float:
        """Return the fraction of `digests` that was trained on. It is exact if `is_complete`."""
        covered = self._select_covered(digests)
        return len(covered & self.trained_digests) / max(len(covered), 1)

    def find_trained(self, digests: Set[str]) -> set[str]:
        """Return those of `digests` that were trained on, or that may have been."""
        trained = self.trained_digests.intersection(digests)
        if self.estimate_trained_fraction(digests) < MIN_OVERLAP_FRACTION:
            return trained
        uncovered = set(digests) - self._select_covered(digests)
        return trained | (uncovered - self.held_out_digests)

    def add_run(self, trained: Set[str], validation: Set[str]) -> SplitRecord:
        """Return the record of this model after it is trained further, on the given split."""
        held_out = validation - trained - self.find_trained(validation)
        sketch = sorted(self.trained_digests.union(trained) - {""})[:MAX_SKETCH_SIZE]
        return SplitRecord("".join(sorted(held_out)), "".join(sketch))

    def _select_covered(self, digests: Iterable[str]) -> set[str]:
        """Return the digests for which the sketch tells whether they were trained on."""
        if self.is_complete:
            return set(digests)
        highest = self.trained[-DIGEST_LENGTH:]
        return {digest for digest in digests if digest <= highest}


def _parse_digests(text: str) -> set[str]:
    return {text[start : start + DIGEST_LENGTH] for start in range(0, len(text), DIGEST_LENGTH)}
