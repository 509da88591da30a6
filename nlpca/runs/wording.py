"""Numbers, places and lists as they read in a sentence or a table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from nlpca.runs.folders import MAIN_MODEL

SKILL_MEANS = (
    "RMSE is the root mean square error. CRPS, the continuous ranked probability score, is the "
    "error of the whole distribution; lower is better. Brier skill rates the probabilities of the "
    "three phases, from 0 for climatology's to 1 for perfect ones."
)
_UNITS = {"hourly": "hour", "daily": "day", "day": "day", "monthly": "month", "yearly": "year"}


def as_text(value: Any, style: str) -> str:
    """A number in a format's `style`, or a dash if it is undefined."""
    return "-" if pd.isna(value) else format(value, style)


def style_for(values: Any) -> str:
    """Two decimals, or three figures if all values are small, as rain in kg m-2 s-1 is."""
    return "z.2f" if (np.abs(values) > 0.05).any() else "z.3g"


def listing(items: Iterable[object], word: str = "and") -> str:
    """Such as 'a, b and c'."""
    *first, last = map(str, items)
    return f"{', '.join(first)} {word} {last}" if first else last


def counted(count: int, noun: str) -> str:
    """Such as '1 mode' or '1,200 cells'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(counts: Any, step: str) -> str:
    """Such as '20 and 100 days' for [4, 20] of the `step` "5-day". Undated steps are counted."""
    length, _, name = step.replace("quarterly", "3-monthly").rpartition("-")
    amounts, unit = np.ravel(counts) * float(length or 1), _UNITS.get(name, "time step")
    if unit == "hour" and abs(amounts).max() >= 48:
        amounts, unit = amounts / 24, "day"
    text = listing(f"{amount:g}" for amount in amounts)
    return f"{text} {unit}" if text in ("1", "-1") else f"{text} {unit}s"


def fit_title(name: str) -> str:
    """'model' for a run's main fit, and for a variant such as 'variant paper_widths'."""
    return "model" if name == MAIN_MODEL else f"variant {name}"


def options_as_text(options: dict[str, Any]) -> str:
    """Such as 'modal=False, hidden=6'."""
    return ", ".join(f"{key}={value}" for key, value in options.items())


def longitude_as_text(lon: float) -> str:
    """Such as '110°W' for 250 or -110."""
    return "-" if pd.isna(lon) else _degrees(180 - (180 - lon) % 360, "EW")


def box_as_text(lat: Iterable[float], lon: Iterable[float] | None) -> str:
    """Such as '5°S to 5°N, 170°W to 120°W'. Without `lon`, it goes round the globe."""
    across = "all longitudes" if lon is None else " to ".join(map(longitude_as_text, lon))
    return f"{' to '.join(_degrees(edge, 'NS') for edge in lat)}, {across}"


def _degrees(angle: float, sides: str) -> str:
    size = round(abs(float(angle)), 1)
    return f"{size:g}°" if size in (0, 180) else f"{size:g}°{sides[bool(angle < 0)]}"
