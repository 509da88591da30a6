"""What the words of an index file declare about its smoothing."""

import re

_ONI = r"(?:\br?oni(?![a-z])|oceanic ni\S+o index)"
_MEAN = r"\b(?:3|three)\W?mo(?:n|nths?)?\W+(?:running|moving|rolling)\W(?:mean|av)"
_INDEX = re.compile(rf"(?P<oni>{_ONI})|ni\S\S?o\W?[1-4](?!\d\d)|\b(?:soi|mei|nao|pdo|dmi)\b")
# Remarks such as "the input to the ONI", "not a 3-month running mean" and "the ONI is made of it".
_REMARK = re.compile(
    rf"\b(?:not?|see|unlike|for|to|of) (?:\w+ ){{0,3}}(?:{_ONI}|{_MEAN}).*|{_ONI}\)? (?:is|uses) .*"
)


def declares_three_month_mean(heading: str, headings: list[str], notes: list[str]) -> bool:
    """Whether the series with this one of a file's `headings` is the ONI, or smoothed like it.

    It is if a running mean is stated, or if the first index named is the ONI or the RONI: in the
    heading, else in the `notes` (titles, footers and the file's name), else in their remarks. If
    a heading names either, the notes are about that series, and say nothing of the others.
    """
    is_headed = re.search(f"{_ONI}|{_MEAN}", _plain(headings))
    text = _plain([heading] if is_headed else [heading, *notes])
    statements = _REMARK.sub("", text)
    first = _INDEX.search(statements) or _INDEX.search(text)
    return bool((first and first["oni"]) or re.search(_MEAN, statements))


def _plain(lines: list[str]) -> str:
    return "\n".join(lines).lower().replace("_", " ")
