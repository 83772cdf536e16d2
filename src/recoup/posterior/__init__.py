"""Priors, links and formulas, joined with a likelihood into one log density."""
