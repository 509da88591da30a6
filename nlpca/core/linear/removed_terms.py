"""The terms, such as an annual cycle and a trend, that were fitted to a record and taken out.

Two unrelated fields that lost the same terms are more alike than chance would have them: they have
less room to differ in, and in both the rest of the record mirrors any block of it. So surrogates
must lose those terms too, and each fold must fit them again.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

_NEGLIGIBLE = 0.1  # of a term's variance; if the PCs explain no more, no mode is made of that term
_ROUNDING = 1e-12


@dataclass(frozen=True)
class RemovedTerms:
    """Some rows and their (row, term) terms: first the whole record's, and then each member's."""

    groups: list[tuple[np.ndarray, Tensor]]

    @classmethod
    def among(cls, terms: Tensor, pcs: Tensor, members: np.ndarray) -> Self:
        """Those of the (sample, term) candidates that the (sample, pc) PCs lack.

        Users prepare fields with tools that leave no record. A term that the PCs lack by chance
        does no harm here.
        """
        each = [np.flatnonzero(members == member) for member in np.unique(members)]
        groups = []
        for rows in [np.arange(len(members)), *each] if len(each) > 1 else each:
            own = terms[rows]
            explained = (pcs[rows] @ (torch.linalg.pinv(pcs[rows]) @ own)).square().sum(0)
            groups.append((rows, own[:, explained < _NEGLIGIBLE * own.square().sum(0)]))
        return cls(groups)

    def taken_from(self, series: Tensor, used: Tensor | None = None) -> Tensor:
        """(..., sample, pc) series less their fit to the terms, in the `used` rows or in all."""
        left = series.clone()
        for rows, terms in self.groups:
            known = terms if used is None else terms * used[rows, None]
            inverse = torch.linalg.pinv(known.T @ known, rtol=_ROUNDING, hermitian=True)
            left[..., rows, :] -= known @ (inverse @ known.T @ left[..., rows, :])
        return left if used is None else left[..., used, :]

    def put_back(self, series: Tensor, steps: np.ndarray) -> Tensor:
        """(sample, pc) series with as much of the terms as makes them most like red noise.

        Taking out a term leaves its quick changes behind, with the opposite sign. A fit to the
        series' innovations (generalised least squares) finds them.
        """
        restored = series.clone()
        for rows, terms in self.groups:
            own, later = restored[rows], np.flatnonzero(np.diff(steps[rows]) == 1) + 1
            memory = (own[later] * own[later - 1]).sum() / own.square().sum()
            design, innovations = (x[later] - memory * x[later - 1] for x in (terms, own))
            restored[rows] -= terms @ (torch.linalg.pinv(design, rtol=_ROUNDING**0.5) @ innovations)
        return restored
