"""Registers the ids with Gymnasium. It imports no family, so a program that only runs a policy never loads MuJoCo."""

import gymnasium as gym

GYMNASIUM_1 = not gym.__version__.startswith("0.")

# The most steps of an episode, which Gymnasium must know before the family is loaded.
_PAPER_HORIZONS = {
    "mtil/FrozenLake-v0": 200,
    "mtil/Pendulum-v0": 200,
    "mtil/PendulumDiscrete-v0": 200,
    "mtil/CartpoleSwingup-v0": 1000,
    "mtil/CheetahRun-v0": 1000,
    "mtil/CheetahRunDiscrete-v0": 1000,
    "mtil/CheetahRunWide-v0": 1000,
    "mtil/WalkerWalk-v0": 1000,
    "mtil/WalkerWalkDiscrete-v0": 1000,
}
HORIZONS = _PAPER_HORIZONS | {
    "mtil/CheetahGoal-v0": 1000,
    "mtil/ReacherGoal-v0": 100,
    "mtil/WalkerRewired-v0": 1000,
    "mtil/WalkerSensors-v0": 1000,
    "mtil/Tabletop-v0": 100,
    "mtil/TabletopPairs-v0": 200,
    "mtil/TabletopLooks-v0": 100,
    "mtil/SO101-v0": 80,
}
ENV_IDS = tuple(_PAPER_HORIZONS)  # this and "all" mean the paper's ids for good


def register(env_id: str, horizon: int) -> None:
    gym.register(
        env_id,
        entry_point="mtil_envs.registry:make_env",
        # Gymnasium 0.29 passes no keyword arguments on to a vector entry point: every variant would be nominal.
        vector_entry_point="mtil_envs.vector:make_vec" if GYMNASIUM_1 else None,
        max_episode_steps=horizon,
        kwargs={"env_id": env_id},
    )


def register_ids() -> None:
    for env_id, horizon in HORIZONS.items():
        register(env_id, horizon)
