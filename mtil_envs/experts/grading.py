"""How good an expert is: its mean return or, where an oracle knows the optimum, its share of that."""

import numpy as np

from mtil_envs.sim.rollout import episode_returns, start_seeds
from mtil_envs.spec.definition import Act, Definition
from mtil_envs.spec.seeds import Purpose


class Examiner:
    """Grades policies on one variant."""

    def __init__(self, definition: Definition, variant: int | None) -> None:
        self._definition, self._variant = definition, variant
        self._oracle = definition.oracle(definition, variant) if definition.oracle else None

    def seeds(self, purpose: Purpose) -> list[int]:
        return start_seeds(self._definition, self._variant, purpose)

    def grade(self, policy: Act, purpose: Purpose) -> tuple[float, np.ndarray]:
        """The grade, and the return on each start state."""
        seeds = self.seeds(purpose)
        returns = episode_returns(self._definition, self._variant, policy, seeds)
        return self._oracle(policy, seeds, returns) if self._oracle else float(returns.mean()), returns


def too_weak_to_score(expert_returns: np.ndarray, random_returns: np.ndarray) -> bool:
    """Whether the expert's paired lead over the random policy is less than that lead's standard deviation."""
    lead = expert_returns - random_returns
    return bool(lead.mean() < lead.std(ddof=1) or not lead.any())
