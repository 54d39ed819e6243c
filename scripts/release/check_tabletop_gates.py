"""Print the success rate of experts, demonstrators and random actions on the tabletop's and the arm's skills.

A pair counts for both of its skills. The exit status is 1 if a rate misses its gate.
"""

import argparse
import sys

import numpy as np
import pandas as pd

from mtil_envs.data.demonstrator import Demonstrator
from mtil_envs.data.unsteady import UnsteadyDemonstrator
from mtil_envs.experts.expert import find_expert
from mtil_envs.families import so101, tabletop
from mtil_envs.families.so101.variants import batched_skill
from mtil_envs.families.tabletop.variants import skills_of
from mtil_envs.sim.batch import EnvBatch
from mtil_envs.sim.rollout import play, random_returns, start_seeds
from mtil_envs.spec.definition import Definition

LEAST = {"expert": 0.95, "with noise": 0.95, "unsteady": 0.9}
MOST_RANDOM = 0.05


def measure(definition: Definition, variant: int, episodes: int) -> dict[str, float]:
    expert, seeds = find_expert(definition, variant), start_seeds(definition, variant)[:episodes]
    batch = EnvBatch(definition, [variant] * len(seeds))
    row = {}
    noisy = Demonstrator(action_noise=definition.family.action_noise)
    for name, demonstrator in {
        "expert": Demonstrator(),
        "with noise": noisy,
        "unsteady": UnsteadyDemonstrator(),
    }.items():
        steps = list(play(batch, demonstrator.acting(expert, seeds, batch), seeds, demonstrator.disturbing(seeds)))
        row[name] = np.sum([step.rewards for step in steps]) / len(seeds)
        if name == "expert":
            row["expert's steps"] = np.sum([step.running for step in steps]) / len(seeds)
    return row | {"random": random_returns(definition, variant, seeds).mean()}


def skill_names(definition: Definition, variant: int) -> list[str]:
    params = definition.family.params(variant)
    skills = [batched_skill([params])] if definition.family.robot else skills_of(params)
    return [skill.name for skill in skills]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=112, help="of each id (default: 112)")
    parser.add_argument("--episodes", type=int, default=25, help="of each variant, up to 50 (default: 25)")
    parser.add_argument("--first", type=int, default=0, help="the first variant (default: 0)")
    definitions = {each.name: each for each in (*tabletop.DEFINITIONS, *so101.DEFINITIONS)}
    parser.add_argument("--ids", nargs="+", choices=definitions, default=definitions, help="default: all")
    arguments = parser.parse_args()
    missed = False
    for definition in map(definitions.__getitem__, arguments.ids):
        rows = []
        for variant in range(arguments.first, arguments.first + arguments.variants):
            rates = measure(definition, variant, arguments.episodes)
            rows += [{"skill": name} | rates for name in skill_names(definition, variant)]
        table = pd.DataFrame(rows).groupby("skill", sort=False).mean()
        met = (table[list(LEAST)] >= pd.Series(LEAST)).all(axis=1) & (table["random"] <= MOST_RANDOM)
        missed |= not met.all()
        print(definition.id, table.round(3).assign(gates=np.where(met, "met", "MISSED")).to_string(), sep="\n")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
