"""The classical inspection plan: count the defectives among a fixed number of items."""

import jax.numpy as jnp

from jaxtests import sequential as seq


class SingleSample(seq.Rule):
    items: int
    reject_at: int

    def step(self, defectives, y):
        return defectives + y

    def bounds(self, n):
        is_last = n >= self.items
        return jnp.where(is_last, self.reject_at, -jnp.inf), jnp.where(
            is_last, self.reject_at, jnp.inf
        )
