"""Fitting one generalised linear model of any size.

The solver runs on the host, autodiff runs on the linear predictor of a block of rows, and BLAS
assembles X'WX. So no kernel depends on the number of columns.
"""
