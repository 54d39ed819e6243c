"""Train on an arm's recordings, and drive each policy against a simulated servo from the recorded starts.

The servo closes 40% of its gap in each step, two steps late. Nothing else is simulated, so this shows whether a policy
is stable and makes the motion, and not whether it would do the task. A run's *progress* is the share of 20 points along
a recorded episode that it passes in their order, for the episode that it follows furthest. To pass a point is to come
within 15% of the diagonal of the joints' range.
"""

import argparse
from pathlib import Path

import numpy as np

from mtil_baselines import fit
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.reading import read_tasks
from mtil_envs.policies.base_policy import BasePolicy

GAIN, DELAY, STEPS, STARTS = 0.4, 2, 1200, 10
POINTS, NEAR = 20, 0.15


def drive(policy: BasePolicy, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions and the commands, each as (steps, runs, joints)."""
    policy.start_episodes(len(starts))
    positions, commands = [starts], [starts] * DELAY
    for _ in range(STEPS):
        commands.append(policy(positions[-1]))
        positions.append(positions[-1] + GAIN * (commands[-1 - DELAY] - positions[-1]))
    return np.array(positions), np.array(commands[DELAY:])


def progress(path: np.ndarray, episode: np.ndarray, near: float) -> float:
    travelled = np.linalg.norm(np.diff(episode, axis=0, prepend=episode[:1]), axis=1).cumsum()
    points = episode[np.searchsorted(travelled, np.linspace(0, travelled[-1], POINTS))]
    for passed, point in enumerate(points):
        is_near = np.linalg.norm(path - point, axis=1) < near
        if not is_near.any():
            return passed / POINTS
        path = path[is_near.argmax() :]
    return 1.0


def report(policy: BasePolicy, episodes: list[np.ndarray]) -> str:
    starts = np.array([episode[0] for episode in episodes[:STARTS]])
    positions, commands = drive(policy, starts)
    near = NEAR * np.linalg.norm(np.ptp(np.concatenate(episodes), axis=0))
    shares = [max(progress(path, each, near) for each in episodes) for path in positions.swapaxes(0, 1)]
    limits = policy.limits
    assert limits
    at_the_range = ((commands <= limits.low + 1e-4 * limits.step) | (commands >= limits.high - 1e-4 * limits.step)).any(
        2
    )
    at_the_step = (np.abs(np.diff(commands, axis=0)) >= 0.9999 * limits.step).any(2)
    return (
        f"progress {np.mean(shares):.2f}, and at least {min(shares):.2f}; some joint is at its range on "
        f"{at_the_range.mean():.1%} of the steps, and at its largest step on {at_the_step.mean():.1%}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="one task, whose observation and action are the same joints")
    parser.add_argument("--method", nargs="+", default=["mtbc-tuned", "parts-ensemble"], help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    arguments = parser.parse_args()
    [task] = read_tasks([arguments.data], None, Naming(), "folder")
    for method in arguments.method:
        prior = fit([arguments.data], method, task_per="folder", cameras=[], seed=arguments.seed)
        policy = prior.transfer(arguments.data, task_per="folder", seed=arguments.seed)
        print(f"{method}: {report(policy, [task.observations[rows] for rows in task.episodes()])}", flush=True)
