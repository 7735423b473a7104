"""Generalised linear models, their tests, stepwise selection and scorecards."""
