"""What a fit remembers of its data's times, so as to refuse new data of another kind."""

from typing import NamedTuple, Self

import numpy as np

from nlpca.errors import InputError
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import DAY, day_of_month
from nlpca.times.periods import DECLARE_PERIOD, PERIOD, UNKNOWN
from nlpca.times.steps import MONTH


class Cadence(NamedTuple):
    """The names of a record's step and period. Either is empty if its dates do not tell."""

    step: str = ""
    period: str = ""

    @classmethod
    def of(cls, axis: TimeAxis) -> Self:
        if axis.step is None or _are_picked_days(axis):
            return cls()
        if axis.time.size == 1:
            return cls("", (axis.period or "") if axis.span > MONTH else "")
        is_unknown = axis.time.attrs.get(PERIOD) == UNKNOWN
        return cls(axis.step.name, "" if is_unknown else axis.period or "undeclared")

    def require_of(self, axis: TimeAxis, whose: str, *, same_step: bool = False) -> None:
        """Raise unless the values on `axis` average what the fitted ones did.

        `same_step` is for lags and filters, to which the Decembers alone are not monthly data.
        """
        if not any(new := self.of(axis)):
            return
        steps_differ = bool(self.step and new.step) and self.step != new.step
        periods_differ = bool(self.period) and not {*new.period.split()} <= {*self.period.split()}
        is_declared = self.period not in ("", "undeclared")
        if periods_differ or (steps_differ and (same_step or not (is_declared and new.period))):
            fitted = self.period if is_declared else f"{self.step} (undeclared period)"
            cure = "Give both the same step and period, as with resample= or season=."
            raise InputError(
                f"{whose} is for {fitted} data, but the new data holds {axis}. "
                + (cure if axis.period and (is_declared or steps_differ) else DECLARE_PERIOD)
            )


def _are_picked_days(axis: TimeAxis) -> bool:
    """Days that were picked here and there show no step."""
    if not axis.is_dated or not DAY < axis.span <= MONTH:
        return False
    n_consecutive = np.sum(np.diff(np.unique(axis.steps)) == 1)
    return np.ptp(day_of_month(axis.time)) > 3 and n_consecutive <= max(axis.time.size // 2, 1)
