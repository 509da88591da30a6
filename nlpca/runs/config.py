"""The commands' typed options. The defaults, with comments, are in conf/."""

import os
import re
from dataclasses import asdict, dataclass, field, fields
from typing import Any, TypeVar

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigKeyError,
    GrammarParseError,
    InterpolationResolutionError,
    OmegaConfBaseException,
)

from nlpca.errors import InputError
from nlpca.runs.user_network import with_network

Config = TypeVar("Config")


@dataclass
class IndexConfig:
    box: Any  # this and `minus` are checked by box_index
    minus: Any
    name: str | None
    path: str | None
    column: Any
    day_first: bool | None
    century: int | None
    encoding: str
    period: Any
    missing: list[float]
    warm_when_negative: bool


@dataclass
class DataConfig:
    source: str
    path: str | None
    variable: str | None
    lat: list[float] | None
    lon: list[float] | None
    time: list[str | None] | None
    level: Any
    resample: str | None
    duplicates: str | None
    stamps: str | None
    period: Any
    valid_range: bool | None
    cell_area: str | None
    url: str | None
    refresh: bool
    seed: int
    anomalies: bool
    base: list[str] | None
    by_member: bool | None
    season: Any  # this and `detrend` are checked by Preparation
    detrend: Any
    regress_out: Any
    regress_out_lags: Any
    regress_out_degree: int
    running_mean: int
    running_mean_unit: str
    low_pass: float | None
    high_pass: float | None
    filter_length: int | None
    smooth_121: bool
    standardize: bool
    nino_box: str
    event_index: str
    index: IndexConfig


@dataclass
class UncertaintyConfig:
    n_resamples: int
    n_folds: int


@dataclass
class ClassificationConfig:
    enabled: bool
    protocol: str
    lead: int
    dimensions: Any
    drop_neutral: bool
    paper_tables: bool
    seed: int
    ssvm: dict[str, Any]  # checked by SSVM, which is a dataclass itself


@dataclass
class HindcastConfig:
    n_folds: int | None = None
    until: str | None = None


@dataclass
class LibraryConfig:
    path: str | None = None
    variable: str | None = None
    level: Any = None


@dataclass
class PaperConfig:
    citation: str = ""
    values: list[Any] = field(default_factory=list)  # [what it is, its key in metrics.json, value]


@dataclass
class TrainConfig:
    data: DataConfig
    model: dict[str, Any]  # checked by the estimator that `name` picks
    variants: dict[str, dict[str, Any]]
    uncertainty: UncertaintyConfig
    classification: ClassificationConfig
    title: str | None
    overwrite: bool
    hindcast: HindcastConfig = field(default_factory=HindcastConfig)
    library: LibraryConfig = field(default_factory=LibraryConfig)
    scheduler: str | None = None
    paper: PaperConfig = field(default_factory=PaperConfig)
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)  # checked as `data` is
    imports: list[str] = field(default_factory=list)
    repeat: str | None = None


@dataclass
class FileConfig:
    path: str | None
    variable: str | None
    stamps: str | None
    period: Any
    valid_range: bool | None


@dataclass
class RegressionConfig(FileConfig):
    level: Any
    lag: int


@dataclass
class AnalogueConfig:
    of: str | None
    n: int


@dataclass
class EvaluateConfig:
    run: str | None
    format: str
    animations: bool
    data: FileConfig
    forecast: FileConfig
    hindcasts: str | None
    fields: dict[str, dict[str, Any]]  # these two are checked as FileConfig
    forecast_fields: dict[str, dict[str, Any]]
    check_range: bool | None
    analogues: AnalogueConfig
    event_types: int
    regression: RegressionConfig
    false_discovery_rate: float
    maps: dict[str, Any]  # checked by MapStyle
    scheduler: str | None = None
    imports: list[str] = field(default_factory=list)
    moved: dict[str, str | None] = field(default_factory=dict)


def typed(options: DictConfig | dict[str, Any], schema: type[Config]) -> Config:
    """`options` as an instance of `schema`. Unknown keys, even added with `+`, are refused."""
    try:
        config: Any = OmegaConf.to_object(OmegaConf.merge(schema, options))
    except ConfigKeyError as error:
        raise InputError(f"There is no option {error.full_key}. See --help.") from error
    except OmegaConfBaseException as error:
        raise InputError(explain(error)) from error
    _check_flags(asdict(config), options)
    return config


def explain(error: OmegaConfBaseException) -> str:
    """One of OmegaConf's errors in one line."""
    message = f"{error.full_key or 'An option'} is wrong: {str(error).splitlines()[0]}"
    if "ListConfig" in message:
        example = {"lat": "-20,20", "lon": "140,280"}.get(str(error.key), "1991,2020")
        return f"{error.full_key} takes a list in brackets, as in '{error.full_key}=[{example}]'."
    if isinstance(error, InterpolationResolutionError | GrammarParseError):
        message += r". ${...} stands for another option; in a name or a title, write \${...}."
    return message


def literal(options: Any, *, unescaped_only: bool = False) -> Any:
    """Nested options with each "${" escaped, which OmegaConf would take for a reference."""
    if isinstance(options, dict):
        return {key: literal(x, unescaped_only=unescaped_only) for key, x in options.items()}
    if isinstance(options, list):
        return [literal(x, unescaped_only=unescaped_only) for x in options]
    backslashes = r"(?<!\\)((?:\\\\)*)" if unescaped_only else r"(\\*)"
    is_text = isinstance(options, str | os.PathLike)
    return re.sub(backslashes + r"\$\{", r"\1\1\\${", str(options)) if is_text else options


def build(estimator: Any, options: dict[str, Any], where: str) -> Any:
    """`estimator`, a dataclass, made from the `options` under the key `where`.

    `prepare` is not among them, since the options under `data` describe it.
    """
    known = [option.name for option in fields(estimator) if option.name != "prepare"]
    if unknown := sorted(set(options) - set(known)):
        raise InputError(f"There is no option {where}.{unknown[0]}. Use one of {known}.")
    return estimator(**with_network(options))


def _check_flags(converted: dict[str, Any], given: Any, prefix: str = "") -> None:
    """Refuse a truth value that was given as anything else. OmegaConf takes 2 and -1 for true."""
    for key in given:
        if isinstance(converted[key], dict):
            _check_flags(converted[key], given[key], f"{prefix}{key}.")
        elif isinstance(converted[key], bool) and given[key] not in (True, False):
            raise InputError(f"{prefix}{key} must be true or false, not {given[key]!r}.")
