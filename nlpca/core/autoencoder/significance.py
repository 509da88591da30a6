"""Is the curve real? The test against linear Gaussian noise, and its three checks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy.special import bdtr, bdtrc
from torch import Tensor

from nlpca.core.autoencoder.bends import Shape, shape_gains
from nlpca.core.autoencoder.mean_bend import MeanTest, jackknife_subsets
from nlpca.core.autoencoder.selection import NEGLIGIBLE_GAIN, Reason
from nlpca.core.autoencoder.stopping import correlated_lags, time_blocks
from nlpca.core.autoencoder.surrogates import LEAST_TURNED, Surrogates
from nlpca.core.devices import by_rows, map_on, row_slices
from nlpca.core.estimator import Timing

SIGNIFICANCE_LEVEL = 0.05
# A p within a factor of two of the level is marginal.
MARGINAL = (SIGNIFICANCE_LEVEL / 2, SIGNIFICANCE_LEVEL * 2)
# With fewer, the least possible p, 1 / (1 + n), is above the level.
LEAST_SURROGATES = 19
MOST_SURROGATES_ADDED = 3199
# More surrogates are drawn while a true p of 0.05 would give their count at least this often.
_PLAUSIBLE = 0.01
# An arch is the common bend, and often weak. The other shapes matter only where they stand out.
_EMPHASIS = {Shape.ARCH: 1.0, Shape.S: 0.5, Shape.HORSESHOE: 0.5, Shape.RING: 0.5}
_MOST_SUSPECTS = 48
_MOST_INFLUENCES = 200
# One sample is to blame if leaving it out does this much of what leaving out its block does.
_NEARLY_ALL = 0.8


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

    def shape(self, among: Sequence[Shape] = ()) -> Shape:
        """The shape in which the data stands out most, by default among all."""
        heights = dict(zip(Shape, self.standardised(self.gains[0]), strict=True))
        return max(among or Shape, key=heights.__getitem__)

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
    """The outcome of all tests of one mode."""

    whole: SurrogateTest | None = None
    mean: MeanTest | None = None
    # By what its failure would mean, the p of each test up to the first that fails plainly.
    p_values: dict[Reason, float] = field(default_factory=dict)
    # The rows whose absence weakens the bend most: a block or, if that says as much, one of them.
    influential: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))

    @property
    def p_value(self) -> float:
        """The largest p, since a real curve must pass every test. NaN if none was run."""
        return max(self.p_values.values(), default=np.nan)

    @property
    def failure(self) -> Reason | None:
        """The test of largest p, if that fails."""
        if not self.p_value > SIGNIFICANCE_LEVEL:
            return None
        weakest = max(self.p_values, key=self.p_values.__getitem__)
        # No year or trend is to blame for a bend that the whole record does not show.
        is_unshown = self.p_values[Reason.NOISE] > SIGNIFICANCE_LEVEL
        return Reason.NOISE if is_unshown and weakest != Reason.UNEVEN_NOISE else weakest

    @property
    def shape(self) -> Shape | None:
        """The shape that stands out most from the surrogates, of any in which the mean bends."""
        if self.whole is None:
            return None
        p_values = self.mean.p_values if self.mean else {}
        return self.whole.shape([x for x, p in p_values.items() if p <= SIGNIFICANCE_LEVEL])


def in_words(p_value: float) -> str:
    """A test's verdict. Within a factor of two of the level, other draws might have differed."""
    if p_value <= MARGINAL[0]:
        return "significant"
    return "marginal" if p_value <= MARGINAL[1] else "not significant"


def assess_significance(
    series: Tensor, timing: Timing, *, n_leading: int, n_surrogates: int, key: tuple[int, ...]
) -> Significance:
    """Test whether (sample, M) `series` bends away from its `n_leading` PCs more than noise does.

    A bend that passes is tested again without the block of time that it depends on most and then,
    for dated data, without a quadratic trend as well. Last, the mean itself must bend. `key` seeds
    the surrogates.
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
    p_values = {Reason.NOISE: whole.p_value}
    if series.shape[1] <= n_leading:
        return Significance(whole, None, p_values)
    blocks = time_blocks(series, timing.steps, timing.steps_per_year, timing.span)
    mean = _mean_test(series, timing, blocks, n_leading)
    if whole.p_value > MARGINAL[1]:
        return Significance(whole, mean, p_values)

    blocks = time_blocks(series, timing.steps, timing.steps_per_year)
    kept, influential = _most_influential(series, blocks, timing, n_leading, whole)
    p_without = test(kept).p_value
    if timing.lagging and p_without <= MARGINAL[1]:
        # One wild map is in many rows and reshapes the EOFs, which can hide it from that search.
        wildest = int(timing.lagging.source.square().sum(1).argmax())
        others = (timing.lagging.windows != wildest).all(1)
        if others.mean() > 0.5 and (p := test(others).p_value) > max(p_without, MARGINAL[0]):
            p_without, influential = p, np.flatnonzero(~others)
    p_values[Reason.ONE_EPISODE] = p_without
    if _is_dated(timing.select(kept)):
        # A bend that a trend makes may also be too weak to spare a year. The larger p tells which.
        rows = kept if p_without <= SIGNIFICANCE_LEVEL else everything
        p_values[Reason.TREND] = test(rows, detrend=True).p_value
    if max(p_values.values()) <= MARGINAL[1]:
        p_values[Reason.UNEVEN_NOISE] = mean.p_value
    return Significance(whole, mean, p_values, influential)


def surrogate_test(
    series: Tensor, timing: Timing, n_leading: int, n_surrogates: int, rng: np.random.Generator
) -> SurrogateTest:
    """Test against `n_surrogates`, and against four times as many for as long as p is in doubt."""
    if series.shape[1] <= n_leading:
        return SurrogateTest(np.zeros((1 + n_surrogates, len(Shape))))
    surrogates = Surrogates(series, timing)
    device = series.device
    gains, n_drawn = [shape_gains(series[None], n_leading)], 0
    while True:
        batches = row_slices(n_surrogates - n_drawn, surrogates.size, device)
        drawn = (surrogates.draw(batch.stop - batch.start, rng) for batch in batches)
        gains += map_on(device, lambda each: shape_gains(each, n_leading), drawn)
        found = SurrogateTest(torch.cat(gains).double().cpu().numpy())
        if n_surrogates >= MOST_SURROGATES_ADDED or not found.is_borderline:
            return found
        n_drawn, n_surrogates = n_surrogates, min(4 * n_surrogates + 3, MOST_SURROGATES_ADDED)


def influence(series: Tensor, groups: np.ndarray, n_leading: int, shape: Shape) -> np.ndarray:
    """(group,): the share of the `shape`'s gain that is lost without each group of rows.

    Of more than 200 groups, those that stay nearest the centre are passed over, and get NaN.
    """
    suspects = _farthest_groups(series, groups, _MOST_INFLUENCES)
    masks = [np.ones(len(groups), dtype=bool), *(groups != each for each in suspects)]
    whole, *without = _gains_within(series, np.array(masks), n_leading)[:, list(Shape).index(shape)]
    lost = np.full(groups.max() + 1, np.nan)
    lost[suspects] = 1 - np.array(without) / max(whole, NEGLIGIBLE_GAIN)
    return lost


def _farthest_groups(series: Tensor, groups: np.ndarray, count: int) -> list[int]:
    """Only groups with samples far from the centre can bend a polynomial by themselves."""
    distances = (series - series.mean(0)).square().sum(1).cpu().numpy()
    return [x for x in dict.fromkeys(groups[np.argsort(-distances)].tolist()) if x >= 0][:count]


def _gains_within(series: Tensor, masks: np.ndarray, n_leading: int) -> np.ndarray:
    def gains_of(part: slice) -> Tensor:
        present = torch.tensor(masks[part], device=series.device)
        return shape_gains(series.expand(len(present), -1, -1), n_leading, present)

    gains = by_rows(gains_of, len(masks), series.numel(), series.device)
    return torch.cat(gains).double().cpu().numpy()


def _mean_test(series: Tensor, timing: Timing, blocks: np.ndarray, n_leading: int) -> MeanTest:
    # Without the trend, a drift could pass this test while uneven noise passed the others.
    trend = _powers_of_time(timing.steps).T if _is_dated(timing) else np.ones((1, len(series)))
    block_length = len(np.unique(timing.steps)) / (blocks.max() + 1)
    subsets = jackknife_subsets(blocks, 3 * correlated_lags(series) / block_length)
    return MeanTest(series.double().cpu().numpy(), n_leading, subsets, trend)


def _is_dated(timing: Timing) -> bool:
    return bool(timing.steps_per_year) and len(np.unique(timing.steps)) >= LEAST_TURNED


def _most_influential(
    series: Tensor, blocks: np.ndarray, timing: Timing, n_leading: int, whole: SurrogateTest
) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the rows outside the block that the bend depends on most, and the rows to blame."""

    def weakest(groups: np.ndarray) -> tuple[np.ndarray, float]:
        """Of the groups numbered from 0, the one whose absence lowers the statistic most."""
        kept = groups != np.array(_farthest_groups(series, groups, _MOST_SUSPECTS))[:, None]
        if timing.span and groups is blocks:  # later windows hold the block's data too
            kept = np.array([_outside_windows(~mask, timing) for mask in kept])
        # Only what stood out in the whole record counts. An outlier distorts the surrogates, so
        # that without it the data may seem to stand out in another shape.
        gains_left = np.minimum(_gains_within(series, kept, n_leading), whole.gains[0])
        statistics = whole.standardised(gains_left).max(1)
        return kept[statistics.argmin()], whole.statistics[0] - statistics.min()

    outside, fall = weakest(blocks)
    others, own_fall = weakest(np.where(outside, -1, np.arange(len(series))))
    return outside, np.flatnonzero(~(others if own_fall >= _NEARLY_ALL * fall else outside))


def _outside_windows(block: np.ndarray, timing: Timing) -> np.ndarray:
    """A mask of the rows whose lags miss the rows in `block`; on a short record, most of those."""
    steps, reach = timing.steps, min(timing.span, len(np.unique(timing.steps)) // 4)
    return (steps < steps[block].min()) | (steps > steps[block].max() + reach)


def _powers_of_time(steps: np.ndarray) -> np.ndarray:
    return np.vander((steps - steps.mean()) / steps.std(), 3)


def _detrended(series: Tensor, steps: np.ndarray) -> Tensor:
    basis = series.new_tensor(np.linalg.qr(_powers_of_time(steps)).Q)
    return series - basis @ (basis.T @ series)
