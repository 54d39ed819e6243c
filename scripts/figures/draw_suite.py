"""Draw each task of suite 2 and of the pixel suite or, with --scores, the baselines' shipped scores on a suite.

A task's picture shows the sources of seed 0 and validation targets. It goes to docs/images/suite/TASK.png.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mtil_baselines.benchmark.protocol import Grid
from mtil_baselines.methods.catalog import FURTHER_BASELINES
from mtil_baselines.report.comparison import Comparison
from mtil_baselines.report.figures import save_figure
from mtil_baselines.suites.catalog import SUITES, shipped_results
from mtil_envs import Demonstrations, load_expert
from mtil_envs.data.demonstrator import Demonstrator
from mtil_envs.data.demos import Unit, collect
from mtil_envs.families.tabletop.scene import BLOCKS, Scene
from mtil_envs.families.tabletop.variants import skills_of
from mtil_envs.registry import lookup
from mtil_envs.spec.simulator import Params

IMAGES = Path(__file__).parents[2] / "docs" / "images"
INCHES = (4.2, 1.6)
BLUE, ORANGE = "#2b6ca3", "#d55e00"
SPEED = 8  # its place in a cheetah's observation

Variant = tuple[str, int]  # with its id


def sources(grid: Grid) -> list[Variant]:
    return [(grid.source_env_id, variant) for variant in grid.seed_sources(0)[: grid.source_counts[0]]]


def targets(grid: Grid) -> list[Variant]:
    return [(grid.env_id, variant) for variant in grid.target_pool]


def params(variant: Variant) -> Params:
    return lookup(variant[0]).family.params(variant[1])


def demonstrate(variant: Variant, demonstrator: Demonstrator | None, size: int, unit: Unit) -> Demonstrations:
    return collect(lookup(variant[0]), variant[1], load_expert(*variant), size, 0, demonstrator, unit)


def side_by_side(figure: Figure, shown: list[Variant], draw: Callable[[Axes, Variant], None]) -> None:
    """Two sources, and then a target."""
    figure.set_layout_engine("none")
    panels = figure.subplots(
        1, 3, gridspec_kw={"left": 0.01, "right": 0.99, "bottom": 0.15, "top": 0.87, "wspace": 0.05}
    )
    for axes, variant, role in zip(panels, shown, ("source", "source", "target"), strict=True):
        draw(axes, variant)
        axes.set_title(role, color=ORANGE if role == "target" else BLUE, size=10, pad=3)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)


def some_of(draw: Callable[[Axes, Variant], None]) -> Callable[[Figure, Grid], None]:
    return lambda figure, grid: side_by_side(figure, [*sources(grid)[:2], targets(grid)[0]], draw)


def legend(figure: Figure) -> None:
    figure.legend(loc="outside right center", frameon=False, fontsize=9, handlelength=1, handletextpad=0.4)


def frame(variant: Variant, steps: int, **view: Any) -> np.ndarray:
    """After the expert has played so many steps, or has succeeded."""
    expert = load_expert(*variant)
    with gym.make(variant[0], variant=variant[1], render_mode="rgb_array", **view) as env:
        observation, _ = env.reset(seed=0)
        for _ in range(steps):
            observation, _, terminated, *_ = env.step(expert(observation))
            if terminated:
                break
        picture = env.render()
    return np.asarray(picture)


def lake(axes: Axes, variant: Variant) -> None:
    axes.imshow(frame(variant, 0))
    axes.set_xlabel(f"slips {1 - params(variant)['p_intended']:.0%}", size=9)


def cheetah(axes: Axes, variant: Variant) -> None:
    axes.imshow(frame(variant, 200, shadows=True))
    axes.set_xlabel(f"{params(variant)['speed']:.1f} m/s", size=9)


def reacher(axes: Axes, variant: Variant) -> None:
    axes.imshow(frame(variant, 60, shadows=True, width=240, height=240))


def tabletop(axes: Axes, variant: Variant) -> None:
    picture = frame(variant, 200, shadows=True, camera_name="front", width=400, height=300)
    axes.imshow(picture[20:240, 65:335])
    axes.set_xlabel(", then ".join(skill_names(variant)), size=9)


def stacking(axes: Axes, variant: Variant) -> None:
    tabletop(axes, variant)
    top, bottom = (BLOCKS[int(params(variant)[name])] for name in ("block", "other"))
    axes.set_xlabel(f"{top} on {bottom}", size=9)


def skill_names(variant: Variant) -> list[str]:
    return [skill.name for skill in skills_of(params(variant))]


def with_skill(variants: list[Variant], name: str) -> list[Variant]:
    """Those that end with it."""
    return [variant for variant in variants if skill_names(variant)[-1] == name]


def known_skill(figure: Figure, grid: Grid) -> None:
    shown = [*with_skill(sources(grid), "stack")[:2], with_skill(targets(grid), "stack")[0]]
    side_by_side(figure, shown, stacking)


def new_skill(figure: Figure, grid: Grid) -> None:
    shown = [with_skill(sources(grid), name)[0] for name in ("lift", "open")]
    side_by_side(figure, [*shown, with_skill(targets(grid), "stack")[0]], tabletop)


def two_skills(figure: Figure, grid: Grid) -> None:
    target = with_skill(targets(grid), "stack")[0]
    side_by_side(figure, [*(with_skill(sources(grid), name)[0] for name in skill_names(target)), target], tabletop)


def wiring(axes: Axes, variant: Variant) -> None:
    """A dashed wire reverses its action. A walker that is not rewired has straight ones."""
    its_params = params(variant)
    for joint in range(1, 7):
        wire = its_params.get(f"wire_{joint}", joint)
        axes.plot([0, 1], [-abs(wire), -joint], "o--" if wire < 0 else "o-", color="#444", linewidth=1, markersize=3)
    axes.set(xlim=(-0.25, 1.25))
    axes.set_xlabel("action → joint", size=9)


def sensor_mix(axes: Axes, variant: Variant) -> None:
    turns = [value for name, value in params(variant).items() if name.startswith("turn_")]
    axes.imshow(np.reshape(turns, (24, 24)), cmap="RdBu", vmin=-0.4, vmax=0.4)
    axes.set_xlabel("mix of 24 sensors", size=9)


def joints(figure: Figure, grid: Grid) -> None:
    axes = figure.subplots()
    for label, variants, style, colour in (
        ("sources", sources(grid), ".", BLUE),
        ("targets", targets(grid), "x", ORANGE),
    ):
        points = [(each["bthigh_stiffness"], each["bthigh_damping"]) for each in map(params, variants)]
        axes.plot(*zip(*points, strict=True), style, color=colour, label=label)
    axes.set(xlabel="stiffness of the back thigh", ylabel="damping", xlim=(0, 260), ylim=(0, 8.5))
    legend(figure)


def speeds(figure: Figure, grid: Grid, lines: dict[str, tuple[Variant, Demonstrator | None]]) -> None:
    """The shaded steps are as many as a method gets of the target."""
    axes = figure.subplots()
    for (label, (variant, demonstrator)), colour in zip(lines.items(), (BLUE, ORANGE), strict=True):
        data = demonstrate(variant, demonstrator, 300, "steps")
        axes.plot(data.observations[:, SPEED], color=colour, linewidth=1, label=label)
    axes.axvspan(0, grid.sizes[0][1], color="#e4e4e4", label=f"{grid.sizes[0][1]} steps")
    axes.set(xlabel="step", ylabel="m/s", xlim=(0, 300))
    legend(figure)


def another_job(figure: Figure, grid: Grid) -> None:
    slowest = min(targets(grid), key=lambda target: params(target)["speed"])
    speeds(figure, grid, {"source": (sources(grid)[0], None), "target": (slowest, None)})


def poor_demonstrator(figure: Figure, grid: Grid) -> None:
    fastest = max(targets(grid), key=lambda target: params(target)["speed"])
    speeds(figure, grid, {"expert": (fastest, Demonstrator()), "recorded": (fastest, grid.demonstrator)})


def unsteady_hand(figure: Figure, grid: Grid) -> None:
    """One episode of each, from the same start state."""
    above, over_time = figure.subplots(1, 2)
    target = with_skill(targets(grid), "place")[0]
    for label, demonstrator, colour in (("expert", Demonstrator(), BLUE), ("recorded", grid.demonstrator, ORANGE)):
        hand = Scene(demonstrate(target, demonstrator, 1, "episodes").observations).hand
        above.plot(hand[:, 0], hand[:, 1], ".-", color=colour, linewidth=1, markersize=3)
        over_time.plot(100 * np.linalg.norm(np.diff(hand, axis=0), axis=1), color=colour, linewidth=1, label=label)
    above.set(xlabel="path from above", xticks=[], yticks=[], aspect="equal", adjustable="datalim")
    over_time.set(xlabel="step", ylabel="cm a step")
    legend(figure)


def what_is_seen(figure: Figure, grid: Grid) -> None:
    """The very pixels that a method gets, from the middle of an episode."""

    def draw(axes: Axes, variant: Variant) -> None:
        data = collect(lookup(variant[0]), variant[1], load_expert(*variant), 1, 0, None, "episodes", grid.view)
        axes.imshow(data.observations["pixels"][2 * len(data) // 3], interpolation="nearest")
        axes.set_xlabel(f"{skill_names(variant)[0]} {BLOCKS[int(params(variant)['block'])]}", size=9)

    side_by_side(figure, [*sources(grid)[:2], targets(grid)[2]], draw)


PICTURES = {
    "bodies": joints,
    "lake": some_of(lake),
    "goals": some_of(cheetah),
    "many": some_of(reacher),
    "rewired": some_of(wiring),
    "sensors": some_of(sensor_mix),
    "known": known_skill,
    "beyond": joints,
    "miswired": some_of(wiring),
    "misled": another_job,
    "skills": new_skill,
    "compose": two_skills,
    "noisy": poor_demonstrator,
    "unsteady": unsteady_hand,
    **dict.fromkeys(("place", "looks", "mixed"), what_is_seen),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=PICTURES, metavar="TASK", help="default: all")
    parser.add_argument("--scores", choices=SUITES, help="to docs/images/suite_NAME.png")
    arguments = parser.parse_args()
    if arguments.scores:
        suite = SUITES[arguments.scores]
        board = Comparison.of(shipped_results(suite), suite.experiment).last_board()
        save_figure(board.figure(FURTHER_BASELINES), IMAGES / f"suite_{suite.name}.png")
    else:
        (IMAGES / "suite").mkdir(exist_ok=True)
        grids = {grid.name: grid for name in ("2", "pixels") for grid in SUITES[name].grids(split="validation")}
        for task in arguments.tasks or grids:
            figure = Figure(figsize=INCHES, layout="constrained")
            PICTURES[task](figure, grids[task])
            save_figure(figure, IMAGES / "suite" / f"{task}.png")
