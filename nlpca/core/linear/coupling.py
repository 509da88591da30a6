"""Pairs of patterns along which two sets of rows vary together: MCA and CCA.

Both are the singular value decomposition of a cross-covariance: of two fields, or of their whitened
PCs. Each field is read for its Gram matrix and once more for its maps, and all else is small.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nlpca.core.autoencoder.surrogates import Surrogates
from nlpca.core.devices import choose_device, free_memory, map_on, rows_at_once
from nlpca.core.estimator import Rows, Timing
from nlpca.core.linear.eof import leading_eofs, movable_work
from nlpca.core.linear.products import as_tensor, gram, has_whole_rows, times
from nlpca.core.linear.removed_terms import RemovedTerms
from nlpca.core.linear.spectrum import leading_eigenpairs
from nlpca.core.linear.tiled import REACH
from nlpca.core.signs import mode_signs
from nlpca.errors import InputError
from nlpca.memory import require_memory
from nlpca.threads import threads_for
from nlpca.tiles.matrix import compact, tiled
from nlpca.tiles.sums import design_sums
from nlpca.times.blocks import Folds

MAPS = (
    "weights",  # that give the scores
    "homogeneous covariance",
    "slopes",  # of the regression on all the other field's scores
    "homogeneous correlation",
    "heterogeneous correlation",
)
_ROUNDING = 1e-12  # of the largest variance
_VALUES_AT_ONCE = 2**25


class Coupling(NamedTuple):
    """What `fit` finds. `maps` is (kind, mode, feature), with the two fields side by side."""

    pcs: list[Tensor]  # centred and leading, (pair, pc) for each field
    maps: Tensor
    scores: Tensor  # (field, sample, mode), of all rows
    measures: dict[str, Tensor]


def fit(
    rows: list[Rows],
    places: list[np.ndarray],
    n_modes: int,
    n_pcs: int,
    device: str,
    *,
    whiten: bool,
) -> Coupling:
    """MCA of two sets of (sample, feature) rows or, with `whiten`, CCA of `n_pcs` PCs of each.

    The rows at the two `places` pair up. A mode's share of the squared covariance is
    1 - |C - s a b'|^2 / |C|^2, where s a b' is its part of the cross-covariance C. For MCA that is
    s^2 / sum s^2. CCA's shares do not add up.
    """
    place = choose_device(device, work=movable_work(rows[0], n_pcs if whiten else len(rows[0])))
    n_needed = n_pcs if whiten else n_modes
    fields = [
        _Field(own, paired, n_needed, n_pcs, place, whiten=whiten)
        for own, paired in zip(rows, places, strict=True)
    ]
    x, y = (field.series for field in fields)
    if whiten and x.shape[1] + y.shape[1] >= len(x):
        raise InputError(f"CCA finds a correlation of 1 in any {len(x)} samples. Lower n_pcs.")
    with threads_for(2 * x.numel() * y.shape[1]):
        cross = x.T @ y / len(x)
    a, b, s = coupled_pairs(x, y, n_modes, whiten=True) if whiten else _pairs_of(cross, n_modes)
    weights = [w / (each @ w).std(0, correction=0) for each, w in ((x, a), (y, b))]
    scores = [x @ weights[0], y @ weights[1]]
    correlations = (scores[0] * scores[1]).mean(0)
    # A field's weights are its covariances with these series, so one pass gives them with its maps.
    if whiten:
        a, b = x.T @ scores[0] / len(x), y.T @ scores[1] / len(x)
        pcs = (field.pcs / field.pcs.square().mean(0) for field in fields)
        of_weights = list(map(torch.matmul, pcs, weights))
    else:  # MCA's are parallel to the covariances with the other field's scores
        factors = (w.square().sum(0) / correlations for w in weights)
        of_weights = list(map(torch.mul, scores[::-1], factors))
    removed = 2 * s * (a * (cross @ b)).sum(0) - s**2 * a.square().sum(0) * b.square().sum(0)
    shares = (removed / cross.square().sum()).clamp(min=0)
    found = map(_Field.maps_and_scores, fields, of_weights, scores, scores[::-1])
    maps, all_scores = zip(*found, strict=True)
    signs = mode_signs(maps[0][1])
    return Coupling(
        [field.pcs - field.pcs.mean(0) for field in fields],
        torch.cat(maps, 2) * signs[:, None],
        torch.stack(all_scores) * signs,
        {"correlation": correlations, "covariance_share": shares},
    )


class _Field:
    """One field's rows, and of those at `places` the leading `pcs` and the centred `series`.

    Those are what is coupled: the PCs with `whiten`, and otherwise the whole rows in few columns.
    A short record's come from its rotation, if that is precise enough for `n_needed` PCs.
    """

    def __init__(
        self,
        rows: Rows,
        places: np.ndarray,
        n_needed: int,
        n_pcs: int,
        device: torch.device,
        *,
        whiten: bool,
    ) -> None:
        self.rows, self.places = rows, compact(places)
        rotation = getattr(rows, "rotation", None)
        for source in [rotation.values, rows] if rotation else [rows]:
            self.source, paired = source, source[self.places]
            paired = paired if whiten else _in_few_columns(paired, device)
            self.pcs = leading_eofs(paired, n_pcs, device).scores
            variances = self.pcs[:, :n_needed].square().sum(0)
            if variances[-1] >= REACH[torch.float32] * variances[0]:
                break
        series = self.pcs if whiten else as_tensor(paired).to(self.pcs)
        self.series = series - series.mean(0)

    def maps_and_scores(self, of_weights: Tensor, own: Tensor, other: Tensor) -> list[Tensor]:
        """`MAPS`, and the scores of all rows, from this field's and the other's paired scores."""
        n_pairs, paired = len(own), tiled(self.rows[self.places])
        of_slopes = n_pairs * torch.linalg.pinv(other).T
        series = torch.cat([own.new_ones(n_pairs, 1), of_weights, own, of_slopes, own, other], 1)
        level, terms, products, squares = design_sums(paired, series.cpu().numpy() / n_pairs)
        maps = own.new_tensor(products + level * terms)[1:].reshape(len(MAPS), own.shape[1], -1)
        maps[3:] /= own.new_tensor(squares / n_pairs - products[0] ** 2).sqrt()
        weights = maps[0].T
        if self.source is not self.rows:
            weights = own.new_tensor(self.source[self.places].T) @ of_weights / n_pairs
        return [maps, times(tiled(self.source), weights)]


def _in_few_columns(rows: Rows, device: torch.device) -> Tensor:
    """The rows in memory or, if they are much wider than long, all their PCs."""
    what = f"MCA of {rows.shape[0]:,} samples and {rows.shape[1]:,} cells"
    cure = "Average in time, coarsen the grid, or use method='cca'."
    require_memory(64.0 * len(rows) * min(rows.shape), what, cure, available=free_memory(device))
    if rows.shape[1] <= 2 * len(rows):
        return as_tensor(np.asarray(rows)).to(device)
    wide = as_tensor(rows).to(device) if isinstance(rows, np.ndarray) else rows
    if has_whole_rows(wide.T):
        products = gram(wide, torch.float64)
    else:  # each batch of rows takes a pass over the file
        step = _VALUES_AT_ONCE // wide.shape[1] + 1
        batches = (np.asarray(wide[at : at + step], float) for at in range(0, len(wide), step))
        products = torch.cat([times(wide, torch.from_numpy(x).T) for x in batches], dim=1)
    with threads_for(len(products) ** 3):
        squares, vectors = torch.linalg.eigh(products.to(device))
    kept = squares > _ROUNDING * squares[-1]
    return vectors[:, kept] * squares[kept].sqrt()


def coupled_pairs(x: Tensor, y: Tensor, n_modes: int, *, whiten: bool) -> list[Tensor]:
    """The (pc, mode) weights of two centred series, and their scores' covariances.

    They are MCA's, or with `whiten` CCA's.
    """
    if whiten:
        of_x, of_y = _whitener(x), _whitener(y)
        left, right, correlations = coupled_pairs(x @ of_x, y @ of_y, n_modes, whiten=False)
        return [of_x @ left, of_y @ right, correlations]
    return _pairs_of(x.T @ y / len(x), n_modes)


def _pairs_of(cross: Tensor, n_modes: int) -> list[Tensor]:
    """The leading left and right singular vectors of a cross-covariance, and their values."""
    squares, left = leading_eigenpairs(gram(cross, cross.dtype), n_modes)
    kept = squares > _ROUNDING * squares[0]
    left, covariances = left[:, kept], squares[kept].sqrt()
    return [left, cross.T @ left / covariances, covariances]


def held_out_correlations(
    pcs: list[Tensor], removed: list[RemovedTerms], n_modes: int, folds: Folds, *, whiten: bool
) -> Tensor:
    """Each mode's correlation over all test blocks, each scored by a fit without that block."""
    held_out = pcs[0].new_zeros(2, len(pcs[0]), n_modes)
    for test, train in torch.tensor(np.stack([folds.test, folds.train], 1), device=pcs[0].device):
        x, y = (terms.taken_from(own, train) for terms, own in zip(removed, pcs, strict=True))
        for side, weights in enumerate(coupled_pairs(x, y, n_modes, whiten=whiten)[:2]):
            scores = pcs[side] @ weights
            held_out[side, test, : scores.shape[1]] = scores[test] / scores[train].std(0)
    # A fold may flip a mode, but it flips both its scores, so their product keeps its sign.
    return torch.cosine_similarity(held_out[0], held_out[1], dim=0)


def p_values(
    x: Tensor,
    y: Tensor,
    removed: RemovedTerms,
    n_modes: int,
    timing: Timing,
    n_surrogates: int,
    seed: int,
) -> Tensor:
    """For each mode of MCA, the chance that unrelated PCs leave as large a covariance.

    Mode k's covariance is the largest that the earlier modes leave. So it is set beside the largest
    between what they leave of x and surrogates of what they leave of y. No one kind of surrogate
    keeps all that unrelated fields share, so p is the larger of two. For CCA, pass whitened PCs.
    """
    rng, step = np.random.default_rng(seed), rows_at_once(2 * y.numel(), x.device, on_cpu=2**19)
    counts = [min(step, n_surrogates - start) for start in range(0, n_surrogates, step)]
    kinds = (
        _with_turned_phases(y, timing, counts, rng),
        _with_flipped_cosines(y, removed, timing, counts, rng),
    )

    def n_as_large(series: Iterator[Tensor]) -> Tensor:
        left, observed, right = torch.linalg.svd(x.T @ next(series))

        def of_batch(drawn: Tensor) -> Tensor:
            cross = left.T @ (x.T @ drawn) @ right.T
            largest = [torch.linalg.matrix_norm(cross[:, k:, k:], ord=2) for k in range(n_modes)]
            return (torch.stack(largest, 1) >= (1 - 1e-9) * observed[:n_modes]).sum(0)

        return sum(map_on(x.device, of_batch, series), x.new_zeros(n_modes))

    return (1 + torch.maximum(*map(n_as_large, kinds))) / (1 + n_surrogates)


def _with_turned_phases(
    y: Tensor, timing: Timing, counts: list[int], rng: np.random.Generator
) -> Iterator[Tensor]:
    """y, and then batches of surrogates that keep its seasons and what its members share.

    They keep its trend too, since two trends, or two jumps, line up even if they are unrelated.
    """
    yield y
    time = y.new_tensor(timing.steps - timing.steps.mean())
    trend = torch.outer(time, time @ y / (time @ time))
    surrogates = Surrogates(y - trend, timing)
    for count in counts:
        yield trend + surrogates.draw(count, rng)


def _with_flipped_cosines(
    y: Tensor, removed: RemovedTerms, timing: Timing, counts: list[int], rng: np.random.Generator
) -> Iterator[Tensor]:
    """y, and then batches of surrogates that keep its two ends and lack its `removed` terms.

    Turning phases joins the ends, and gives a detrended record a trend. In red noise the terms of
    the cosine transform are nearly independent, so their signs are flipped instead.
    """
    from scipy.fft import dct, idct

    def as_prepared(series: Tensor) -> Tensor:
        """Without the terms, but with the covariance matrix of y."""
        rest = removed.taken_from(series)
        squares, axes = torch.linalg.eigh(rest.mT @ rest)
        return rest @ (axes * squares.clamp(min=_ROUNDING).rsqrt()[..., None, :] @ axes.mT * sizes)

    sizes = y.norm(dim=0)
    yield as_prepared(y / sizes)
    members = [np.flatnonzero(timing.members == each) for each in np.unique(timing.members)]
    restored = removed.put_back(y / sizes, timing.steps).cpu().numpy()
    cosines = [dct(restored[rows].T) for rows in members]
    for count in counts:
        drawn = np.empty((count, *y.shape))
        for rows, own in zip(members, cosines, strict=True):
            drawn[:, rows] = idct(own * rng.choice([-1, 1], (count, 1, len(rows)))).swapaxes(1, 2)
        yield as_prepared(y.new_tensor(drawn))


def _whitener(series: Tensor) -> Tensor:
    """The matrix that turns centred series into uncorrelated ones of unit variance."""
    variances, axes = torch.linalg.eigh(series.T @ series / len(series))
    kept = variances > _ROUNDING * variances[-1]
    return axes[:, kept] / variances[kept].sqrt()
