"""Train on the outside arm's videos with default settings, and print the success rates and the core-minutes.

It records the videos first, unless the folder has them. Each training starts with an empty cache.
"""

import argparse
import os
import runpy
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from mtil_baselines import fit, train

OutsideArm = runpy.run_path(str(Path(__file__).with_name("outside_arm.py")))["OutsideArm"]
OTHER_GOALS = [(0.2, -0.14), (0.28, -0.13), (0.14, -0.12), (0.28, 0.13), (0.13, 0.12)]  # of the prior's sources
CONDITIONS: dict[str, Any] = {
    "as recorded": {},
    "dimmed to 70%": {"brightness": 0.7},
    "front camera turned by 3 degrees": {"turn": 3},
}
FROM_STATES = "from states"
CASES = ("fifty", "five", "prior", "states")


def recorded(folder: Path, episodes: int, first_seed: int = 0, **scene: Any) -> Path:
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        arm = OutsideArm(**scene)
        arm.record(folder, episodes, first_seed)
        arm.close()
    return folder


def with_a_prior(target: Path, sources: list[Path], method: str | None, seed: int) -> Any:
    return train(target, prior=fit(sources, method, seed=seed), seed=seed)


@cache
def recorded_states() -> dict[str, np.ndarray]:
    arm = OutsideArm(cameras=False)
    data = arm.demonstrations(50)
    arm.close()
    return {"observation.state": data.observations["state"], "action": data.actions, "episode_ends": data.episode_ends}


def report(title: str, make_policy: Callable[[], Any], conditions: list[str], episodes: int) -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MTIL_CACHE"] = cache
        start = time.process_time()
        policy = make_policy()
    print(f"{title}: trained in {(time.process_time() - start) / 60:.1f} core-minutes", flush=True)
    assert policy.scaling.history == 1, "with a longer window, every step would have to be drawn"
    for condition in conditions:
        arm = OutsideArm(cameras=False) if condition == FROM_STATES else OutsideArm(**CONDITIONS[condition])
        rate = arm.success_rate(policy, lambda: policy.start_episodes(1), policy.play, episodes)
        arm.close()
        print(f"{title}, {condition}: {rate:.2f} of {episodes} episodes succeed", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the recordings")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--method", help="default: that of `train`")
    parser.add_argument("--seeds", nargs="+", type=int, default=(0, 1, 2), help="of the training (default: 0 1 2)")
    parser.add_argument("--episodes", type=int, default=30, help="of each success rate (default: 30)")
    arguments = parser.parse_args()
    threadpool_limits(1)
    torch.set_num_threads(1)
    folder, episodes = arguments.folder, arguments.episodes
    for seed in arguments.seeds:
        trained = partial(train, method=arguments.method, seed=seed)
        if "states" in arguments.cases:
            report(f"50 demonstrations, seed {seed}", partial(trained, recorded_states()), [FROM_STATES], episodes)
        if "fifty" in arguments.cases:
            fifty = recorded(folder / "fifty", 50)
            report(f"50 demonstrations, seed {seed}", partial(trained, fifty), list(CONDITIONS), episodes)
        if "five" in arguments.cases:
            five = recorded(folder / "five", 5)
            report(f"5 demonstrations, seed {seed}", partial(trained, five), ["as recorded"], episodes)
        if "prior" in arguments.cases:
            five = recorded(folder / "five", 5)
            sources = [
                recorded(folder / f"other-{k}", 12, 100 * (k + 1), goal=goal) for k, goal in enumerate(OTHER_GOALS)
            ]
            report(
                f"5 demonstrations and a prior, seed {seed}",
                partial(with_a_prior, five, sources, arguments.method, seed),
                ["as recorded"],
                episodes,
            )


if __name__ == "__main__":
    main()
