"""The paper's Figure 9: the clipped objective against the reverse KL, on the discrete cheetah."""

from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure
from scipy.special import entr, softmax

from mtil_baselines.expert_training.ppo import Round
from mtil_envs.registry import lookup
from mtil_envs.sim.rollout import episode_returns, start_seeds
from mtil_envs.spec.seeds import Purpose

_DEFINITION = lookup("CheetahRunDiscrete")
_EPISODES = 10
BETAS = (None, _DEFINITION.training.nominal.beta, _DEFINITION.training.paper.beta)


def learning_curve(beta: float | None, seed: int, steps: int) -> pd.DataFrame:
    """From scratch with the shipped recipe: the greedy policy's return, and the entropy in the latest rollout."""
    recipe = replace(_DEFINITION.training.nominal, steps=steps, checks=8, beta=beta)
    training = Round(_DEFINITION, None, recipe, seed)
    seeds = start_seeds(_DEFINITION, None, Purpose.CHECKPOINT)[:_EPISODES]
    rows = []
    for done, checkpoint in training.run():
        logits = checkpoint.policy.network.outputs(training.model.rollout_buffer.observations)
        entropy = entr(softmax(logits, axis=-1)).sum(axis=-1).mean()
        rows.append((done, episode_returns(_DEFINITION, None, checkpoint.policy, seeds).mean(), entropy))
    objective = "clipped" if beta is None else f"reverse KL, beta {beta:g}"
    return pd.DataFrame(rows, columns=["steps", "return", "entropy"]).assign(objective=objective, seed=seed)


def curves_figure(curves: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2), ("return", "entropy"), strict=True):
        for objective, runs in curves.groupby("objective"):
            mean, error = runs.groupby("steps")[column].mean(), runs.groupby("steps")[column].sem()
            axes.plot(mean, label=objective)
            axes.fill_between(mean.index, mean - error, mean + error, alpha=0.2)
        axes.set(xlabel="steps", ylabel=column)
    axes.legend(frameon=False)
    figure.suptitle(f"{_DEFINITION.name}: mean and standard error over {curves['seed'].nunique()} seeds")
    return figure
