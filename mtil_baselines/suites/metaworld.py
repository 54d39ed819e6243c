"""The outside check: Meta-World's 50 manipulation tasks with its own scripted experts (Yu et al., 2019).

This is also the example of bringing your own simulator. It takes a function that makes an environment, a function that
is the expert, one call of `register_family`, and tasks that name their variants.
"""

import warnings
from functools import cache
from importlib import metadata
from typing import Any

import gymnasium as gym
import numpy as np

from mtil_baselines.suites.suite import Suite, SuiteTask
from mtil_envs import register_family

VERSION = "3.1.2"
# Variant k is Meta-World's k-th task in alphabetical order, where like tasks are neighbours.
VARIANTS = range(50)
VALIDATION = VARIANTS[2::5]
_OTHERS = [variant for variant in VARIANTS if variant not in VALIDATION]
TEST = [variant for seed in range(5) for variant in _OTHERS[seed::5]]  # so that a seed's eight targets are unlike


@cache
def task_names() -> list[str]:
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS

    return sorted(ALL_V3_ENVIRONMENTS)


class MetaWorld(gym.Wrapper[Any, Any, Any, Any]):
    """One task, with its goal in the observation, and with objects and a goal that each seed places anew."""

    def __init__(self, task: int) -> None:
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS

        env = ALL_V3_ENVIRONMENTS[task_names()[task]]()
        env._partially_observable = False
        del env.sawyer_observation_space  # it is cached, and would clip the goal to zero
        env._set_task_called = True
        env._freeze_rand_vec = False
        env.seeded_rand_vec = True
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, env.observation_space.shape)  # the same for all tasks

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.env.np_random = np.random.default_rng(seed)  # its own `reset` ignores a seed
        return self.env.reset()


def expert(observation: np.ndarray, task: int) -> np.ndarray:
    from metaworld.policies import ENV_POLICY_MAP

    with warnings.catch_warnings(action="ignore"):  # it warns of every action that is to be clipped
        action: np.ndarray = ENV_POLICY_MAP[task_names()[task]]().get_action(observation)
    return action


def register() -> str:
    """Add the id `mtil/MetaWorld-v0`, and return it. Without Meta-World, an ImportError says how to install it."""
    if [found.version for found in metadata.distributions(name="metaworld")][:1] != [VERSION] or gym.__version__ < "1":
        # Meta-World asks for an older MuJoCo than ours. Its experts do as well on ours.
        raise ImportError(
            f'this suite needs Meta-World: run pip install --no-deps metaworld=={VERSION} "gymnasium>=1.1"'
        )
    variants = [{"task": variant} for variant in VARIANTS]
    return register_family(
        "MetaWorld", MetaWorld, variants, horizon=200, expert=expert, ends_on_success=True, action_noise=0.1
    )


TASKS = tuple(
    SuiteTask(
        name,
        "MetaWorld",
        T=42,
        N=20,
        M=episodes,
        unit="episodes",
        sources=VARIANTS,
        targets=TEST,
        validation_targets=VALIDATION,
        targets_per_seed=8,
    )
    for name, episodes in (("one-demo", 1), ("five-demos", 5))
)
SUITE = Suite("metaworld", TASKS, seeds=5, episodes=20, scores="success rates", prepare=register, validation_seeds=3)
