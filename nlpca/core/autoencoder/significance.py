"""Is the curve real? The test against linear Gaussian noise, and its two checks."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy.special import bdtr, bdtrc
from torch import Tensor

from nlpca.core.autoencoder.bends import Shape, shape_gains
from nlpca.core.autoencoder.selection import NEGLIGIBLE_GAIN, Reason
from nlpca.core.autoencoder.stopping import time_blocks
from nlpca.core.autoencoder.surrogates import LEAST_TURNED, Surrogates
from nlpca.core.devices import rows_at_once
from nlpca.core.estimator import Timing

SIGNIFICANCE_LEVEL = 0.05
# With fewer, the least possible p, 1 / (1 + n), is above the level.
LEAST_SURROGATES = 19
MOST_SURROGATES_ADDED = 3199
# More surrogates are drawn while a true p of 0.05 would give their count at least this often.
_PLAUSIBLE = 0.01
# An arch is the common bend, and often weak. The other shapes matter only where they stand out.
_EMPHASIS = {Shape.ARCH: 1.0, Shape.S: 0.5, Shape.HORSESHOE: 0.5, Shape.RING: 0.5}
_MOST_SUSPECTS = 48
# One sample is to blame if leaving it out does this much of what leaving out its block does.
_NEARLY_ALL = 0.8
_CHUNK = 2**19


@dataclass(frozen=True)
class SurrogateTest:
    """One series against its surrogates.

    `gains` are (1 + surrogate, shape) shares of the variance, with the data's in row 0.
    """

    gains: np.ndarray

    @property
    def n_surrogates(self) -> int:
        return len(self.gains) - 1

    def standardised(self, gains: np.ndarray) -> np.ndarray:
        """(..., shape) `gains` in standard deviations above the mean, times their emphasis."""
        spread = self.gains[1:].std(0).clip(min=1e-12)
        return (gains - self.gains[1:].mean(0)) / spread * [_EMPHASIS[shape] for shape in Shape]

    @property
    def statistics(self) -> np.ndarray:
        """Of the data and then of each surrogate, the largest standardised gain."""
        return self.standardised(self.gains).max(1)

    @property
    def shape(self) -> Shape:
        """The shape in which the data stands out most."""
        return list(Shape)[self.standardised(self.gains[0]).argmax()]

    @property
    def n_exceeding(self) -> int:
        # Where PCA leaves nothing to gain, the ranks would compare only rounding errors.
        if not self.gains[0].max() > NEGLIGIBLE_GAIN:
            return self.n_surrogates
        statistics = self.statistics
        return int((statistics[1:] >= statistics[0]).sum())

    @property
    def p_value(self) -> float:
        """(1 + the number of surrogates that bend at least as much) / (1 + their number)."""
        return (1 + self.n_exceeding) / (1 + self.n_surrogates)

    @property
    def is_borderline(self) -> bool:
        """Whether p lies within its own sampling error of the level."""
        count, trials = self.n_exceeding, (self.n_surrogates, SIGNIFICANCE_LEVEL)
        return min(bdtr(count, *trials), bdtrc(count - 1, *trials)) > _PLAUSIBLE


@dataclass(frozen=True)
class Significance:
    """The outcome of all tests of one mode. A p is NaN if its test was not needed or possible."""

    whole: SurrogateTest | None = None
    p_without_block: float = np.nan
    p_detrended: float = np.nan
    # The rows whose absence weakens the bend most: a block or, if that says as much, one of them.
    influential: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))
    failure: Reason | None = None

    @property
    def p_whole(self) -> float:
        return self.whole.p_value if self.whole else np.nan

    @property
    def p_value(self) -> float:
        """The largest p, since a real curve must pass every test."""
        return float(np.fmax.reduce([self.p_whole, self.p_without_block, self.p_detrended]))


def assess_significance(
    series: Tensor, timing: Timing, *, n_leading: int, n_surrogates: int, key: tuple[int, ...]
) -> Significance:
    """Test whether (sample, M) `series` bends away from its `n_leading` PCs more than noise does.

    A bend that passes is tested again without the block of time that it depends on most and then,
    for dated data, without a quadratic trend as well. `key` seeds the surrogates.
    """
    if not n_surrogates:
        return Significance()
    rng = np.random.default_rng(key)

    def test(kept: np.ndarray, *, detrend: bool = False) -> SurrogateTest:
        values, when = series[torch.tensor(kept, device=series.device)], timing.select(kept)
        if detrend:
            values = _detrended(values, when.steps)
        if detrend and (lagging := when.lagging):
            source = _detrended(lagging.source, lagging.timing.steps)
            when = replace(when, lagging=replace(lagging, source=source))
        return surrogate_test(values, when, n_leading, n_surrogates, rng)

    everything = np.ones(len(series), dtype=bool)
    whole = test(everything)
    if whole.p_value > SIGNIFICANCE_LEVEL:
        return Significance(whole, failure=Reason.NOISE)

    blocks = time_blocks(series, timing.steps, timing.steps_per_year)
    kept, influential = _most_influential(series, blocks, timing, n_leading, whole)
    found = Significance(whole, test(kept).p_value, influential=influential)
    if timing.lagging and found.p_without_block <= SIGNIFICANCE_LEVEL:
        # One wild map is in many rows and reshapes the EOFs, which can hide it from that search.
        wildest = int(timing.lagging.source.square().sum(1).argmax())
        others = (timing.lagging.windows != wildest).all(1)
        if others.mean() > 0.5 and (p := test(others).p_value) > SIGNIFICANCE_LEVEL:
            found = Significance(whole, p, influential=np.flatnonzero(~others))
    is_dated = timing.steps_per_year and len(np.unique(timing.steps[kept])) >= LEAST_TURNED
    if found.p_without_block > SIGNIFICANCE_LEVEL:
        # A bend that a trend makes may also be too weak to spare a year. The larger p tells which.
        p = test(everything, detrend=True).p_value if is_dated else np.nan
        if p > found.p_without_block:
            return replace(found, p_detrended=p, failure=Reason.TREND)
        return replace(found, failure=Reason.ONE_EPISODE)
    if not is_dated:
        return found
    p = test(kept, detrend=True).p_value
    return replace(found, p_detrended=p, failure=Reason.TREND if p > SIGNIFICANCE_LEVEL else None)


def surrogate_test(
    series: Tensor, timing: Timing, n_leading: int, n_surrogates: int, rng: np.random.Generator
) -> SurrogateTest:
    """Test against `n_surrogates`, and against four times as many for as long as p is in doubt."""
    if series.shape[1] <= n_leading:
        return SurrogateTest(np.zeros((1 + n_surrogates, len(Shape))))
    surrogates = Surrogates(series, timing)
    step = rows_at_once(surrogates.size, series.device, on_cpu=_CHUNK)
    gains, n_drawn = [shape_gains(series[None], n_leading)], 0
    while True:
        for start in range(n_drawn, n_surrogates, step):
            drawn = surrogates.draw(min(step, n_surrogates - start), rng)
            gains.append(shape_gains(drawn, n_leading))
        found = SurrogateTest(torch.cat(gains).double().cpu().numpy())
        if n_surrogates >= MOST_SURROGATES_ADDED or not found.is_borderline:
            return found
        n_drawn, n_surrogates = n_surrogates, min(4 * n_surrogates + 3, MOST_SURROGATES_ADDED)


def _most_influential(
    series: Tensor, blocks: np.ndarray, timing: Timing, n_leading: int, whole: SurrogateTest
) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the rows outside the block that the bend depends on most, and the rows to blame."""
    distances = (series - series.mean(0)).square().sum(1).cpu().numpy()
    farthest_first = np.argsort(-distances)

    def weakest(groups: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, float]:
        """Of the groups that hold `rows`, the one whose absence lowers the statistic most."""
        # Only samples far from the centre can bend a polynomial by themselves.
        suspects = list(dict.fromkeys(groups[rows].tolist()))[:_MOST_SUSPECTS]
        kept = groups != np.array(suspects)[:, None]
        if timing.span and groups is blocks:  # later windows hold the block's data too
            kept = np.array([_outside_windows(~mask, timing) for mask in kept])
        step = rows_at_once(series.numel(), series.device, on_cpu=_CHUNK)
        parts = torch.tensor(kept, device=series.device).split(step)
        gains = [shape_gains(series.expand(len(each), -1, -1), n_leading, each) for each in parts]
        # Only what stood out in the whole record counts. An outlier distorts the surrogates, so
        # that without it the data may seem to stand out in another shape.
        gains_left = np.minimum(torch.cat(gains).cpu().numpy(), whole.gains[0])
        statistics = whole.standardised(gains_left).max(1)
        return kept[statistics.argmin()], whole.statistics[0] - statistics.min()

    outside, fall = weakest(blocks, farthest_first)
    others, own_fall = weakest(np.arange(len(series)), farthest_first[~outside[farthest_first]])
    return outside, np.flatnonzero(~(others if own_fall >= _NEARLY_ALL * fall else outside))


def _outside_windows(block: np.ndarray, timing: Timing) -> np.ndarray:
    """A mask of the rows whose lags miss the rows in `block`; on a short record, most of those."""
    steps, reach = timing.steps, min(timing.span, len(np.unique(timing.steps)) // 4)
    return (steps < steps[block].min()) | (steps > steps[block].max() + reach)


def _detrended(series: Tensor, steps: np.ndarray) -> Tensor:
    time = (steps - steps.mean()) / steps.std()
    basis = series.new_tensor(np.linalg.qr(np.vander(time, 3)).Q)
    return series - basis @ (basis.T @ series)
