"""The mixture of actions with the least largest risk. The dual is the least favourable prior."""

import numpy as np
from scipy import sparse

from jaxtests.decision.problems import Pieces, Problem
from jaxtests.optimal.simplex import TOLERANCE, minimise

# Moving more probability than this many times the risk could only hide behind rounding.
_LARGEST_MOVE = 1e6


def improve(
    problem: Problem, loss: np.ndarray, first: Pieces, groups: Pieces
) -> tuple[Pieces, np.ndarray]:
    """The minimax rule among those constant on each group of pieces, and its prior.

    The solver's tolerances are absolute, and risks may be tiny. So the variables are probabilities
    moved away from the action of `first`, the Bayes rule for equal priors, in units of its risk.
    """
    count, (states, actions) = groups.values.max() + 1, loss.shape
    mass = np.array([np.bincount(groups.values, row) for row in problem.mass(groups.edges)])
    taken = np.empty(count, int)
    taken[groups.values] = first.at(groups.edges[1:])
    loss = loss / loss.max()
    risks, sizes = (mass * loss[:, taken]).sum(1), np.maximum(mass.max(0), 1e-300)
    effects = (mass / sizes)[:, :, None] * (loss[:, None] - loss[:, taken, None])
    room = np.minimum(sizes / risks.max(), _LARGEST_MOVE)
    moves = sparse.kron(sparse.eye_array(count), np.ones((1, actions)))
    answer = minimise(
        np.r_[np.zeros(count * actions), 1],
        sparse.block_array([[effects.reshape(states, -1), -np.ones((states, 1))], [moves, None]]),
        np.r_[-risks / risks.max(), room],
        (0, None),
        presolve=True,
        fewer="states or actions",
    )
    moved = answer.x[:-1].reshape(count, actions)
    chances = np.where(moved > TOLERANCE, moved * (risks.max() / sizes)[:, None], 0.0)
    chances[np.arange(count), taken] = 0.0
    stays = 1 - chances.sum(1)
    chances[np.arange(count), taken] = np.where(stays > TOLERANCE, stays, 0.0)
    chances /= chances.sum(1, keepdims=True)
    prior = np.maximum(-answer.ineqlin.marginals[:states], 0.0) + 0.0
    return Pieces(groups.edges, chances[groups.values]), prior / prior.sum()
