"""A run's numbers beside those of the paper that it repeats."""

import re
from collections.abc import Iterator

from nlpca.report.classification_text import paper_conclusion
from nlpca.report.document import Part, Section, Table
from nlpca.runs.results import Results
from nlpca.runs.run import flat
from nlpca.runs.wording import as_text


def section(results: Results) -> Section:
    return Section("How does it compare with the paper?", _parts(results))


def _parts(results: Results) -> Iterator[Part]:
    """The paper's keys name metrics, or single numbers among the results."""
    paper, ours, rows, verdicts = results.run.config.paper, flat(results.run.metrics), [], []
    for label, key, value in paper.values:
        group, _, name = key.partition(".")
        if key not in ours and name in results.get(group, ()):
            ours[key] = results[group][name].item()
        if re.search(r"(fev|error|share_\w+)$", key):
            theirs, style = f"{100 * value:g}%", ".1%"
        else:
            theirs, style = f"{value:g}", "z.2f" if isinstance(value, float) else "g"
        rows.append({"": label, "the paper": theirs, "here": as_text(ours.get(key), style)})
        if rows[-1]["here"] != "-":
            rows[-1]["near"] = near = abs(ours[key] - value) <= abs(value) / 10
            verdicts.append(near)
    if not rows:
        return
    yield from paper_conclusion(results.run.metrics)
    yield (
        f"Of the paper's {len(rows)} values, this run gives {len(verdicts)}, and comes near to "
        f"{sum(verdicts) or 'none'} of them."
    )
    yield Table(f"Beside {paper.citation}. Near is within a tenth of its value.", rows)
