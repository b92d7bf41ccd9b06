"""Near-duplicate search, in time and memory linear in the number of images.

Each descriptor votes for the image that holds its approximate nearest neighbour, and each image's leading
candidates are verified. Neighbours are found by sorting on random subsets of the bits (Charikar 2002), so the work
for a descriptor is fixed, however many others resemble it.
"""

import hashlib
from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from retinalab.imaging.keypoints import WORDS, hamming
from retinalab.imaging.signature import KEYPOINTS
from retinalab.imaging.verification import same_image

# Close copies take all of each other's votes. So the search is repeated, between the groups found so far.
_ROUNDS = 3
_SORTS = 20  # in each round
_WINDOW = 3  # neighbours compared on each side, in each sorted order
_VOTE_DISTANCE = 32  # bits
_CANDIDATES = 2  # verified for each image in each round
_BLOCK = 1 << 15  # descriptors handled at once, which keeps temporary arrays in the processor's cache
_IMAGE_BITS = 24  # a vote is one number: the distance, and then so many bits for the image
_IMAGE_MASK = (1 << _IMAGE_BITS) - 1
_NO_VOTE = np.iinfo(np.uint32).max


def near_duplicates(signatures: np.ndarray) -> np.ndarray:
    """Find the images that are copies of one another, or show the same eye in nearly the same way.

    Args:
        signatures: (images,) `SIGNATURE` records. The groups found do not depend on their order.

    Returns:
        (pairs, 2) rows: the first image of a group, and each later one.
    """
    groups = _find_groups(signatures, known=0)
    _, starts, inverse = np.unique(groups, return_index=True, return_inverse=True)
    later = np.flatnonzero(starts[inverse] != np.arange(len(groups)))
    return np.column_stack([starts[inverse[later]], later])


def copies_among(signatures: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return, for each of the `SIGNATURE` records `signatures`, whether it is a near duplicate of one in `known`."""
    if not known["count"].any():
        return np.zeros(len(signatures), bool)
    groups = _find_groups(np.concatenate([known, signatures]), known=len(known))
    return groups[len(known) :] == groups[0]


def _find_groups(signatures: np.ndarray, known: int) -> np.ndarray:
    """Return a group number for each image. The first `known` start as one group, and are not compared."""
    # Images are numbered by their content, so that no tie is broken by the order of the files.
    rows = np.argsort([hashlib.sha256(record.tobytes()).digest() for record in signatures], kind="stable")
    index, groups = _Index(signatures, rows), DisjointSet(range(len(rows)))
    for image in (together := np.flatnonzero(rows < known).tolist()):
        groups.merge(together[0], image)
    tried: set[tuple[int, int]] = set()
    for _ in range(_ROUNDS):
        index.search(_labels(groups))
        for ranked in index.candidates():
            for first, second in [pair for pair in ranked if pair not in tried][:_CANDIDATES]:
                if not groups.connected(first, second):
                    tried.add((first, second))
                    if same_image(signatures[rows[first]], signatures[rows[second]]):
                        groups.merge(first, second)
    return _labels(groups)[np.argsort(rows)]


def _labels(groups: DisjointSet) -> np.ndarray:
    return np.array([groups[image] for image in range(len(groups))], np.int32)


class _Index:
    """Holds all descriptors and their votes. A vote is the nearest descriptor found so far in another group."""

    def __init__(self, signatures: np.ndarray, rows: np.ndarray) -> None:
        self._descriptors = signatures["descriptors"][rows].reshape(-1, WORDS)
        self._used = np.flatnonzero(np.arange(KEYPOINTS) < signatures["count"][rows, None]).astype(np.uint32)
        self._votes = np.full((len(rows), KEYPOINTS), _NO_VOTE, np.uint32)
        # The legacy generator's stream is frozen, so the folds cannot change with NumPy's version.
        self._random = np.random.RandomState(0)

    def search(self, groups: np.ndarray) -> None:
        """Drop the votes that now lie within a group, and look for nearer neighbours in new sorted orders."""
        self._votes[groups.take(self._votes & _IMAGE_MASK, mode="clip") == groups[:, None]] = _NO_VOTE
        for _ in range(_SORTS):
            keys = self._sorted_keys()
            for start in range(0, len(keys), _BLOCK):
                self._compare(keys[start : start + _BLOCK + _WINDOW].astype(np.uint32).astype(np.intp), groups)

    def candidates(self) -> Iterator[list[tuple[int, int]]]:
        """Yield, for each image, its pairs with the images that got two or more of its votes, likeliest first."""
        for image, votes in enumerate(self._votes):
            cast = votes[votes != _NO_VOTE]
            others, inverse, counts = np.unique(cast & _IMAGE_MASK, return_inverse=True, return_counts=True)
            scores = np.bincount(inverse, _VOTE_DISTANCE + 4 - (cast >> _IMAGE_BITS))
            ranked = others[counts > 1][np.argsort(-scores[counts > 1], kind="stable")]
            yield [(min(image, other), max(image, other)) for other in ranked.tolist()]

    def _sorted_keys(self) -> np.ndarray:
        """Return sorted keys: 32 random bits of each descriptor's first word, then 32 bits for its position."""
        weights = np.zeros(64, np.uint64)
        weights[self._random.permutation(64)[:32]] = 1 << np.arange(32, 64, dtype=np.uint64)
        bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
        tables = weights.reshape(8, 8) @ bits.T  # what each value of each byte adds to the key
        keys = self._used.astype(np.uint64)
        for start in range(0, len(keys), _BLOCK):
            block = self._descriptors.take(self._used[start : start + _BLOCK], axis=0).view(np.uint8)
            for byte, table in enumerate(tables):
                keys[start : start + _BLOCK] |= table.take(block[:, byte])
        keys.sort()
        return keys

    def _compare(self, positions: np.ndarray, groups: np.ndarray) -> None:
        """Let the descriptors at `positions` vote for their neighbours in that order, where those are nearer."""
        descriptors, images = self._descriptors.take(positions, axis=0), positions // KEYPOINTS
        for step in range(1, _WINDOW + 1):
            distances = hamming(descriptors[step:], descriptors[:-step])
            near = np.flatnonzero(distances <= _VOTE_DISTANCE)
            near = near[groups[images[near]] != groups[images[near + step]]]
            distance = distances[near].astype(np.uint32) << _IMAGE_BITS
            for voter, other in ((near, near + step), (near + step, near)):
                np.minimum.at(self._votes.ravel(), positions[voter], distance | images[other].astype(np.uint32))
