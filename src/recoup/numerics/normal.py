"""Tails of the normal distribution, free of branches so that loops over them vectorise."""

import math

from recoup.numerics.elementary import differentiable, exp, log, log1p, polynomial

# (x + 4) erfcx(x) as a polynomial in (x - 4) / (x + 4), through 22 Chebyshev points.
_ERFCX_SERIES = (
    *(2.845777467132251e-10, -8.623492880969132e-09, 7.231975946691987e-10, 1.0670130275362857e-07),
    *(-7.57421278414862e-08, -8.223652366675742e-07, 1.4246600917926605e-06, 4.674603923675233e-06),
    *(-1.886125175868638e-05, -3.624661258673423e-06, 0.0001768129723057041, -0.00045505626172326444),
    *(-0.0002809589027232773, 0.00611205641582098, -0.02637005333530504, 0.07638151481492944),
    *(-0.17401093724027128, 0.33085158788403357, -0.5408538313132265, 0.773208702265087),
    *(-0.9765487290808821, 1.0959956610004917),
)


@differentiable(lambda x, value: 2 * x * value - 2 / math.sqrt(math.pi))
def erfcx(x: float) -> float:
    """exp(x^2) erfc(x), which does not underflow in the upper tail."""
    inverse = 1.0 / (abs(x) + 4.0)
    z = 1.0 - 8.0 * inverse
    value = inverse * polynomial(z, _ERFCX_SERIES)
    return 2.0 * exp(x * x) - value if x < 0.0 else value


@differentiable(lambda x, value: math.sqrt(2 / math.pi) / erfcx(-x * math.sqrt(0.5)))
def log_ndtr(x: float) -> float:
    """The logarithm of the standard normal distribution function, accurate in both tails."""
    scaled_tail = 0.5 * erfcx(abs(x) * math.sqrt(0.5))
    return log(scaled_tail) - 0.5 * x * x if x < 0.0 else log1p(-scaled_tail * exp(-0.5 * x * x))
