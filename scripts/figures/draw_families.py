"""Draw the docs' moving pictures: the experts of a few variants of each family, and a choice of them for the README."""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from mtil_envs import load_expert
from mtil_envs.families.so101.skills import SKILLS
from mtil_envs.families.tabletop.variants import SKILLS_IN_VARIANTS, skills_of
from mtil_envs.registry import lookup

IMAGES = Path(__file__).parents[2] / "docs" / "images"
TILE = (200, 150)
CAPTION_HEIGHT = 22
GAP = 4
MILLISECONDS = 80  # a frame
PAUSE = 8  # frames that show how an episode ended


@dataclass(frozen=True)
class Clip:
    """One episode of a variant's expert. The caption may name parameters in braces."""

    env_id: str
    variant: int
    caption: str
    steps_per_frame: int = 1
    camera_name: str | None = None


def tabletop_clip(env_id: str, variant: int) -> Clip:
    skills = skills_of(lookup(env_id).family.params(variant))
    return Clip(env_id, variant, ", then ".join(skill.name for skill in skills), camera_name="front")


LAKE = [Clip("FrozenLake", k, "{p_intended:.0%} of moves go as meant") for k in (8, 3, 10)]
PENDULUM = [Clip("Pendulum", k, "torque up to {max_torque:.1f}", 2) for k in (0, 3, 12)]
CARTPOLE = [Clip("CartpoleSwingup", k, "stiffness {stiffness:.1f}", 10) for k in (1, 4, 0)]
CHEETAH = [
    Clip("CheetahRunWide", 0, "run, stiffness {bthigh_stiffness:.0f}", 4),
    *(Clip("CheetahGoal", k, "hold {speed:.1f} m/s", 4) for k in (0, 11)),
]
WALKER = [Clip("WalkerWalk", k, f"body {k}", 3) for k in (0, 1, 2)]
REACHER = [Clip("ReacherGoal", k, "goal ({goal_x:.2f}, {goal_y:.2f})", 3) for k in (0, 1, 2)]
TABLETOP = [*(tabletop_clip("Tabletop", k) for k in range(SKILLS_IN_VARIANTS)), tabletop_clip("TabletopPairs", 4)]
ARM = [Clip("SO101", k, SKILLS[k % len(SKILLS)].name) for k in (0, 12, 2, 14, 5, 17, 7, 19, 9, 21)]
OVERVIEW = [
    Clip("SO101", 6, "do as it is told"),
    replace(CHEETAH[0], caption="run with another body"),
    replace(WALKER[0], caption="walk"),
    replace(REACHER[0], caption="reach a hidden point"),
    TABLETOP[-1],
]
# The name of each picture, its clips, and how many stand in a row.
PICTURES = {
    "lake": (LAKE, 3),
    "pendulum": (PENDULUM, 3),
    "cartpole": (CARTPOLE, 3),
    "cheetah": (CHEETAH, 3),
    "walker": (WALKER, 3),
    "reacher": (REACHER, 3),
    "tabletop": (TABLETOP, 5),
    "so101": (ARM, 5),
    "families": (OVERVIEW, 5),
}


def tile(frame: np.ndarray, caption: str) -> np.ndarray:
    picture = Image.new("RGB", (TILE[0] + GAP, TILE[1] + CAPTION_HEIGHT), "white")
    picture.paste(ImageOps.pad(Image.fromarray(frame), TILE, Image.Resampling.LANCZOS, "white"), (GAP // 2, 0))
    ImageDraw.Draw(picture).text((picture.width / 2, TILE[1] + 3), caption, "black", anchor="ma", font_size=14)
    return np.asarray(picture)


def play(clip: Clip, most_frames: int) -> list[np.ndarray]:
    expert = load_expert(clip.env_id, clip.variant)
    env_id = lookup(clip.env_id).id
    with gym.make(env_id, variant=clip.variant, render_mode="rgb_array", camera_name=clip.camera_name) as env:
        observation, _ = env.reset(seed=clip.variant)
        frames = []
        for step in range(most_frames * clip.steps_per_frame):
            if step % clip.steps_per_frame == 0:
                frames.append(np.asarray(env.render()))
            observation, _, terminated, truncated, _ = env.step(expert(observation))
            if terminated or truncated:
                return frames + [np.asarray(env.render())] * PAUSE
    return frames


def draw(clips: list[Clip], columns: int, most_frames: int, path: Path) -> None:
    """A clip that ends before the others stays on its last frame."""
    captions = [clip.caption.format(**lookup(clip.env_id).family.params(clip.variant)) for clip in clips]
    episodes = [play(clip, most_frames) for clip in clips]
    sheets = []
    for step in range(max(map(len, episodes))):
        frames = [episode[min(step, len(episode) - 1)] for episode in episodes]
        tiles = [tile(frame, caption) for frame, caption in zip(frames, captions, strict=True)]
        rows = [np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)]
        sheets.append(Image.fromarray(np.vstack(rows)))
    first, *others = sheets
    first.save(path, save_all=True, append_images=others, duration=MILLISECONDS, loop=0, quality=50, minimize_size=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=50, help="of each episode, at most (default: 50)")
    parser.add_argument("--pictures", nargs="+", choices=PICTURES, default=PICTURES, help="default: all")
    arguments = parser.parse_args()
    for name in arguments.pictures:
        draw(*PICTURES[name], arguments.frames, IMAGES / f"{name}.webp")
