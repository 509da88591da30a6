"""Choosing a curve, or PCA, from an ensemble over widths and penalties."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

Rule = Literal["consensus", "monahan", "hsieh"]

NMSD_LIMIT = 0.05
# A smaller gain over PCA, as a share of the field's variance, may be float32's rounding.
NEGLIGIBLE_GAIN = 1e-5
LEAST_CANDIDATES = 3
_N_VOTES = 1000
# In standard errors. With a spread of 1, seeds still differed by over 1% NMSD on 36 years of SST.
# With the customary margin of 1, some seeds gave up more than half a point of variance.
_SPREAD_OF_VOTES = 3
_MARGIN = 0.5


class Reason(StrEnum):
    """Why a mode is linear, or how its curve was chosen: the `reason` of `NLPCA.summary()`.

    Attributes
    ----------
    NOISE
        Linear: Gaussian noise with the data's spectrum bends as much.
    ONE_EPISODE
        Linear: the bend is gone without one year or month, which `influential` names.
    TREND
        Linear: the bend is gone without a quadratic trend, so it follows a trend or a step.
    UNEVEN_NOISE
        Linear: the mean may be straight. Noise that is skewed, has heavy tails or grows with PC 1
        can bend as much.
    NO_AGREEMENT
        The networks bend in different ways at every width. Linear, unless the mode is circular or
        the tests against noise show a bend.
    NO_GAIN
        Linear: no network on which the candidates agree explains more than PCA.
    NO_CANDIDATES
        Linear: every network did worse on its held-out samples than on the others.
    LINEAR_WIDTH
        Linear: no width in `hidden` is larger than the bottleneck.
    LIKELIHOOD
        Curved: a mean of the robust settings, weighted by their held-out likelihood.
    GIVEN_WIDTH
        Curved: only one width and penalty were given.
    LARGEST_ROBUST_WIDTH
        Curved: Monahan's rule.
    LEAST_H
        Curved: Hsieh's rule.
    SMALLEST_ROBUST_WIDTH
        Curved: the default rule of a model that nlpca 0.1 stored.

    Examples
    --------
    >>> import nlpca
    >>> model = nlpca.NLPCA(hidden=1, n_surrogates=0).fit(nlpca.lorenz63())
    >>> model.summary()["reason"].item() == nlpca.Reason.LINEAR_WIDTH
    True
    """

    NOISE = "noise"
    ONE_EPISODE = "one_episode"
    TREND = "trend"
    UNEVEN_NOISE = "uneven_noise"
    NO_AGREEMENT = "no_agreement"
    NO_GAIN = "no_gain"
    NO_CANDIDATES = "no_candidates"
    LINEAR_WIDTH = "linear_width"
    LIKELIHOOD = "likelihood"
    GIVEN_WIDTH = "given_width"
    LARGEST_ROBUST_WIDTH = "largest_robust_width"
    LEAST_H = "least_h"
    SMALLEST_ROBUST_WIDTH = "smallest_robust_width"


@dataclass(frozen=True)
class Setting:
    """What the candidates of one width and penalty came to."""

    width: int
    penalty: float
    n_candidates: int = 0
    network: int = -1  # the one that stands for them
    fev: float = np.nan  # that network's or, for a consensus, the median of those that agree
    cost: float = np.nan  # Hsieh's H, under his rule
    largest_nmsd: float = np.nan  # among the candidates that the rule needs to agree
    agreement: float = np.nan  # the share that lie within NMSD_LIMIT of their medoid
    robust: bool = False
    log_likelihood: float = np.nan  # the held-out samples' mean, under the consensus rule
    weight: float = 0.0  # its share in the result


@dataclass(frozen=True)
class Choice:
    """All settings with their weights, which are zero throughout if PCA is chosen, and why."""

    settings: list[Setting]
    reason: Reason

    @property
    def setting(self) -> Setting | None:
        """The setting of greatest weight, or None for PCA."""
        chosen = [setting for setting in self.settings if setting.weight]
        return max(chosen, key=lambda setting: setting.weight, default=None)


def is_candidate(train_error: Any, validation_error: Any) -> Any:
    """Monahan's filter: a network must do no worse on held-out samples than on the others."""
    return validation_error <= train_error


def medoid(nmsd: Tensor) -> int:
    """The network with the least total NMSD to the others."""
    return int(nmsd.sum(1).argmin())


def assess(
    setting: Setting, rule: Rule, candidates: Tensor, nmsd: Tensor, fev: Tensor, cost: Tensor
) -> Setting:
    """Fill in `setting` from its candidates' indices, pairwise NMSD, FEV and H.

    Monahan's rule needs all pairs to agree. The others need two thirds to agree with the medoid.
    """
    centre, count = medoid(nmsd), len(candidates)
    agreeing = nmsd[centre] <= NMSD_LIMIT
    two_thirds = -(-2 * count // 3)
    largest = float(
        nmsd.max() if rule == "monahan" else torch.kthvalue(nmsd[centre], two_thirds)[0]
    )
    best = {"consensus": centre, "monahan": int(fev.argmax()), "hsieh": int(cost.argmin())}[rule]
    return replace(
        setting,
        n_candidates=count,
        network=int(candidates[best]),
        fev=float(fev[agreeing].quantile(0.5) if rule == "consensus" else fev[best]),
        cost=float(cost[best]),
        largest_nmsd=largest if count > 1 else np.nan,
        agreement=float(agreeing.double().mean()),
        robust=largest <= NMSD_LIMIT and count >= LEAST_CANDIDATES,
    )


def pooled(setting: Setting, nmsd: Tensor) -> Setting:
    """`setting` with the agreement of all settings' candidates, given their NMSD from the curve.

    Half of them must agree, not two thirds, since some settings are too stiff to follow the curve.
    """
    largest = float(nmsd.median())
    return replace(
        setting,
        n_candidates=len(nmsd),
        largest_nmsd=largest if len(nmsd) > 1 else np.nan,
        agreement=float((nmsd <= NMSD_LIMIT).double().mean()),
        robust=largest <= NMSD_LIMIT and len(nmsd) >= LEAST_CANDIDATES,
    )


def choose(
    settings: list[Setting],
    rule: Rule,
    *,
    linear_fev: float | None,
    searched: bool,
    bend_shown: bool = False,
    block_scores: np.ndarray | None = None,
    rng: np.random.Generator | None = None,
) -> Choice:
    """Apply `rule`. A width that was given rather than `searched` is used, robust or not.

    `linear_fev` is None where PCA is no substitute, as for an angle. Among several settings, the
    consensus rule needs `rng` and `block_scores`, the (setting, block) held-out log-likelihoods.
    Once the tests against noise have set `bend_shown`, that rule gives a curve even if the networks
    disagree on its course. Their agreement changes with the seed, and so must not decide.
    """

    def taking(weights: dict[int, float], reason: Reason) -> Choice:
        weighted = [replace(each, weight=weights.get(n, 0.0)) for n, each in enumerate(settings)]
        return Choice(weighted, reason)

    if not settings:
        return taking({}, Reason.LINEAR_WIDTH)
    simplest_first = sorted(
        range(len(settings)), key=lambda n: (settings[n].width, -settings[n].penalty)
    )
    if not (usable := [n for n in simplest_first if settings[n].n_candidates]):
        return taking({}, Reason.NO_CANDIDATES)
    least_fev = -np.inf if linear_fev is None else linear_fev + NEGLIGIBLE_GAIN
    gaining = [n for n in usable if settings[n].fev > least_fev]
    if rule != "hsieh":
        robust = [n for n in usable if settings[n].robust]
        must_bend = linear_fev is None or (bend_shown and rule == "consensus")
        if must_bend and searched and gaining and set(gaining).isdisjoint(robust):
            # A mean of curves that run in different ways would be no curve, so one setting serves.
            nearest = max(gaining, key=lambda n: settings[n].agreement * settings[n].n_candidates)
            return taking({nearest: 1.0}, Reason.NO_AGREEMENT)
        if searched and not robust:
            return taking({}, Reason.NO_AGREEMENT)
        usable = robust or usable
    if not (usable := [n for n in usable if n in gaining]):
        return taking({}, Reason.NO_GAIN)

    if rule == "hsieh":
        return taking({min(usable, key=lambda n: settings[n].cost): 1.0}, Reason.LEAST_H)
    if not searched and len(settings) == 1:
        return taking({usable[0]: 1.0}, Reason.GIVEN_WIDTH)
    if rule == "monahan":
        return taking({usable[-1]: 1.0}, Reason.LARGEST_ROBUST_WIDTH)
    if len(usable) == 1:
        return taking({usable[0]: 1.0}, Reason.LIKELIHOOD)
    assert block_scores is not None and rng is not None
    return taking(
        dict(zip(usable, votes(block_scores[usable], rng), strict=True)), Reason.LIKELIHOOD
    )


def votes(block_scores: np.ndarray, rng: np.random.Generator) -> list[float]:
    """How often each setting wins, from (setting, block) scores with the simplest setting first.

    The winner is the simplest setting within half a standard error of the best. Near a tie, the
    seed would decide that. So the rule is applied to many perturbed copies of the mean scores,
    and the shares of wins, which change smoothly with the data, weigh the settings.
    """
    n_settings, n_blocks = block_scores.shape
    covariance = np.cov(block_scores - block_scores.mean(0)) / n_blocks
    variances = covariance.diagonal()
    errors = np.sqrt((variances[:, None] + variances - 2 * covariance).clip(min=0))
    means = rng.multivariate_normal(
        block_scores.mean(1), _SPREAD_OF_VOTES**2 * covariance, _N_VOTES, check_valid="ignore"
    )
    near_best = means >= means.max(1, keepdims=True) - _MARGIN * errors[means.argmax(1)]
    return (np.bincount(near_best.argmax(1), minlength=n_settings) / _N_VOTES).tolist()
