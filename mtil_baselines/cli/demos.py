"""Write an expert's demonstrations as .npz, or as a Minari data set."""

import argparse
from pathlib import Path

from mtil_baselines import extras
from mtil_baselines.cli import options
from mtil_envs import demonstrations
from mtil_envs.experts.manifest import label
from mtil_envs.registry import lookup
from mtil_envs.storage import require_writable

NAME = "demos"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help=options.ID_HELP)
    options.add_variant(parser)
    parser.add_argument("-n", type=int, help="transitions (default: the id's |D|)")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--out", type=Path, metavar="FILE", help="default: ID-K-nN-seedS.npz")
    place.add_argument("--minari", metavar="NAME", help="a data set in Minari's folder, such as mtil/cheetah-3-v0")
    options.add_experts_folder(parser)


def execute(arguments: argparse.Namespace) -> None:
    definition, variant = lookup(arguments.id), arguments.variant
    n = definition.dataset_size if arguments.n is None else arguments.n
    path = arguments.out or Path(f"{definition.name}-{label(variant)}-n{n}-seed{arguments.seed}.npz")
    if arguments.minari:
        extras.require("minari", "writing a Minari data set")
    else:
        require_writable(path.parent)

    data = demonstrations(definition.id, variant, n, arguments.seed, folder=arguments.experts)
    if arguments.minari:
        from mtil_envs.data.minari_export import export

        export(data, definition.id, variant, arguments.minari)
    else:
        data.save(path)
    print(f"Wrote {len(data):,} transitions in {len(data.episode_ends)} episode(s) to {arguments.minari or path}")
