"""The ELM's search, at the size of one of ORIGA's folds."""

import math
from collections.abc import Iterator

import numpy as np
from common import Row, best_of

from retinalab.models.fitted import FeatureSet
from retinalab.models.heads.elm import ElmHead
from retinalab.models.heads.search import ModifiedPelican


def rows() -> Iterator[Row]:
    features = np.random.default_rng(0).standard_normal((520, 28), np.float32)
    examples = FeatureSet(features, (features[:, :3].sum(axis=1) > 1).astype(int), np.arange(520), 2)
    seconds = best_of(lambda: ElmHead(search=ModifiedPelican()).fit(examples, 0), 3)
    yield "MOD-POA ELM, 20 members and 100 iterations, 520 samples", seconds, "", math.nan
