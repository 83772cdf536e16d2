"""The peers' samplers, compiled once. Each maps (data, kept draws, seed) to draws by name."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import nutpie
import pymc as pm

from benchmarks.pymc_models import PEERS, decisions

WARMUP = 200
DRAWS = 1500

Sampler = Callable[[Any, int, int], dict[str, Any]]


def nutpie_samplers(
    row: str, data_sets: Sequence[Any], names: Sequence[str]
) -> Iterator[tuple[str, Sampler]]:
    peer = PEERS[row]
    with pm.Model() as model:
        arrays = peer.reduce(data_sets[0])
        peer.build(SimpleNamespace(**{name: pm.Data(name, array) for name, array in arrays.items()}))
    compiled = nutpie.compile_pymc_model(model, var_names=names)

    def sample(data: Any, draws: int, seed: int, options: dict[str, Any]) -> dict[str, Any]:
        trace = nutpie.sample(
            compiled.with_data(**peer.reduce(data)),
            chains=1,
            tune=WARMUP,
            draws=draws,
            seed=seed,
            progress_bar=False,
            return_raw_trace=True,  # which spares the conversion to ArviZ's format
            **options,
        )
        chain = trace.get_arrow_trace()[0][0]
        return {name: chain.column(name).to_numpy()[WARMUP:] for name in names}

    sample(data_sets[0], 1, 1, {})  # whatever is compiled on first use
    for options in peer.options:
        yield f"nutpie, {options['adaptation']}", partial(sample, options=options)


def numpyro_samplers(
    row: str, data_sets: Sequence[Any], names: Sequence[str]
) -> Iterator[tuple[str, Sampler]]:
    """bart_4par: the whole chain in one jit, in float32, with a dense metric and data padded to one shape."""
    import jax
    import jax.numpy as jnp
    from numpyro.infer.hmc import hmc

    longest = max(len(decisions(data)["stop"]) for data in data_sets)

    def natural(position: Any) -> dict[str, Any]:
        gamma, beta, ratio, mu = jax.nn.sigmoid(position).T
        return {"gamma": 10 * gamma, "beta": 10 * beta, "alpha": 40 * ratio * mu, "mu": 40 * mu}

    def potential(position: Any, rows: dict[str, Any]) -> Any:
        at = SimpleNamespace(**natural(position), **rows)
        omega = -at.gamma / jnp.log((at.alpha + at.successes) / (at.mu + at.pumps))
        x = at.beta * (at.opportunity - omega[at.balloon])
        jacobian = (position - 2 * jax.nn.softplus(position)).sum() + jnp.log(at.mu)
        return -(at.stop * x - at.real * jax.nn.softplus(x)).sum() - jacobian

    @jax.jit
    def chain(rows: dict[str, Any], draws: int, seed: int) -> dict[str, Any]:
        begin, step = hmc(partial(potential, rows=rows))
        state = begin(
            jnp.array([-2.0, -2.0, 0.0, 0.0]), WARMUP, dense_mass=True, rng_key=jax.random.key(seed)
        )

        def advance(index: int, carry: Any) -> Any:
            state = step(carry[0])
            return state, carry[1].at[index].set(state.z)

        positions = jax.lax.fori_loop(0, WARMUP + draws, advance, (state, jnp.zeros((WARMUP + DRAWS, 4))))[1]
        return natural(positions[WARMUP:])

    def sample(data: Any, draws: int, seed: int) -> dict[str, Any]:
        rows = decisions(data)
        rows["real"] = np.ones(len(rows["stop"]))
        for name in ("balloon", "opportunity", "stop", "real"):
            rows[name] = np.pad(rows[name], (0, longest - len(rows[name])))
        return {name: np.asarray(values)[:draws] for name, values in chain(rows, draws, seed).items()}

    sample(data_sets[0], 1, 0)  # compiles
    yield "NumPyro", sample
