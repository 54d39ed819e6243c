"""Write an expert's demonstrations as .npz, or as a Minari or LeRobot data set."""

import argparse
from pathlib import Path

import gymnasium as gym

from mtil_baselines import extras
from mtil_baselines.cli import options
from mtil_envs import Demonstrations, demonstrations
from mtil_envs.experts.manifest import label
from mtil_envs.registry import lookup
from mtil_envs.spec.definition import Definition
from mtil_envs.storage import require_writable

NAME = "demos"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help=options.ID_HELP)
    options.add_variant(parser)
    size = parser.add_mutually_exclusive_group()
    size.add_argument("-n", type=int, help="steps (default: the id's |D|)")
    size.add_argument("--episodes", type=int, metavar="N", help="whole episodes, in place of -n")
    parser.add_argument(
        "--demonstrator",
        choices=("exact", "unsteady"),
        help="exact has no action noise, and unsteady pauses and trembles (default: the family's action noise)",
    )
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--out", type=Path, metavar="FILE", help="default: ID-K-nN-seedS.npz")
    place.add_argument("--minari", metavar="NAME", help="a data set in Minari's folder, such as mtil/cheetah-3-v0")
    place.add_argument(
        "--lerobot", type=Path, metavar="DIR", help="a new folder, for LeRobot 3.0; the SO101 gets videos"
    )
    options.add_experts_folder(parser)


def execute(arguments: argparse.Namespace) -> None:
    definition, variant = lookup(arguments.id), arguments.variant
    n = definition.dataset_size if arguments.n is None and arguments.episodes is None else arguments.n
    size = f"n{n}" if arguments.episodes is None else f"episodes{arguments.episodes}"
    name_parts = definition.name, label(variant), size, arguments.demonstrator, f"seed{arguments.seed}"
    path = arguments.lerobot or arguments.out or Path("-".join(filter(None, name_parts)) + ".npz")
    if arguments.minari:
        extras.require("minari", "writing a Minari data set")
    else:
        require_writable(path.parent)
    if arguments.lerobot:
        extras.require("robots", "writing a LeRobot data set")
        from mtil_envs.data.lerobot_export import check_new_folder

        check_new_folder(path)

    data = demonstrations(
        definition.id,
        variant,
        n,
        arguments.seed,
        episodes=arguments.episodes,
        demonstrator=arguments.demonstrator,
        folder=arguments.experts,
        obs_type="pixels" if arguments.lerobot and definition.family.robot else "state",
    )
    if arguments.minari:
        from mtil_envs.data.minari_export import export

        export(data, definition.id, variant, arguments.minari)
    elif arguments.lerobot:
        _write_lerobot(data, definition, variant, path)
    else:
        data.save(path)
    print(f"Wrote {len(data):,} steps in {len(data.episode_ends)} episode(s) to {arguments.minari or path}")


def _write_lerobot(data: Demonstrations, definition: Definition, variant: int | None, folder: Path) -> None:
    from mtil_envs.data.lerobot_export import export

    with gym.make(definition.id, variant=variant) as env:
        fps = env.metadata["render_fps"]
    task = definition.description(variant)
    if robot := definition.family.robot:
        export(data, folder, task, fps, robot.joints, robot.name)
    else:
        export(data, folder, task, fps)
