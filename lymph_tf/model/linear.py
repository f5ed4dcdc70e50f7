"""Linear discriminants that learn what differs between classes, and not between sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lymph_tf.arrays import Array

# Within a class, no site weighs more than this many cases, or one large site would be the class.
_SITE_CAP = 5
_WILD = 5  # a tile's features are never this many times larger or smaller than usual by nature


def standardiser(features: Array) -> tuple[Array, Array]:
    """Return each feature's mean and spread. One that barely varies is not magnified."""
    spread = features.std(axis=0)
    return features.mean(axis=0), np.maximum(spread, max(0.01 * np.median(spread), 1e-6))


def magnitudes(features: Array) -> Array:
    """Return each tile's mean absolute feature."""
    return np.asarray(np.abs(features).mean(axis=1, dtype=np.float64))


def usual_magnitude(cases: Sequence[Array]) -> float:
    """Return the magnitude of a typical case's typical tile, from each case's `magnitudes`."""
    return float(np.median([np.median(sizes) for sizes in cases]))


def is_tame(sizes: Array, usual: float) -> Array:
    """Return, from tiles' `magnitudes`, whether each is neither all zero nor wildly scaled."""
    return np.asarray((usual / _WILD < sizes) & (sizes < usual * _WILD))


def main_directions(rows: Array, count: int) -> Array:
    """Return up to `count` orthonormal columns along which the rows are longest."""
    from scipy.linalg import qr

    width = rows.shape[1]
    if count >= width:
        return np.eye(width, dtype=np.float32)
    # Two steps of subspace iteration. scikit-learn's randomized SVD finds the same subspace, but
    # spends most of its time on making a matrix as tall as the rows orthonormal.
    start = np.random.RandomState(0).normal(size=(width, count))
    directions = start[:, : len(rows)].astype(np.float32)
    for _ in range(2):
        directions = qr(rows.T @ (rows @ directions), mode="economic", check_finite=False)[0]
    return np.asarray(directions, np.float32)


def group_means(rows: Array, groups: Array, weights: Array) -> Array:
    """Return the weighted mean of each group's rows; zeros for a group that has none."""
    from scipy.sparse import csr_array

    totals = np.maximum(np.bincount(groups, weights), 1e-12)
    shares = (weights / totals[groups]).astype(rows.dtype)
    return np.asarray(csr_array((shares, (groups, np.arange(len(rows))))) @ rows)


@dataclass(frozen=True)
class Covariance:
    """Full within some main directions, and the same in every direction outside them.

    That keeps wide features cheap, and loses little, as the lesser directions are shrunk anyway.
    """

    inside: Array
    outside: float

    @classmethod
    def of(cls, offsets: Array, weights: Array, directions: Array) -> "Covariance":
        scaled = np.multiply(offsets, np.sqrt(weights)[:, None], dtype=np.float32)
        projected = (scaled @ directions).astype(np.float64)
        inside, others = projected.T @ projected, directions.shape[0] - directions.shape[1]
        if not others:
            return cls(inside, 0.0)
        left = np.einsum("ij,ij->i", scaled, scaled).sum(dtype=np.float64) - np.trace(inside)
        return cls(inside, max(float(left), 0.0) / others)

    def __add__(self, other: "Covariance") -> "Covariance":
        return Covariance(self.inside + other.inside, self.outside + other.outside)

    def __mul__(self, factor: float) -> "Covariance":
        return Covariance(factor * self.inside, factor * self.outside)


class Setting(NamedTuple):
    """What a discriminant treats as noise, beside the differences between cases of one class."""

    site_weight: float  # how many times the differences between sites count
    tile_weight: float  # how much the differences between a case's own tiles count
    shrinkage: float  # added to every feature's variance, which is 1 in all


class Cases(NamedTuple):
    """A row for each training case. Labels and sites are numbers."""

    means: Array
    labels: Array
    sites: Array


def discriminants(
    cases: Cases, classes: int, within: Covariance, directions: Array, settings: Sequence[Setting]
) -> Array:
    """Return a head for each setting: a row for each feature, then the bias; a column each class.

    Every head puts the class centres equally far apart, so that heads can be averaged.
    """
    _, cells, sizes = np.unique(
        cases.sites * classes + cases.labels, return_inverse=True, return_counts=True
    )
    weights = np.minimum(1, _SITE_CAP / sizes)[cells]
    weights /= np.bincount(cases.labels, weights)[cases.labels] * classes
    centres = group_means(cases.means, cases.labels, weights)
    offsets = cases.means - centres[cases.labels]
    between_cases = Covariance.of(offsets, weights, directions)
    site_offsets = group_means(offsets, cells, weights)
    between_sites = Covariance.of(site_offsets, np.bincount(cells, weights), directions)
    middle = centres.mean(axis=0)
    targets = (centres - middle).T
    inside = directions.T @ targets
    outside = targets - directions @ inside
    heads, noises = [], {}
    for site_weight, tile_weight, shrinkage in settings:
        if (site_weight, tile_weight) not in noises:  # one serves every shrinkage
            more = between_sites * (site_weight - 1) + within * tile_weight
            noises[site_weight, tile_weight] = between_cases + more
        noise = noises[site_weight, tile_weight]
        solved = _solve_shrunk(noise.inside, shrinkage, inside)
        kernel = directions @ solved.astype(np.float32) + outside / (noise.outside + shrinkage)
        separations = (kernel * targets).sum(axis=0)
        bias = -middle @ kernel - separations / 2
        heads.append(np.vstack([kernel, bias]) / (separations.mean() + 1e-12))
    return np.array(heads, np.float32)


def _solve_shrunk(covariance: Array, shrinkage: float, targets: Array) -> Array:
    """Solve by Cholesky's factor. Twenty of those cost as much as one eigendecomposition."""
    from scipy.linalg import cho_factor, cho_solve

    shrunk = covariance.copy()
    shrunk[np.diag_indices_from(shrunk)] += shrinkage
    factor = cho_factor(shrunk.T, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, targets, check_finite=False))
