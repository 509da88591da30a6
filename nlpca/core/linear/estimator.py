"""Principal component analysis as an estimator on rows."""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from nlpca.core.devices import choose_device
from nlpca.core.estimator import Lagging, Rows, Timing
from nlpca.core.linear.eof import EOFBasis, leading_eofs, movable_work
from nlpca.core.linear.varimax import varimax
from nlpca.core.signs import mode_signs
from nlpca.memory import require_memory
from nlpca.threads import threads_for


@dataclass(kw_only=True, eq=False)
class EOFEstimator:
    """The leading EOFs of centred rows, rotated if asked. It is a `RowEstimator`.

    Attributes
    ----------
    basis_ : EOFBasis
        The EOFs, never rotated or standardised.
    rotation_ : Tensor of shape (mode, EOF), or None
        The orthogonal matrix from the EOFs' loadings to the rotated modes'.
    next_scores_ : Tensor of shape (sample, 1), or None
        With `find_next`, those of the first EOF that was not kept, which tell whether the last one
        is distinct. It has no column if the data has no further mode.
    """

    n_modes: int
    device: str = "auto"
    varimax: bool = False
    standardize: bool = False
    find_next: bool = False
    basis_: EOFBasis = field(init=False, repr=False)
    rotation_: Tensor | None = field(default=None, init=False, repr=False)
    next_scores_: Tensor | None = field(default=None, init=False, repr=False)

    @property
    def scores_(self) -> Tensor:
        return self._from_pcs(self.basis_.scores)

    @property
    def variances_(self) -> Tensor:
        """The variance of the rows that each mode explains."""
        variances = self.basis_.variances
        return variances if self.rotation_ is None else self.rotation_.square() @ variances

    @property
    def loadings_(self) -> Tensor:
        """(mode, feature) covariances of the rows with each mode's standardised scores."""
        loadings = self.basis_.variances.sqrt()[:, None] * self.basis_.patterns
        return loadings if self.rotation_ is None else self.rotation_ @ loadings

    @property
    def components_(self) -> Tensor:
        """`loadings_` scaled to unit length."""
        if self.rotation_ is None:
            return self.basis_.patterns
        return self.loadings_ / self.variances_.sqrt()[:, None]

    def fit(self, rows: Rows, timing: Timing) -> Self:
        count = self.n_modes
        device = choose_device(self.device, work=movable_work(rows, count))
        with threads_for(rows.shape[0] * rows.shape[1] * count):
            found = leading_eofs(rows, count + self.find_next, device)
        self.basis_ = replace(
            found,
            patterns=found.patterns[:count],
            scores=found.scores[:, :count].contiguous(),
            variances=found.variances[:count],
            total_variance=found.total_variance + timing.omitted_variance,
        )
        self.next_scores_ = found.scores[:, count:].clone() if self.find_next else None
        self.rotation_ = None
        if self.varimax:
            self._rotate(timing.lagging)
        return self

    def transform(self, rows: Rows) -> Tensor:
        return self._from_pcs(self.basis_.project(rows))

    def inverse_transform(self, scores: Tensor) -> Tensor:
        patterns = (self.loadings_ if self.standardize else self.components_)[: scores.shape[1]]
        return scores.to(patterns.device) @ patterns

    def flip_signs(self, signs: Tensor) -> None:
        basis, signs = self.basis_, signs.to(self.basis_.patterns.device)
        if self.rotation_ is not None:
            self.rotation_ = self.rotation_ * signs[:, None]
        else:
            self.basis_ = replace(
                basis, patterns=basis.patterns * signs[:, None], scores=basis.scores * signs
            )

    def _rotate(self, lagging: Lagging | None) -> None:
        """Set `rotation_`, with the modes in order of variance and the usual rule for signs."""
        loadings = self.loadings_
        if lagging is not None:  # the features are PCs, but it is the maps that should be simple
            n_maps, n_cells = len(loadings) * len(lagging.lags), lagging.patterns.shape[1]
            cure = "Use fewer modes or lags."
            require_memory(32.0 * n_maps * n_cells, f"Rotating {n_maps:,} maps", cure)
            maps = loadings.reshape(n_maps, -1) @ lagging.patterns.to(loadings.device)
            loadings = maps.view(len(loadings), -1)
        rotation = torch.from_numpy(varimax(loadings.cpu().numpy())).to(loadings.device)
        order = (rotation.square() @ self.basis_.variances).argsort(descending=True, stable=True)
        self.rotation_ = (rotation * mode_signs(rotation @ loadings)[:, None])[order]

    def _from_pcs(self, pcs: Tensor) -> Tensor:
        if self.rotation_ is None and not self.standardize:
            return pcs
        scores = pcs / self.basis_.variances.sqrt()
        if self.rotation_ is not None:
            scores = scores @ self.rotation_.T
        return scores if self.standardize else scores * self.variances_.sqrt()
