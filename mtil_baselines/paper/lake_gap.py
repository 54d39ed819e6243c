"""The two sides of Theorem 4 on the lake, exactly: the KL and the imitation gap of a softmax policy."""

import numpy as np
from scipy.special import log_softmax

from mtil_envs.families.lake_physics import CELLS, DIRECTION, NEIGHBOUR, LakeOracle, encode
from mtil_envs.policies.policy import Policy
from mtil_envs.spec.definition import Act, Definition
from mtil_envs.spec.simulator import Params

GAMMA = 0.99  # Table 3's


def _transitions(params: Params) -> np.ndarray:
    """The chance of each next cell, as (cell, action, next cell)."""
    chances = params["p_intended"], params["p_clockwise"], 1 - params["p_intended"] - params["p_clockwise"]
    return np.einsum("s,ascn->can", chances, np.eye(CELLS)[NEIGHBOUR[DIRECTION]])


def exact_kl_and_gap(
    params: Params, expert_actions: np.ndarray, logits: np.ndarray, gamma: float = GAMMA
) -> tuple[float, float]:
    """The KL over the expert's discounted visits, and the difference in discounted value, both from the start cell."""
    transitions, cells = _transitions(params), np.arange(CELLS)
    log_probabilities = log_softmax(np.asarray(logits, float), axis=1)

    def visits(moves: np.ndarray) -> np.ndarray:
        return np.linalg.solve((np.eye(CELLS) - gamma * moves).T, cells == params["start"])

    expert_moves = transitions[cells, expert_actions]
    learner_moves = np.einsum("ca,can->cn", np.exp(log_probabilities), transitions)
    kl = (1 - gamma) * visits(expert_moves) @ -log_probabilities[cells, expert_actions]
    expert_value, learner_value = (visits(m) @ m[:, int(params["goal"])] for m in (expert_moves, learner_moves))
    return max(0.0, float(kl)), float(abs(expert_value - learner_value))


def lake_columns(definition: Definition, target: int, expert: Act, policy: Act) -> dict[str, float]:
    """For a score on the lake, of a policy that has logits."""
    if definition.oracle is not LakeOracle or not isinstance(policy, Policy):
        return {}
    params = definition.family.params(target)
    cells = encode(np.arange(CELLS), params["goal"])
    return dict(
        zip(("exact_kl", "exact_gap"), exact_kl_and_gap(params, expert(cells), policy.raw_outputs(cells)), strict=True)
    )
