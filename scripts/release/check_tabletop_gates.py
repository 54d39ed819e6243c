"""Print the success rate of the experts, the demonstrators and random actions on every skill of the tabletop.

A pair counts for both of its skills. The exit status is 1 if a rate misses its gate.
"""

import argparse
import sys

import numpy as np
import pandas as pd

from mtil_envs.data.demonstrator import Demonstrator
from mtil_envs.data.unsteady import UnsteadyDemonstrator
from mtil_envs.experts.expert import find_expert
from mtil_envs.families import tabletop
from mtil_envs.families.tabletop.variants import skills_of
from mtil_envs.sim.batch import EnvBatch
from mtil_envs.sim.rollout import play, random_returns, start_seeds
from mtil_envs.spec.definition import Definition

DEMONSTRATORS = {
    "expert": Demonstrator(),
    "with noise": Demonstrator(action_noise=tabletop.FAMILY.action_noise),
    "unsteady": UnsteadyDemonstrator(),
}
LEAST = {"expert": 0.95, "with noise": 0.95, "unsteady": 0.9}
MOST_RANDOM = 0.05


def measure(definition: Definition, variant: int, episodes: int) -> dict[str, float]:
    expert, seeds = find_expert(definition, variant), start_seeds(definition, variant)[:episodes]
    batch = EnvBatch(definition, [variant] * len(seeds))
    row = {}
    for name, demonstrator in DEMONSTRATORS.items():
        steps = list(play(batch, demonstrator.acting(expert, seeds, batch), seeds, demonstrator.disturbing(seeds)))
        row[name] = np.sum([step.rewards for step in steps]) / len(seeds)
        if name == "expert":
            row["expert's steps"] = np.sum([step.running for step in steps]) / len(seeds)
    return row | {"random": random_returns(definition, variant, seeds).mean()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=112, help="of each id, from 0 (default: 112, eight a skill)")
    parser.add_argument("--episodes", type=int, default=25, help="of each variant, up to 50 (default: 25)")
    arguments = parser.parse_args()
    missed = False
    for definition in tabletop.DEFINITIONS:
        rows = []
        for variant in range(arguments.variants):
            rates = measure(definition, variant, arguments.episodes)
            rows += [{"skill": skill.name} | rates for skill in skills_of(definition.family.params(variant))]
        table = pd.DataFrame(rows).groupby("skill", sort=False).mean()
        met = (table[list(LEAST)] >= pd.Series(LEAST)).all(axis=1) & (table["random"] <= MOST_RANDOM)
        missed |= not met.all()
        print(definition.id, table.round(3).assign(gates=np.where(met, "met", "MISSED")).to_string(), sep="\n")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
