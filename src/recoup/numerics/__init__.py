"""Maths for simulators and likelihoods. Each function takes numbers or dual numbers, and vectorises."""

from recoup.numerics.draws import uniforms
from recoup.numerics.dual import full, value_of
from recoup.numerics.elementary import (
    exp,
    expm1,
    log,
    log1p,
    log_sigmoid,
    logaddexp,
    sigmoid,
    sin_pi,
    softplus,
    sqrt,
)
from recoup.numerics.normal import erfcx, log_ndtr
from recoup.numerics.quadrature import fewer_rows
from recoup.numerics.special import log_softmax

__all__ = [
    "erfcx",
    "exp",
    "expm1",
    "fewer_rows",
    "full",
    "log",
    "log1p",
    "log_ndtr",
    "log_sigmoid",
    "log_softmax",
    "logaddexp",
    "sigmoid",
    "sin_pi",
    "softplus",
    "sqrt",
    "uniforms",
    "value_of",
]
