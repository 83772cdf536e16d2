"""The checks behind the status of a fit by Markov chains."""

import numpy as np

from recoup.estimators import mixing
from recoup.estimators.method import Draws, Problem
from recoup.posterior.posterior import Posterior
from recoup.posterior.table import Floats

MIN_ESS = 400  # a Monte Carlo error of 5% of the posterior SD
MAX_RHAT = 1.01
MAX_DIVERGENT_SHARE = 0.005
# Among hundreds of subjects, some would miss the limits above by chance alone.
MIN_SUBJECT_ESS = 100
MAX_SUBJECT_RHAT = 1.05


def judge_chains(
    method: str, posterior: Posterior, values: Floats, log_likelihood: Floats, divergences: int | None = None
) -> Draws:
    """From values by (name, chain, draw), draws with their R-hat and ESS (Vehtari et al. 2021)."""
    names, (_, chains, length) = posterior.structure.names, values.shape
    halves = values if chains > 1 else values[:, 0, length % 2 :].reshape(len(values), 2, -1)
    moving = np.flatnonzero(np.ptp(halves, axis=(1, 2)) > 0)
    group = moving[moving < len(names)]
    ess, rhat, ess_tail = np.zeros(len(values)), np.full(len(values), np.inf), np.zeros(len(names))
    with np.errstate(all="ignore"):
        if group.size and halves.shape[2] >= mixing.FEWEST_DRAWS:
            ess[moving], rhat[moving] = mixing.bulk_ess_and_rhat(halves[moving])
            ess_tail[group] = mixing.tail_ess(halves[group])
    for name in posterior.pinned:
        index = names.index(name)
        ess[index], ess_tail[index], rhat[index] = chains * length, chains * length, 1.0

    is_group = np.arange(len(values)) < len(names)
    labels = [
        *names,
        *(
            f"{term} of {subject}"
            for term in posterior.structure.varying_names
            for subject in posterior.structure.subjects.levels
        ),
    ]
    worst_rhat = int(np.argmax((rhat - 1) / (np.where(is_group, MAX_RHAT, MAX_SUBJECT_RHAT) - 1)))
    worst_ess = int(np.argmin(ess / np.where(is_group, MIN_ESS, MIN_SUBJECT_ESS)))
    problem = None
    if divergences and divergences > MAX_DIVERGENT_SHARE * chains * length:
        problem = Problem("divergences", f"{divergences} of {chains * length} transitions diverged")
    elif not rhat[worst_rhat] <= (MAX_RHAT if is_group[worst_rhat] else MAX_SUBJECT_RHAT):
        problem = Problem("high_rhat", f"R-hat of {labels[worst_rhat]} is {rhat[worst_rhat]:.3f}")
    elif not ess[worst_ess] >= (MIN_ESS if is_group[worst_ess] else MIN_SUBJECT_ESS):
        problem = Problem("low_ess", f"ESS of {labels[worst_ess]} is {ess[worst_ess]:.0f}")
    flat = values.reshape(len(values), -1)
    return Draws(
        method,
        flat,
        log_likelihood.ravel(),
        ess[is_group],
        ess_tail,
        rhat[is_group],
        None,
        chains,
        divergences,
        problem,
    )
