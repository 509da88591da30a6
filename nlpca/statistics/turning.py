"""Whether series turn in one direction, in which plane, and with what period.

Two series turn if one leads the other, so that `x(s) y(t) - y(s) x(t)` has a mean for times s < t.
Reversing time changes that sign. Noise that looks the same backwards therefore has a mean of zero,
whatever its spectrum, tails or bend, and keeps it under any filter that all series share.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import fft, ifft, next_fast_len
from scipy.linalg import hadamard

from nlpca.errors import InputError
from nlpca.memory import require_memory
from nlpca.statistics.estimates import Estimate, interval
from nlpca.times.blocks import block_sums, equal_blocks, jackknife

SIGNIFICANCE_LEVEL = 0.05
_N_BLOCKS = 16
_LEAST_CYCLES = 4
# A band's filter decays by 1/e in this share of its period, which makes it an octave or so wide.
_FILTER_DECAY = 0.3
# The period is sought within two octaves of its band, at these multiples of the band's frequency.
_TRIED = 2 ** np.linspace(-2, 2, 81)
# With a smaller share of its steps, as with one season, a record's spectrum misplaces the peak.
_NEARLY_WHOLE = 0.7
# A wave's memories that are tried, and the longest lag, in periods of its band.
_MEMORIES, _MOST_LAGS = 2 ** np.linspace(-2, 2, 9), 12


@dataclass(frozen=True)
class Turning:
    """The test of (sample, series) `values`, whose samples are in order of member and then step."""

    values: np.ndarray
    steps: np.ndarray
    members: np.ndarray

    def __post_init__(self) -> None:
        n_steps = (self.members.max() + 1) * (np.ptp(self.steps) + 1.0)
        n_bytes = 32 * n_steps * (self.values.shape[1] + len(_TRIED))
        require_memory(n_bytes, f"A cycle over {n_steps:,.0f} steps", "Average over longer steps.")

    @property
    def p_value(self) -> float:
        """That of the most significant band, allowing for their number (Bonferroni)."""
        return float(min(self._band_p_values.min(), 1))

    @cached_property
    def plane(self) -> np.ndarray:
        """(series, 2): the axes of the plane that turns most, from the first towards the second."""
        turns = self._strongest[1]
        first, second = np.linalg.svd(turns)[0].T[:2]
        return np.c_[first, second] if first @ turns @ second >= 0 else np.c_[second, first]

    def period(self, level: float = 0.9) -> tuple[float, float, float]:
        """The period in steps, and the ends of its interval from refits to some of the blocks."""
        point = self.values @ self.plane @ [1, 1j]
        is_sparse = len(np.unique(self.steps)) < _NEARLY_WHOLE * (np.ptp(self.steps) + 1)
        log_period = self._fitted_period(point) if is_sparse else self._balanced_period(point)
        whole = log_period(np.ones(len(point), dtype=bool))
        if is_sparse:
            # The fit can jump between peaks, which leaving out a single block would not show.
            halves = [log_period(signs[self._blocks] > 0) for signs in hadamard(_N_BLOCKS)[1:]]
            error = np.sqrt(np.mean(np.square(np.array(halves) - whole)))
            degrees_of_freedom = self._blocks.max()
        else:
            refits = [log_period(self._blocks != block) for block in np.unique(self._blocks)]
            error, degrees_of_freedom = jackknife(np.array(refits))
        period, low, high = np.exp(
            [whole, *interval(whole, error, degrees_of_freedom, level)]
        ).tolist()
        return period, low, high

    def _balanced_period(self, point: np.ndarray) -> Callable[[np.ndarray], float]:
        """The log of the complex `point`'s period, as a function of the samples kept.

        The quadrature spectrum Q is the power that turns forwards less that which turns backwards,
        so other noise cancels in it. Its peak is placed at the frequency c about which it balances:
        `sum Q(f) sin(pi (f - c) / c) = 0`, over f from 0 to 2c. With no such c near the band
        that turns most, the result is NaN.
        """
        tried = _TRIED / self._strongest[0]
        tried = tried[tried < 0.5]
        harmonics = np.arange(1, int(np.ceil(self._length * min(2 * tried[-1], 0.5))))
        offsets = (harmonics[:, None] / self._length - tried) / np.minimum(tried, 0.5 - tried)
        weights = np.sin(np.pi * offsets) * (abs(offsets) < 1)

        def log_period(kept: np.ndarray) -> float:
            power = self._power(kept * point)
            balance = (power[harmonics] - power[-harmonics]) @ weights
            if not len(peaks := np.flatnonzero((balance[:-1] > 0) & (balance[1:] <= 0))):
                return np.nan
            highest = peaks[np.cumsum(balance)[peaks].argmax()]
            either_side = slice(highest, highest + 2)
            return np.log(np.interp(0, -balance[either_side], 1 / tried[either_side]))

        return log_period

    def _fitted_period(self, point: np.ndarray) -> Callable[[np.ndarray], float]:
        """The same for a record with many gaps, whose spectrum has copies of each peak.

        `exp(-lag / memory) sin(2 pi lag / period)` is fitted by least squares to the turn between
        every two samples, so the lags that never occur do not count.
        """
        band = self._strongest[0]
        lags = np.arange(min(np.ptp(self.steps) + 1, _MOST_LAGS * band))
        decays = np.exp(-lags / (band * _MEMORIES[:, None]))
        length = next_fast_len(32 * len(lags))
        harmonics = np.arange(int(length * _TRIED[0] / band), length // 2)

        def log_period(kept: np.ndarray) -> float:
            turns = ifft(self._power(kept * point))[lags].imag
            n_pairs = ifft(self._power(1.0 * kept))[lags].real
            squares = fft(n_pairs * decays**2, length).real  # sin^2 x = (1 - cos 2x) / 2
            sizes = np.sqrt(squares[:, :1] - squares[:, 2 * harmonics])
            fits = abs(fft(turns * decays, length).imag[:, harmonics] / sizes).max(0)
            return np.log(length / harmonics[fits.argmax()])

        return log_period

    @property
    def _length(self) -> int:
        return next_fast_len(2 * int(np.ptp(self.steps) + 1))

    def _power(self, series: np.ndarray) -> np.ndarray:
        return np.square(abs(fft(self._on_grid(series), self._length))).sum(0)

    @cached_property
    def _blocks(self) -> np.ndarray:
        return cycle_blocks(self.steps)

    @cached_property
    def _bands(self) -> np.ndarray:
        """The periods 4, 8, 16, ... that fit into the record at least four times."""
        longest = max((np.ptp(self.steps) + 1) / _LEAST_CYCLES, 4)
        return 2 ** np.arange(2, int(np.log2(longest)) + 1)

    @cached_property
    def _band_p_values(self) -> np.ndarray:
        shocks = self._shocks()
        p_values = [Estimate.of_mean(self._turns(shocks, band)).p_value for band in self._bands]
        return len(p_values) * np.array(p_values)

    @cached_property
    def _strongest(self) -> tuple[int, np.ndarray]:
        """The significant band that turns most, or else that of least p, with its (i, j) turns."""
        p_values, limit = self._band_p_values, SIGNIFICANCE_LEVEL
        if len(np.unique(self.steps)) <= np.ptp(self.steps):
            # Regular gaps copy a cycle into faster bands, where it may show better than in its own.
            limit *= len(p_values)
        bands = self._bands[p_values <= max(p_values.min(), limit)]
        turns = [(band, self._turns(self.values, band).sum(0)) for band in bands]
        return max(turns, key=lambda each: np.linalg.norm(each[1]))

    def _turns(self, series: np.ndarray, band: int) -> np.ndarray:
        """(block, i, j): by how much series i leads series j at periods near `band`."""
        from scipy.signal import lfilter  # which takes most of a second to import

        # The imaginary part is the sum of the earlier values, weighted by a damped sine.
        pole = np.exp((2j * np.pi - 1 / _FILTER_DECAY) / band)
        past = lfilter([1], [1, -pole], self._on_grid(series), axis=1).imag[self._places]
        leads = block_sums(past, series, self._blocks) / np.sqrt(band)
        return leads - leads.swapaxes(1, 2)

    def _shocks(self) -> np.ndarray:
        """What AR(1) noise does not foresee of each sample, so that slow noise cannot drown all."""
        earlier, later = self.values[:-1], self.values[1:]
        gaps = np.where(np.diff(self.members) == 0, np.diff(self.steps), np.inf)
        if not (in_a_row := gaps == 1).any():
            raise InputError("The series has no two times in a row, so its direction is unknown.")
        changes = np.square(later - earlier)[in_a_row].sum()
        memory = np.clip(1 - changes / (later**2 + earlier**2)[in_a_row].sum(), 0, 0.99)
        kept = memory ** gaps[:, None]
        return np.vstack([self.values[:1], (later - kept * earlier) / np.sqrt(1 - kept**2)])

    @property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        return self.members, self.steps - self.steps.min()

    def _on_grid(self, rows: np.ndarray) -> np.ndarray:
        """(member, step, ...), with zeros in the gaps."""
        shape = (self.members.max() + 1, np.ptp(self.steps) + 1, *rows.shape[1:])
        grid = np.zeros(shape, rows.dtype)
        grid[self._places] = rows
        return grid


def cycle_blocks(steps: np.ndarray) -> np.ndarray:
    """Each sample's block. Members share them, so that a forcing which they share counts once."""
    return equal_blocks(steps, np.clip(len(np.unique(steps)) // 3, 2, _N_BLOCKS))
