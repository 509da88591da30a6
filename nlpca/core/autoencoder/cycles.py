"""The plane that a closed curve goes round.

From random weights a circular bottleneck seldom winds round anything: it settles on an open arc.
And the loop of least error need not be the cycle: in raw SST it is bent by El Niño, which has more
variance than the annual cycle's second dimension. So networks start wound round a plane and, where
the series has a regular cycle, their encoders see that cycle's plane alone.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

# A cycle is regular if linear filters give this much of the variance of its cosine and sine.
_REGULAR = 0.8
_FREQUENCIES_PER_SAMPLE = 8


@dataclass(frozen=True)
class CyclePlane:
    """`filters` (M, 2) give coordinates in the plane; the encoder sees `series @ projector`."""

    filters: Tensor
    projector: Tensor


def cycle_plane(series: Tensor) -> CyclePlane:
    """The plane of the strongest frequency if its cycle is regular, or else of PCs 1 and 2."""
    x, n_samples = series.double(), len(series)
    variances, axes = torch.linalg.eigh(x.T @ x / n_samples)
    whitening = axes / variances.clamp(min=1e-12 * variances[-1]).sqrt()

    n_frequencies = _FREQUENCIES_PER_SAMPLE * n_samples
    power = torch.fft.rfft(x, n=n_frequencies, dim=0).abs().square().sum(1)
    phase = torch.arange(n_samples, dtype=x.dtype, device=x.device)
    phase *= 2 * torch.pi * power.argmax() / n_frequencies
    clock = torch.stack([phase.cos(), phase.sin()], dim=1)
    loadings = (x @ whitening).T @ clock / n_samples
    if (2 * loadings.square().sum(0) > _REGULAR).all():
        filters = whitening @ loadings
        return CyclePlane(filters.float(), (filters @ torch.linalg.pinv(filters)).float())
    everything = torch.eye(len(axes), dtype=series.dtype, device=x.device)
    return CyclePlane(whitening[:, -2:].float(), everything)
