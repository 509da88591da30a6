import numpy as np
import pytest
from scipy.integrate import solve_ivp

from nlpca.datasets.lorenz import lorenz63
from nlpca.errors import InputError


def test_each_point_follows_from_the_last_by_the_equations():
    def tendency(_, point):
        x, y, z = point
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    points = lorenz63(n_samples=8).values
    ends = [solve_ivp(tendency, (0, 0.5), point, rtol=1e-9).y[:, -1] for point in points[:-1]]
    np.testing.assert_allclose(points[1:], ends, atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_pca_explains_the_known_shares(seed):
    variances = np.linalg.eigvalsh(np.cov(lorenz63(seed=seed).values.T))[::-1]
    shares = variances.cumsum() / variances.sum()
    assert 0.59 < shares[0] < 0.66
    assert 0.95 < shares[1] < 0.97


def test_noise_is_added_to_the_same_trajectory():
    assert float((lorenz63(noise=2.0) - lorenz63()).std()) == pytest.approx(2, rel=0.1)


def test_no_samples_is_refused():
    with pytest.raises(InputError, match="n_samples"):
        lorenz63(n_samples=0)
