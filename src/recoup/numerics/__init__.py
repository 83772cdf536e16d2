"""Maths for simulators and likelihoods. Each function takes numbers or dual numbers, and vectorises."""

from recoup.numerics.dual import full, value_of
from recoup.numerics.elementary import exp, log, log1p, log_sigmoid, logaddexp, sigmoid, softplus, sqrt

__all__ = [
    "exp",
    "full",
    "log",
    "log1p",
    "log_sigmoid",
    "logaddexp",
    "sigmoid",
    "softplus",
    "sqrt",
    "value_of",
]
