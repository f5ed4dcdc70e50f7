import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from lymph_tf.model.familiarity import Reference, fit_familiarity, strangeness
from lymph_tf.model.linear import Cases, Covariance, Setting, discriminants, magnitudes

NO_TILES = Covariance(np.zeros((4, 4)), 0.0)


def direction(cases, setting):
    head = discriminants(cases, 2, NO_TILES, np.eye(4, dtype="f4"), [setting])[0]
    difference = head[:, 1] - head[:, 0]
    return difference / np.linalg.norm(difference[:-1])


def test_without_sites_or_shrinkage_it_is_scikit_learns_discriminant():
    random, labels = np.random.default_rng(0), np.arange(60) % 2
    means = random.normal(size=(60, 4)) @ random.normal(size=(4, 4)) + labels[:, None]
    found = direction(Cases(means, labels, np.arange(60)), Setting(1, 0, 1e-9))
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(means, labels)
    wanted = np.append(expected.coef_, expected.intercept_) / np.linalg.norm(expected.coef_)
    assert found == pytest.approx(wanted, abs=1e-3)


def test_counting_sites_turns_the_head_away_from_what_differs_between_them():
    random, sites = np.random.default_rng(0), np.arange(200) // 10
    labels = sites % 2
    means = random.normal(0, 0.3, (200, 4))
    means[:, 0] += labels  # the disease
    means[:, 1] += 2 * labels + random.normal(0, 0.5, 20)[sites]  # a stain that goes with it here
    plain, wary = (direction(Cases(means, labels, sites), Setting(k, 0, 0.01)) for k in (1, 64))
    assert abs(wary[1] / wary[0]) < 0.25 * abs(plain[1] / plain[0])


def test_a_tiles_distance_is_scipys_mahalanobis_distance_to_the_nearest_class():
    random, labels = np.random.default_rng(0), np.arange(10) % 2
    mixing = random.normal(size=(5, 5))
    bags = [(random.normal(size=(40, 5)) @ mixing + 3 * label).astype("f4") for label in labels]
    reference = Reference.fit(bags, labels, float(np.median(magnitudes(np.vstack(bags)))))
    tiles, own = np.vstack(bags), np.repeat(labels, 40)
    tiles = (tiles - tiles.mean(axis=0)) / tiles.std(axis=0)
    centres = np.array([tiles[own == label].mean(axis=0) for label in (0, 1)])
    covariance = np.cov((tiles - centres[own]).T, bias=True) + 0.01 * np.eye(5)
    nearest = cdist(tiles[:40], centres, "mahalanobis", VI=np.linalg.inv(covariance)).min(axis=1)
    found = reference.distances(bags[0])
    assert found[np.isfinite(found)] == pytest.approx(
        np.log(nearest / 5**0.5)[np.isfinite(found)], abs=1e-3
    )
    assert np.isfinite(found).mean() > 0.9


@pytest.mark.parametrize("cases", [4, 30])
def test_like_tissue_and_rare_tissue_are_familiar_and_other_tissue_is_not(cases):
    random = np.random.default_rng(0)
    like, unlike = random.normal(size=(2, 6, 64))
    rare = random.normal(0, 2, 64)

    def tiles(mixing, count, offset=0.0):
        noise = random.normal(0, 0.3, (count, 64))
        return (random.normal(size=(count, 6)) @ mixing + offset + noise).astype("f4")

    bags = [np.vstack([tiles(like, 97), tiles(like, 3, rare)]) for _ in range(cases)]
    found = fit_familiarity(bags, np.arange(cases) % 2, np.arange(cases) // 2 % 10)
    distances = found.reference.distances
    assert max(strangeness(distances(tiles(like, 60))) for _ in range(20)) < found.case_limit
    assert np.mean(distances(tiles(like, 200, rare)) <= found.tile_limit) > 0.95
    assert distances(tiles(unlike, 200)).min() > found.tile_limit
    for broken in (0, 1e-3, 1e3, 1e37):
        assert np.isinf(distances(tiles(like, 5) * np.float32(broken))).all()
