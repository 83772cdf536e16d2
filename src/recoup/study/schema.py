"""The keys of a study file and their types. What the values mean is checked where they are used."""

import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, InstanceOf, ValidationError

from recoup.errors import RecoupError, unknown
from recoup.estimators.method import Method
from recoup.models.model import Model
from recoup.posterior.hypotheses import Rule
from recoup.study.goals import MAX_REPLICATES, PrecisionTable, SolveTable, Whole
from recoup.study.outputs import Outputs

Checked = TypeVar("Checked", bound=BaseModel)
Number = float | str
Texts = Annotated[
    list[str],
    BeforeValidator(lambda v: [v] if isinstance(v, str) else list(v) if isinstance(v, tuple) else v),
]
Probability = Annotated[float, Field(gt=0.5, lt=1)]


_STRICT = ConfigDict(extra="forbid", strict=True)


def _short_for(key: str) -> BeforeValidator:
    """A plain value stands for a table with that one key."""
    return BeforeValidator(lambda value: value if isinstance(value, dict | None) else {key: value})


class HypothesisTable(BaseModel):
    model_config = _STRICT

    test: str
    rule: Rule | None = None
    threshold: Probability | None = None
    rope: float | None = Field(default=None, gt=0)
    bayes_factor: float | None = Field(default=None, gt=1)


class FitTable(BaseModel):
    """Any other key is a setting of the method."""

    model_config = ConfigDict(extra="allow", strict=True)

    model: str | InstanceOf[Model] | None = None
    method: str | InstanceOf[Method] | Callable[..., Any] = "auto"
    priors: dict[str, str] = {}
    fixed: dict[str, Number] = {}
    start: dict[str, Number] = {}
    formula: Texts | None = None
    links: dict[str, str] = {}
    design: dict[str, Any] = {}
    resets: Texts = []
    hypotheses: dict[str, Annotated[HypothesisTable, _short_for("test")]] = {}
    threshold: Probability = 0.95
    derived: dict[str, str] = {}
    targets: dict[str, Number] = {}
    loo: bool = False
    two_stage: bool = False
    exclude: Texts = []


class FileTable(BaseModel):
    """A data file, with the reader's options."""

    model_config = _STRICT

    file: Texts
    columns: dict[str, str] = {}
    derive: dict[str, str] = {}
    where: Texts = []
    milliseconds: bool = False
    encoding: str = "utf-8"
    decimal: str | None = None


class PilotTable(FileTable):
    fit: FitTable = FitTable()
    uncertainty: bool = False


class ContaminantTable(BaseModel):
    model_config = _STRICT

    rate: Number
    time: Number | None = None
    column: str | None = None


class GenerateTable(BaseModel):
    model_config = _STRICT

    model: str | InstanceOf[Model]
    design: dict[str, Any] = {}
    truth: dict[str, Number] | str = {}
    formula: Texts = []
    links: dict[str, str] = {}
    pilot: Annotated[PilotTable | None, _short_for("file")] = None
    lapses: Annotated[ContaminantTable | None, _short_for("rate")] = None
    contaminants: Annotated[ContaminantTable | None, _short_for("rate")] = None


class StudyFile(Outputs):
    title: str = ""
    seed: int | None = Field(default=None, ge=0, lt=2**63, strict=True)
    replicates: Whole = Field(default=100, ge=1, le=MAX_REPLICATES, strict=True)
    generate: dict[str, Any]
    grid: dict[str, list[Any]] = Field(default_factory=dict)
    fit: dict[str, FitTable] = Field(default_factory=dict)
    solve: SolveTable | None = None
    precision: PrecisionTable | None = None


def validate(schema: type[Checked], document: Any, also_valid: Mapping[str, Any] = {}) -> Checked:
    """Pydantic's first complaint, as a message that names the key and the nearest valid one."""
    try:
        return schema.model_validate(document)
    except ValidationError as failure:
        # A misspelt key is the likely cause of a missing one. In a union, the deepest complaint says most.
        error = max(
            failure.errors(), key=lambda error: (error["type"] == "extra_forbidden", len(error["loc"]))
        )
    keys, table, value = [], schema, document
    for key in error["loc"]:
        if isinstance(value, list) and isinstance(key, int):
            value = value[key]
        elif isinstance(value, Mapping) and (key in value or error["type"] == "missing"):
            value = value.get(key)
        else:
            continue  # it names a member of a union
        keys.append(str(key))
        if key in table.model_fields and len(keys) < len(error["loc"]):
            table = _inner_table(table.model_fields[str(key)].annotation) or table
    if error["type"] == "extra_forbidden":
        problem = str(unknown("key", keys[-1], [*table.model_fields, *also_valid]))
    elif error["type"] == "missing":
        problem = "is required"
    elif error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    else:
        expected = (
            "a table"
            if error["type"] in ("model_type", "dict_type")
            else error["msg"].removeprefix("Input should be ")
        )
        problem = f"must be {expected}, not {error['input']!r:.60}" if expected != error["msg"] else expected
    raise RecoupError(f"{'.'.join(keys)}: {problem}" if keys else problem)


def _inner_table(annotation: Any) -> Any:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_inner_table, typing.get_args(annotation))), None)
