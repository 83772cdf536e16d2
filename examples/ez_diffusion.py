"""EZ-diffusion (Wagenmakers, van der Maas and Grasman 2007), a closed-form estimator of `wiener`."""

import numpy as np


def ez(data):
    """From the accuracy, and the mean and variance of correct response times. The noise has an SD of 1."""
    correct = data.rt[data.response == 1]
    # The formulas break down at an accuracy of 1 or 1/2, so move it by half a trial there.
    hits = len(correct) - 0.5 * (len(correct) in (len(data), len(data) / 2))
    accuracy = hits / len(data)
    logit = np.log(accuracy / (1 - accuracy))
    drift = (
        np.sign(logit)
        * (logit * (logit * accuracy * (accuracy - 1) + accuracy - 0.5) / correct.var()) ** 0.25
    )
    bound = logit / drift
    decision_time = bound / (2 * drift) * np.tanh(logit / 2)
    return {"drift": drift, "bound": bound, "ndt": correct.mean() - decision_time}
