"""Rules and models that several test files use."""

import json
from pathlib import Path

import jax.numpy as jnp

import jaxtests as jt
from jaxtests import sequential as seq

R_VALUES = json.loads((Path(__file__).parent / "r_values.json").read_text())

COIN, NORMAL, POISSON = jt.models.bernoulli(), jt.models.normal(sd=1.0), jt.models.poisson()
INSPECTION = seq.sprt(COIN, h0={"p": 0.05}, h1={"p": 0.15}, alpha=0.05, beta=0.10)


class Walk(seq.Rule):
    low: float = -3.0
    high: float = 5.0

    def step(self, position, y):
        return position + 2 * y - 1

    def bounds(self, n):
        return self.low, self.high


class Streak(seq.Rule):
    """Rejects at three ones in a row: its state is not a sum."""

    def step(self, run, y):
        return jnp.where(y == 1, run + 1, 0)

    def bounds(self, n):
        return -jnp.inf, 3
