"""An NLPCA's tables of format 2, brought to format 3. What was not measured then stays unknown."""

import numpy as np
import xarray as xr

from nlpca.groups import Groups
from nlpca.models.nlpca.tables import verdict


def update_tables(tables: Groups) -> None:
    """Change the tables in place. The mean's bend was not tested, and counts are of one setting."""
    summary, test, widths = (tables[name] for name in ("summary", "significance", "widths"))
    linear = summary["linear"]
    test["p_mean_bend"] = xr.full_like(test["p_value"], np.nan)
    for table in (summary, test):
        table["least_bend"] = test["p_mean_bend"]
        pairs = zip(test["p_value"].values, linear.values, strict=True)
        table["verdict"] = "mode", [verdict(p, linear=is_line) for p, is_line in pairs]
    summary["shape"], summary["n_settings"] = test["shape"], (~linear).astype(int)
    # A line was called robust, though no network stood behind it.
    for table, is_line in ((summary, linear), (widths, widths["width"] <= summary["dimensions"])):
        table["robust"] = table["robust"] & ~is_line
        for name in ("agreement", "largest_nmsd"):
            table[name] = table[name].where(~is_line)
