"""The log-likelihood of each trial, or of each sequence for a model that learns."""

from collections.abc import Iterator

import numpy as np

from recoup.models.kernels import Likelihood, bind
from recoup.posterior.posterior import Posterior
from recoup.posterior.table import Floats, Integers, distinct_rows

_CHUNK = 2**18  # numbers in one piece of work


class Pointwise:
    """Units with the same data and parameters are one kind, which is evaluated once."""

    def __init__(self, posterior: Posterior) -> None:
        self._structure = structure = posterior.structure
        if posterior.model.independent_trials:
            block_of_trial = np.repeat(structure.block_of_row, structure.table.weights.astype(int))
            columns = [column for column in posterior.data.values() if isinstance(column, np.ndarray)]
            examples, self.kind_of_unit = distinct_rows(
                [block_of_trial.astype(float), *columns], posterior.rows
            )
            self._block_of_kind = block_of_trial[examples]
            self._likelihood = bind(posterior.model, [posterior.select(slice(n, n + 1)) for n in examples])
        else:
            self._block_of_kind = self.kind_of_unit = np.arange(structure.block_count)
            self._likelihood = posterior.likelihood
        self.repeats: Integers = np.bincount(self.kind_of_unit)

    def chunks(self, values: Floats) -> Iterator[Floats]:
        """From values by (name, draw), log-likelihoods by (kind, draw), for a few kinds at a time."""
        step = max(1, _CHUNK // values.shape[1])
        return (
            self.of_kinds(slice(first, first + step), values) for first in range(0, len(self.repeats), step)
        )

    def of_kinds(self, kinds: slice, values: Floats) -> Floats:
        structure, whole = self._structure, self._likelihood
        blocks, block_of_kind = np.unique(self._block_of_kind[kinds], return_inverse=True)
        theta = structure.restricted(blocks).theta(values)
        return Likelihood(whole.kernel, whole.buffer, whole.spans[kinds]).values(theta[block_of_kind])


def pointwise_log_likelihood(posterior: Posterior, values: Floats) -> Floats:
    """From values by (name, draw), log-likelihoods by (unit, draw).

    Units are the trials, in the data's order, or the structure's blocks if trials are not independent.
    """
    pointwise = Pointwise(posterior)
    by_kind: Floats = np.concatenate(list(pointwise.chunks(values)))
    return by_kind[pointwise.kind_of_unit]
