"""Kernel ridge regression on unit vectors, with each row's leave-one-out prediction in closed form."""

import numpy as np
from numpy.typing import NDArray

from curatedecide.stats.arrays import Flags, Floats, Integers, chunks, row_products

RIDGE = 0.06
# Up to this many rows the regression is exact. Past it the time is linear in the rows, as only these are centres.
MOST_CENTRES = 2_500
_JITTER = 1e-6


class KernelRidge:
    """The kernel is exp(-(1 - cosine) / its mean). `targets` is (rows, classes). The first `kept` rows are centres."""

    def __init__(self, vectors: NDArray[np.float32], targets: Flags, kept: int = 0) -> None:
        self._vectors, self._targets = vectors, targets
        others = kept + np.random.default_rng(0).permutation(len(vectors) - kept)[: max(MOST_CENTRES - kept, 0)]
        self._are_centres = slice(None) if len(vectors) <= MOST_CENTRES else np.append(np.arange(kept), others)
        centres = vectors[self._are_centres].astype(np.float64)
        self._width = max(1 - float(np.square(centres.mean(0)).sum()), 1e-6)
        curvature = RIDGE * self._kernel(centres @ centres.T) + _JITTER * np.eye(len(centres))
        slope, parts = np.zeros((len(centres), targets.shape[1])), list(chunks(len(vectors), len(centres)))
        for part in parts:
            features = self._kernel(vectors[part] @ centres.T)
            curvature += features.T @ features
            slope += features.T @ targets[part]
        root = np.linalg.inv(np.linalg.cholesky(curvature))
        self._weights = (root @ slope).T @ root
        self._leverage = np.concatenate(
            [np.square(self._kernel(vectors[part] @ centres.T) @ root.T).sum(1) for part in parts]
        )

    def _kernel(self, cosines: NDArray[np.floating]) -> Floats:
        kernel: Floats = np.exp((cosines - 1) / self._width, dtype=np.float64)
        return kernel

    def predict(self, cosines: NDArray[np.float32]) -> Floats:
        """From each question's cosines to all the rows."""
        return row_products(self._kernel(cosines[:, self._are_centres]), self._weights)

    def left_out(self, rows: Integers) -> Floats:
        """What each of these rows would have been given, had it not been learnt from."""
        leverage, seen = self._leverage[rows, None], self.predict(self._vectors[rows] @ self._vectors.T)
        predicted: Floats = (seen - leverage * self._targets[rows]) / (1 - leverage)
        return predicted
