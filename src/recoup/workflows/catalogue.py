"""The models and methods, described for `recoup models`."""

from recoup.estimators.catalogue import methods
from recoup.models.catalogue import MODELS, find_model
from recoup.models.model import Model, Parameter, Setting
from recoup.posterior.links import link_for
from recoup.workflows.text import aligned, section


def describe_all() -> str:
    models = [
        (m.name, ", ".join(m.parameter_names), ", ".join(c.name for c in m.columns), m.description)
        for m in MODELS.values()
    ]
    lines = section("Models", aligned([("name", "parameters", "columns", ""), *models]))
    lines += section("Methods", aligned((method.name, method.description) for method in methods().values()))
    return "\n".join([*lines[1:], "", "For priors, links and settings: recoup models NAME"])


def describe(name: str) -> str:
    return _describe_method(name) if name in methods() else _describe_model(find_model(name))


def _describe_method(name: str) -> str:
    method = methods()[name]
    settings = [
        (key, "" if field.default is None else str(field.default), field.description or "")
        for key, field in method.settings.model_fields.items()
    ]
    limit = "" if method.hierarchical else "; it cannot fit subject terms"
    table = section("Settings", aligned([("name", "default", ""), *settings]))
    return "\n".join([f"{name}: {method.description}{limit}", *table])


def _describe_model(model: Model) -> str:
    parameters = [(p.name, _range(p), p.prior, link_for(p).name, _with_default(p)) for p in model.parameters]
    columns = [(column.name, column.kind, column.description) for column in model.columns]
    settings = [(s.name, _default(s), _use(s)) for s in model.all_settings.values()]
    trials = "Trials are independent." if model.independent_trials else "The order of the trials matters."
    return "\n".join(
        [
            f"{model.name}: {model.description}".removesuffix(": "),
            trials,
            *section("Parameters", aligned([("name", "range", "prior", "link", ""), *parameters])),
            *section("Data columns", aligned(columns)),
            *section("Design settings", aligned([("name", "default", ""), *settings])),
            *section("Derived quantities", aligned(model.derived.items())),
        ]
    )


def _range(parameter: Parameter) -> str:
    upper = parameter.below or f"{parameter.upper:g}"
    return f"{parameter.lower:g} to {upper}" + (", capped by the data" if parameter.cap else "")


def _with_default(parameter: Parameter) -> str:
    if parameter.fixed is None:
        return parameter.description
    return f"{parameter.description}; fixed at {parameter.fixed:g} unless it gets a prior or a formula"


def _default(setting: Setting) -> str:
    return "required" if setting.default is None else str(setting.default).lower()


def _use(setting: Setting) -> str:
    remarks = [setting.description, *["may be a data column"] * setting.per_trial]
    return "; ".join(filter(None, [*remarks, "" if setting.fitted else "needed to simulate, not to fit"]))
