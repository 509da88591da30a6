"""The attributes by which PCs and curves say which EOFs their coordinates refer to."""

import numpy as np

BASIS = "basis"
SHARES = "explained_variance_ratio"  # of the fitted field, from mode 1 on

_N_SIGNED = 3  # as many as a figure shows
_SAME = 2e-3


def basis_signature(patterns: np.ndarray) -> dict[str, str]:
    """The attribute for (mode, feature) EOFs: their products with one fixed vector.

    Unlike a checksum, it lets two fits to the same data agree in spite of their rounding.
    """
    probe = np.random.default_rng(0).standard_normal(patterns.shape[1])
    return {BASIS: "_".join(f"{product:.4f}" for product in patterns[:_N_SIGNED] @ probe)}


def bases_differ(first: str | None, second: str | None) -> bool:
    """Whether two signatures are of different EOFs. One that is unknown contradicts none."""
    if not first or not second:
        return False
    pairs = zip(first.split("_"), second.split("_"), strict=False)
    return any(abs(float(ours) - float(theirs)) > _SAME for ours, theirs in pairs)
