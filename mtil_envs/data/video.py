"""Episodes as videos: one alone, or a policy's beside the expert's."""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
from PIL import Image, ImageDraw

from mtil_envs.experts.expert import Expert, find_expert
from mtil_envs.registry import lookup
from mtil_envs.sim.rollout import play_episodes, start_seeds
from mtil_envs.spec.definition import Act, Definition
from mtil_envs.spec.family import check_count
from mtil_envs.storage import PathLike, require_writable, write_atomically

_MAX_FPS = 25
_HALF_SIZE = {"width": 384, "height": 288}  # of each side, where MuJoCo draws
_CAPTION_HEIGHT, _FONT_SIZE, _GAP = 24, 14, 4


@dataclass(frozen=True)
class _Clip:
    frames: list[Image.Image]
    returns: list[float]  # so far, at each frame. The last is that of all its steps
    milliseconds: int  # of a frame


def record(
    definition: Definition, variant: int | None, policy: Act, path: Path, seed: int, steps: int | None = None
) -> float:
    """Write the episode at its true speed, and return the sum of its rewards. The policy gets single observations."""
    check_video(definition, path, steps)
    _check_actions(policy, definition)
    if hasattr(policy, "start_episodes"):
        policy.start_episodes(1)
    clip = _clip(definition, variant, policy, check_count("seed", seed), steps)
    _write(clip.frames, clip.milliseconds, path)
    return clip.returns[-1]


def record_video(
    policy: Act,
    env_id: str,
    variant: int | None,
    path: PathLike,
    *,
    episode: int = 0,
    steps: int | None = None,
    name: str = "policy",
    experts: PathLike | None = None,
) -> tuple[float, float]:
    """Draw a policy beside the variant's expert, both from a start state on which the variant is scored.

    Args:
        policy: A function from a batch of observations to actions, as `adapt` returns.
        env_id: Such as "CheetahRun".
        variant: Its number, or None for the nominal one.
        path: The file to write: a .gif, a .webp or, with the `video` extra, an .mp4.
        episode: Which of the scored start states, counted from 0.
        steps: Draw only so many. The default is the whole episode.
        name: The caption of the policy's side.
        experts: A folder of your own experts.

    Returns:
        The policy's return and the expert's, over the steps that are drawn.

    Raises:
        ValueError: For a bad argument, or a family that cannot be drawn.
        ImportError: For an .mp4 without the extra.
    """
    definition = lookup(env_id)
    check_video(definition, Path(path), steps)
    _check_actions(policy, definition)
    expert, seeds = find_expert(definition, variant, experts), start_seeds(definition, variant)
    seed = seeds[checked_episode(episode, len(seeds))]
    # A policy may write its next actions into the same array.
    actions = [np.asarray(step.actions).copy()[0] for _, step in play_episodes(definition, variant, policy, [seed])]
    return draw_beside_expert(definition, variant, actions, expert, seed, Path(path), steps, name)


def check_video(definition: Definition, path: Path, steps: int | None) -> None:
    """Before anything is trained or played for it."""
    if steps is not None:
        check_count("steps", steps, minimum=1)
    if path.suffix.lower() not in (".gif", ".webp", ".mp4"):
        raise ValueError(f"a video's name must end in .gif, .webp or .mp4, got {path}")
    if path.suffix.lower() == ".mp4" and not find_spec("imageio_ffmpeg"):
        raise ImportError('an MP4 needs the video extra: in the mtil checkout, run pip install ".[video]"')
    if definition.id not in gym.registry:
        raise ValueError(f"{definition.name} only trains a teacher: name an id that `mtil list` shows")
    if "rgb_array" not in definition.family.render_modes:
        raise ValueError(f"{definition.name} does not render through mtil: make its environment yourself")
    require_writable(path.parent)


def checked_episode(episode: int, count: int) -> int:
    if check_count("episode", episode) >= count:
        raise ValueError(f"episode must be below {count}, the number of scored episodes; got {episode}")
    return int(episode)


def _check_actions(policy: Act, definition: Definition) -> None:
    if not callable(policy):
        raise ValueError(f"a policy is a function from observations to actions, got {type(policy).__name__}")
    if (space := getattr(policy, "action_space", definition.action_space)) != definition.action_space:
        raise ValueError(f"the policy acts in {space}, and {definition.id} in {definition.action_space}")


def draw_beside_expert(
    definition: Definition,
    variant: int | None,
    actions: Sequence[np.ndarray],
    expert: Expert,
    seed: int,
    path: Path,
    steps: int | None,
    name: str,
) -> tuple[float, float]:
    """Replay the actions on the left and the expert on the right, and return what each of them earned."""
    size = _HALF_SIZE if definition.family.make_model else {}
    remaining = iter(actions)
    ours = _clip(definition, variant, lambda _: next(remaining), seed, min(steps or len(actions), len(actions)), **size)
    experts = _clip(definition, variant, expert, seed, steps, **size)

    width, height = ours.frames[0].size
    frames = []
    for index in range(max(len(ours.frames), len(experts.frames))):
        frame = Image.new("RGB", (2 * width + _GAP, _CAPTION_HEIGHT + height), "white")
        for left, clip, caption in ((0, ours, name), (width + _GAP, experts, "expert")):
            shown = min(index, len(clip.frames) - 1)  # an episode that has ended stands still
            side = Image.new("RGB", (width, frame.height), "white")
            side.paste(clip.frames[shown], (0, _CAPTION_HEIGHT))
            ImageDraw.Draw(side).text(
                (4, 4), f"{caption}: return {clip.returns[shown]:z.1f}", "black", font_size=_FONT_SIZE
            )
            frame.paste(side, (left, 0))
        frames.append(frame)
    _write(frames, ours.milliseconds, path)
    return ours.returns[-1], experts.returns[-1]


def _clip(
    definition: Definition, variant: int | None, act: Callable[[Any], Any], seed: int, steps: int | None, **size: Any
) -> _Clip:
    frames, returns, total = [], [], 0.0
    shadows = definition.family.make_model is not None
    with gym.make(definition.id, variant=variant, render_mode="rgb_array", shadows=shadows, **size) as env:
        fps = env.metadata["render_fps"]
        stride = math.ceil(fps / _MAX_FPS)

        def draw() -> None:
            frames.append(Image.fromarray(np.asarray(env.render())))
            returns.append(total)

        observation, _ = env.reset(seed=seed)
        for step in range(steps or definition.family.horizon):
            if step % stride == 0:
                draw()
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total += float(reward)
            if terminated:  # show how it ended
                draw()
            if terminated or truncated:
                break
    return _Clip(frames, [*returns[:-1], total], 1000 * stride // fps)


def _write(frames: Sequence[Image.Image], milliseconds: int, path: Path) -> None:
    buffer = io.BytesIO()
    if path.suffix.lower() == ".mp4":
        pixels = [np.asarray(frame) for frame in frames]
        iio.imwrite(buffer, pixels, extension=".mp4", plugin="FFMPEG", fps=1000 / milliseconds, macro_block_size=2)
    else:
        frames[0].save(buffer, path.suffix[1:], save_all=True, append_images=frames[1:], duration=milliseconds, loop=0)
    write_atomically(path, buffer.getvalue())
