"""A linear inverse model, the usual statistical baseline for ENSO forecasts."""

import numpy as np


def inverse_model(
    scores: np.ndarray, months: np.ndarray, series: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """G (mode, mode) and R (mode, cell), by which `scores @ G^n @ R` is `series` n months later.

    The scores advance by G = C(1) C(0)^-1 each month, where C is their lagged covariance, and the
    series is their least-squares combination. `scores` is (month, mode) at the month numbers
    `months`, which may have holes, and `series` is (month, cell), NaN where it is unknown.
    """
    pairs = np.flatnonzero(np.diff(months) == 1)
    propagator = np.linalg.lstsq(scores[pairs], scores[pairs + 1])[0]
    known = np.isfinite(series).any(1)
    readout = np.linalg.lstsq(scores[known], np.nan_to_num(series[known]))[0]
    return propagator, readout
