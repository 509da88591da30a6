"""What a fit remembers of its data's times, so as to refuse new data of another kind."""

from typing import NamedTuple, Self

import numpy as np

from nlpca.errors import InputError
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import DAY
from nlpca.times.periods import DECLARE_PERIOD, PERIOD, UNKNOWN
from nlpca.times.steps import MONTH

_PICKED = "scattered"


class Cadence(NamedTuple):
    """The names of a record's step and period, such as "yearly" and "DJF"; empty if unknown."""

    step: str = ""
    period: str = ""

    @classmethod
    def of(cls, axis: TimeAxis) -> Self:
        if axis.step is None:
            return cls()
        if _are_picked_days(axis):
            return cls("", _PICKED)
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
        if _PICKED in (self.period, new.period) and self._is_submonthly and new._is_submonthly:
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

    @property
    def _is_submonthly(self) -> bool:
        return self.period in ("", _PICKED, "daily") or self.period.endswith(("-day", "-hourly"))


def _are_picked_days(axis: TimeAxis) -> bool:
    """Whether most dates are lone days. Those may just as well stand for pentads or weeks."""
    gaps = np.diff(np.unique(axis.steps))
    return axis.is_submonthly and axis.span <= DAY and 2 * np.sum(gaps == 1) < len(gaps)
