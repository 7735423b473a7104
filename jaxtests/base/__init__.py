"""Models, their derivatives, the solver and the batch engine."""
