"""The fixed rule for the signs of modes, which the mathematics leaves open."""

from torch import Tensor

# Entries this close to the largest count as tied, so that rounding cannot flip a symmetric mode.
_TIE = 1e-4


def mode_signs(patterns: Tensor) -> Tensor:
    """+1 or -1 for each row of (..., feature), whichever makes its largest entry positive.

    Of entries that tie in size, the first decides. A row of zeros gets +1.
    """
    sizes = patterns.abs()
    first = (sizes >= (1 - _TIE) * sizes.amax(-1, keepdim=True)).byte().argmax(-1, keepdim=True)
    return 1 - 2 * (patterns.gather(-1, first).squeeze(-1) < 0).to(patterns.dtype)
