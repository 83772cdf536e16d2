"""Each model's log-likelihood as its equations read, with no care for speed or for far tails."""

import numpy as np
from scipy.integrate import quad
from scipy.special import log_expit, log_softmax
from scipy.stats import norm


def bart(data, gamma, beta, belief):
    total = pumped = survived = 0
    for balloon, (pumps, burst) in enumerate(zip(data.pumps, data.burst)):
        omega = -gamma / np.log(1 - belief(balloon, pumped, survived))
        total += log_expit(-beta * (np.arange(1, pumps + 1) - omega)).sum()
        total += 0 if burst else log_expit(beta * (pumps + 1 - omega))
        pumped, survived = pumped + pumps, survived + pumps - burst
    return total


def bart_2par(data, gamma, beta):
    return bart(data, gamma, beta, lambda balloon, *_: data.p_burst[balloon])


def bart_3stationary(data, gamma, beta, p_belief):
    return bart(data, gamma, beta, lambda *_: p_belief)


def bart_3update(data, gamma, beta, mu):
    return bart_4par(data, gamma, beta, data.alpha_ratio[0] * mu, mu)


def bart_4par(data, gamma, beta, alpha, mu):
    return bart(data, gamma, beta, lambda _, pumped, survived: 1 - (alpha + survived) / (mu + pumped))


def bart_ewmv(data, phi, eta, rho, tau, lam):
    total = pumped = survived = 0
    for pumps, burst in zip(data.pumps, data.burst):
        w = np.exp(-eta * pumped)
        p = w * phi + (1 - w) * (pumped - survived) / pumped if pumped else phi
        earlier = np.arange(pumps + 1)
        utility = (1 - p) - lam * p * earlier + rho * p * (1 - p) * (1 + lam * earlier) ** 2
        total += log_expit(tau * utility[:-1]).sum() + (0 if burst else log_expit(-tau * utility[-1]))
        pumped, survived = pumped + pumps, survived + pumps - burst
    return total


def bandit_random(data, b):
    return np.log(np.where(data.choice == 0, b, 1 - b)).sum()


def bandit_wsls(data, eps):
    follows = (data.choice[1:] == data.choice[:-1]) == (data.reward[:-1] == 1)
    return np.log(0.5) + np.log(np.where(follows, 1 - eps / 2, eps / 2)).sum()


def bandit_rw_kernel(data, rate, beta, rate_c, beta_c):
    value, kernel, total = np.full(2, 0.5), np.zeros(2), 0
    for choice, reward in zip(data.choice, data.reward):
        total += log_softmax(beta * value + beta_c * kernel)[choice]
        value[choice] += rate * (reward - value[choice])
        kernel += rate_c * (np.eye(2)[choice] - kernel)
    return total


def bandit_rw(data, rate, beta):
    return bandit_rw_kernel(data, rate, beta, 0, 0)


def bandit_kernel(data, rate_c, beta_c):
    return bandit_rw_kernel(data, 0, 0, rate_c, beta_c)


def wald_density(t, v, b):
    return b / np.sqrt(2 * np.pi * t**3) * np.exp(-((b - v * t) ** 2) / (2 * t))


def wald_survivor(t, v, b):
    if t <= 0:
        return 1.0
    return norm.cdf((b - v * t) / np.sqrt(t)) - np.exp(2 * v * b) * norm.cdf(-(b + v * t) / np.sqrt(t))


def wiener_density(t, v, a, w):
    """At the lower barrier."""
    u = t / a**2
    if u < 1:
        images = w + 2 * np.arange(-30, 31)
        g = (images * np.exp(-(images**2) / (2 * u))).sum() / np.sqrt(2 * np.pi * u**3)
    else:
        k = np.arange(1, 60)
        g = np.pi * (k * np.sin(k * np.pi * w) * np.exp(-(k**2) * np.pi**2 * u / 2)).sum()
    return np.exp(-v * a * w - v * v * t / 2) * g / a**2


def wiener_survivor(t, v, a, w):
    def either(time):
        return wiener_density(time, v, a, w) + wiener_density(time, -v, a, 1 - w)

    return quad(either, t, np.inf, epsabs=0, epsrel=1e-12)[0]


def over_trials(data, ndt, upper, lower, survivor):
    cut_off = data.rt >= data.deadline
    answered = zip(data.rt[~cut_off], data.response[~cut_off])
    total = sum(np.log((upper if response else lower)(rt - ndt)) for rt, response in answered)
    return total + (cut_off.sum() * np.log(survivor(data.deadline - ndt)) if cut_off.any() else 0)


def cswald_simple(data, drift, bound, ndt, s):
    def survivor(t):
        return wald_survivor(t, drift / s, bound / s)

    return over_trials(data, ndt, lambda t: wald_density(t, drift / s, bound / s), survivor, survivor)


def cswald_crisk(data, drift, bound, ndt, zr, s):
    up, down = (drift / s, bound * (1 - zr) / s), (-drift / s, bound * zr / s)
    return over_trials(
        data,
        ndt,
        lambda t: wald_density(t, *up) * wald_survivor(t, *down),
        lambda t: wald_density(t, *down) * wald_survivor(t, *up),
        lambda t: wald_survivor(t, *up) * wald_survivor(t, *down),
    )


def wiener(data, drift, bound, ndt, zr, s):
    v, a = drift / s, bound / s
    return over_trials(
        data,
        ndt,
        lambda t: wiener_density(t, -v, a, 1 - zr),
        lambda t: wiener_density(t, v, a, zr),
        lambda t: wiener_survivor(t, v, a, zr),
    )


def berm(data, p, w, b, delta):
    if not data.tick:
        y = data.irt - delta
        return np.log(p * w * np.exp(-w * y) + (1 - p) * b * np.exp(-b * y)).sum()

    def g(t):
        u = np.maximum(t - delta, 0)
        return np.maximum(delta - t, 0) + p / w * np.exp(-w * u) + (1 - p) / b * np.exp(-b * u)

    return np.log((g(data.irt - data.tick) - 2 * g(data.irt) + g(data.irt + data.tick)) / data.tick).sum()


def biexponential(data, p, w, b):
    return berm(data, p, w, b, 0)


def exponential(data, w):
    return berm(data, 1, w, w, 0)
