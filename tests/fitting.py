"""Shortcuts from data to a posterior and to its summary."""

import numpy as np

from recoup.execution.summary import summarise
from recoup.models.catalogue import find_model
from recoup.posterior.posterior import Posterior
from recoup.posterior.table import Table
from recoup.study.fit import AppliedFit, read_fit
from recoup.study.schema import FitTable


def prepare(model, data, **keys):
    model = find_model(model)
    data = {name: np.asarray(values) for name, values in data.items()}
    own = {column.name for column in model.columns}
    rows = len(data[model.columns[0].name])
    table = Table.of({name: values for name, values in data.items() if name not in own}, rows)
    applied = AppliedFit(read_fit(model, FitTable(**keys)), table)
    return applied, Posterior(applied.prior, data)


def fit_record(model, data, seed=0, **keys):
    applied, posterior = prepare(model, data, **keys)
    return summarise(applied, posterior, applied.fit.estimate(posterior, np.random.default_rng(seed)))


def by_name(record, statistic):
    return dict(zip(record.labels["parameter"], record.values[statistic]))
