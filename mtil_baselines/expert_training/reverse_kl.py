"""PPO with the paper's reverse-KL objective (appendix F.2), for discrete actions."""

from typing import Any

import torch
from stable_baselines3 import PPO


def reverse_kl_objective(
    log_probs: torch.Tensor, old_log_probs: torch.Tensor, actions: torch.Tensor, advantages: torch.Tensor, beta: float
) -> torch.Tensor:
    """mean(pi(a) / pi_old(a) * A - beta * KL(pi || pi_old)), with the KL summed exactly over all actions."""
    log_ratios = log_probs - old_log_probs
    ratios = log_ratios.gather(1, actions[:, None])[:, 0].exp()
    kl = (log_probs.exp() * log_ratios).sum(dim=1)
    return (ratios * advantages - beta * kl).mean()


class ReverseKLPPO(PPO):
    """Stable-Baselines3 has no hook for the loss, so this replaces the update and keeps the rest."""

    def __init__(self, *args: Any, beta: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.beta = beta

    def train(self) -> None:
        policy, buffer = self.policy, self.rollout_buffer
        self._update_learning_rate(policy.optimizer)
        observations = torch.as_tensor(buffer.observations).flatten(0, 1)
        actions = torch.as_tensor(buffer.actions).flatten().long()
        advantages = torch.as_tensor(buffer.advantages).flatten()
        returns = torch.as_tensor(buffer.returns).flatten()
        with torch.no_grad():
            old_log_probs = self._log_probs(observations)

        for _ in range(self.n_epochs):
            for rows in torch.randperm(len(actions)).split(self.batch_size):
                log_probs = self._log_probs(observations[rows])
                normalized = (advantages[rows] - advantages[rows].mean()) / (advantages[rows].std() + 1e-8)
                objective = reverse_kl_objective(log_probs, old_log_probs[rows], actions[rows], normalized, self.beta)
                entropy = -(log_probs.exp() * log_probs).sum(dim=1).mean()
                value_loss = (policy.predict_values(observations[rows])[:, 0] - returns[rows]).square().mean()
                policy.optimizer.zero_grad()
                (self.vf_coef * value_loss - objective - self.ent_coef * entropy).backward()
                torch.nn.utils.clip_grad_norm_(policy.parameters(), self.max_grad_norm)
                policy.optimizer.step()

    def _log_probs(self, observations: torch.Tensor) -> torch.Tensor:
        return self.policy.action_net(self.policy.mlp_extractor.forward_actor(observations)).log_softmax(dim=1)
