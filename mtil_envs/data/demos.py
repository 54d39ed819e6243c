"""Demonstrations: collect, cut, save, load."""

import copy
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from mtil_envs.data.demonstrator import Demonstrator
from mtil_envs.data.unsteady import UnsteadyDemonstrator
from mtil_envs.experts.expert import Expert, find_expert
from mtil_envs.experts.manifest import label
from mtil_envs.registry import lookup
from mtil_envs.sim.batch import EnvBatch
from mtil_envs.sim.pixels import BatchObserver, image_bytes, pixel_space, pixel_space_of, wants_pixels
from mtil_envs.sim.rollout import play
from mtil_envs.sim.view import View
from mtil_envs.spec.actions import ActionSpace, action_space_arrays, read_action_space
from mtil_envs.spec.definition import Definition
from mtil_envs.spec.family import check_count
from mtil_envs.spec.observations import Feature, arrays_of, features_of, flatten, images_of, map_arrays
from mtil_envs.spec.recipe import Training
from mtil_envs.spec.seeds import Purpose, episode_seeds
from mtil_envs.storage import Arrays, NpzFormat, PathLike, read_arrays, write_atomically


def _migrate_from_version_1(arrays: Arrays) -> None:
    """Demonstrations with images had a format of their own, which left out the bounds of its two features."""
    if "observations/pixels" in arrays:
        space = pixel_space_of(arrays["observations/agent_pos"].shape[1:], arrays["observations/pixels"].shape[1:])
        arrays |= _space_arrays(space)


FORMAT = NpzFormat("mtil demonstrations", version=2, migrations={1: _migrate_from_version_1})
FORMAT_NAMES = (FORMAT.name, "mtil pixel demonstrations")  # the second is of version 1
MAX_TRANSITIONS = 2_000_000
MAX_IMAGE_BYTES = 4 * 2**30  # of the steps of one score
_MOST_BYTES = 2 * MAX_IMAGE_BYTES  # of a file, whose final observations may be as many as its steps
_EPISODES_AT_ONCE = 64
_ATTEMPTS = 20  # an expert that has failed in so many episodes, and never succeeded, is given up
_OBSERVED = ("observations", "final_observations")
_REQUIRED = ("actions", "episode_ends")
_OPTIONAL = ("rewards", "episode_seeds", "rate", "instruction")

Unit = Literal["steps", "episodes"]


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """Episodes laid end to end: raw observations, each with the action taken at it. `len` counts the steps.

    Attributes:
        observations: A float32 row for each step. With cameras it is a dictionary of arrays with a row for each step,
            which `features` describes.
        actions: A row for each step, or an integer if they are discrete.
        episode_ends: One past each episode's last step. The last episode may be cut short.
        final_observations: What followed each episode's last step.
        observation_space: That of the environment.
        action_space: That of the environment.
        rewards: Of each step. A method is given None.
        episode_seeds: `env.reset(seed=...)` starts each episode again. A method is given None.
        rate: The steps in a second, if that is known.
        instruction: What the demonstrator was told to do, if that is known.
    """

    observations: Any
    actions: np.ndarray
    episode_ends: np.ndarray
    final_observations: Any
    observation_space: Any
    action_space: ActionSpace
    rewards: np.ndarray | None = None
    episode_seeds: np.ndarray | None = None
    rate: float | None = None
    instruction: str | None = None

    _OF_STEPS: ClassVar[tuple[str, ...]] = ("observations", "actions", "rewards")
    _OF_EPISODES: ClassVar[tuple[str, ...]] = ("final_observations", "episode_seeds")

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def features(self) -> dict[str, Feature]:
        """The parts of an observation by name, each with its `shape` and its `kind`, "state" or "image".

        Where `observations` is one array, its name is "observation".
        """
        return features_of(self.observations)

    @property
    def episode_count(self) -> int:
        """How many episodes there are."""
        return len(self.episode_ends)

    @property
    def episode_lengths(self) -> np.ndarray:
        """Each episode's number of steps."""
        return np.diff(self.episode_ends, prepend=0)

    @property
    def episode_starts(self) -> np.ndarray:
        """Each episode's first row."""
        return self.episode_ends - self.episode_lengths

    def episodes(self) -> list[slice]:
        """Each episode's rows."""
        return list(map(slice, self.episode_starts.tolist(), self.episode_ends.tolist()))

    def select(self, episodes: np.ndarray) -> Self:
        """A copy of the episodes at these positions, in this order."""
        lengths = self.episode_lengths[episodes]
        ends = lengths.cumsum()
        rows = np.arange(lengths.sum()) + np.repeat(self.episode_ends[episodes] - ends, lengths)
        return self._with_rows(rows, episodes, ends)

    def first(self, n: int) -> Self:
        """A copy of the first n transitions. A ValueError unless n is from 1 to their number."""
        if check_count("n", n, minimum=1) > len(self):
            raise ValueError(f"cannot take {n} of {len(self)} transitions")
        episodes = np.arange(np.searchsorted(self.episode_ends, n) + 1)
        data = self._with_rows(np.arange(n), episodes, np.minimum(self.episode_ends[episodes], n))
        if n < self.episode_ends[episodes[-1]]:
            for finals, rows in zip(arrays_of(data.final_observations), arrays_of(self.observations), strict=True):
                finals[-1] = rows[n]
        return data

    def first_episodes(self, n: int) -> Self:
        """A copy of the first n episodes. A ValueError unless n is from 1 to their number."""
        if check_count("n", n, minimum=1) > self.episode_count:
            raise ValueError(f"cannot take {n} of {self.episode_count} episodes")
        return self.select(np.arange(n))

    def _with_rows(self, rows: np.ndarray, episodes: np.ndarray, ends: np.ndarray) -> Self:
        """These steps, as new episodes with these ends. `episodes` has the old one that each is from."""
        places = dict.fromkeys(self._OF_STEPS, rows) | dict.fromkeys(self._OF_EPISODES, episodes)
        present = {name: table for name in places if (table := getattr(self, name)) is not None}
        taken = {name: map_arrays(itemgetter(places[name]), table) for name, table in present.items()}
        return replace(self, episode_ends=ends, **taken)

    def save(self, path: PathLike) -> None:
        """Write an `.npz` that `load_demonstrations` reads. After an OSError, an earlier file there is whole."""
        arrays = {name: getattr(self, name) for name in _REQUIRED + _OPTIONAL if getattr(self, name) is not None}
        arrays |= action_space_arrays(self.action_space)
        size = sum(array.nbytes for name in _OBSERVED for array in arrays_of(getattr(self, name))) + self.actions.nbytes
        if size > 0.99 * _MOST_BYTES:
            raise ValueError(f"demonstrations of more than {_MOST_BYTES >> 30} GiB could not be read again: save fewer")
        for name in _OBSERVED:
            arrays |= _named_arrays(name, getattr(self, name))
        arrays |= _space_arrays(self.observation_space)
        arrays["nesting"] = np.array(json.dumps(map_arrays(lambda _: None, self.observations)))
        write_atomically(Path(path), FORMAT.pack(arrays, compressed=bool(images_of(self.observations))))


def _named_arrays(name: str, batch: Any) -> dict[str, np.ndarray]:
    return flatten(batch, f"{name}/") if isinstance(batch, Mapping) else {name: batch}


def _space_arrays(space: Any) -> dict[str, np.ndarray]:
    boxes = flatten(space.spaces, "/") if isinstance(space, spaces.Dict) else {"": space}
    return {f"observation_{end}{name}": getattr(box, end) for name, box in boxes.items() for end in ("low", "high")}


def _box(low: np.ndarray, high: np.ndarray) -> spaces.Box:
    return spaces.Box(low, high, dtype=np.uint8 if low.dtype == np.uint8 else np.float32)


def _space_of(boxes: Any) -> Any:
    return spaces.Dict({name: _space_of(each) for name, each in boxes.items()}) if isinstance(boxes, dict) else boxes


def load_demonstrations(path: PathLike) -> Demonstrations:
    """Read a file that `Demonstrations.save` or `mtil demos` wrote.

    Raises:
        ValueError: For another kind of file, a damaged one, or one of a newer format.
    """
    arrays = read_arrays(path, FORMAT.name, _MOST_BYTES)
    if str(arrays.get("format")) in FORMAT_NAMES:
        arrays["format"] = np.array(FORMAT.name)
    FORMAT.checked(arrays)
    nesting = (
        json.loads(str(arrays["nesting"])) if "nesting" in arrays else dict.fromkeys(arrays.within("observations/"))
    )

    def read(name: str, keys: dict[str, Any] | None = nesting) -> Any:
        return {key: read(f"{name}/{key}", inner) for key, inner in keys.items()} if keys else arrays[name]

    boxes = map_arrays(_box, read("observation_low"), read("observation_high"))
    return Demonstrations(
        **{name: read(name) for name in _OBSERVED},
        **{name: arrays[name] for name in _REQUIRED},
        observation_space=_space_of(boxes),
        action_space=read_action_space(arrays),
        rewards=arrays.get("rewards"),
        episode_seeds=arrays.get("episode_seeds"),
        rate=float(arrays["rate"]) if "rate" in arrays else None,
        instruction=str(arrays["instruction"]) if "instruction" in arrays else None,
    )


def demonstrations(
    env_id: str,
    variant: int | None,
    n: int | None = None,
    seed: int = 0,
    *,
    episodes: int | None = None,
    demonstrator: Literal["exact", "unsteady"] | None = None,
    folder: PathLike | None = None,
    obs_type: str = "state",
) -> Demonstrations:
    """The expert's first n steps, or first episodes. For one seed, a smaller set is a prefix of a larger one.

    Where episodes end on success, those that fail are left out.

    Args:
        env_id: Such as "mtil/CheetahRun-v0" or "CheetahRun".
        variant: None is the nominal environment.
        n: From 1 to 2,000,000 steps. The last episode may be cut short.
        seed: Of the start states.
        episodes: In place of n: so many whole episodes, which at the horizon's length make at most 2,000,000 steps.
        demonstrator: None has the family's action noise, if any. "exact" has none, so that its actions can be replayed.
            "unsteady" moves a hand with pauses, detours and trembling.
        folder: One that `mtil experts --out` wrote, in place of the shipped experts.
        obs_type: "pixels" records what `gym.make` shows with it. The images may then take at most 4 GiB.

    Raises:
        ValueError: For a bad argument.
        FileNotFoundError: For a variant that has no expert.
        RuntimeError: For a scripted expert that raises or gives no valid action, or an expert that never succeeds.
    """
    definition = lookup(env_id)
    unit: Unit
    if n is not None and episodes is None:
        unit, name, most = "steps", "n", MAX_TRANSITIONS
        size = n
    elif episodes is not None and n is None:
        unit, name, most = "episodes", "episodes", MAX_TRANSITIONS // definition.family.horizon
        size = episodes
    else:
        raise ValueError("give either n, a number of steps, or episodes")
    if check_count(name, size, minimum=1) > most:
        raise ValueError(f"{name} must be at most {most:,}, got {size:,}: use several seeds for more")
    view = View() if wants_pixels(obs_type) else None
    if view:
        steps = size * (definition.family.horizon if unit == "episodes" else 1)
        if steps * image_bytes(definition.family, view) > MAX_IMAGE_BYTES:
            raise ValueError(
                f"the images of {size:,} {unit} could take over {MAX_IMAGE_BYTES >> 30} GiB: ask for fewer"
            )
    chosen = _named_demonstrator(definition, demonstrator)
    expert = find_expert(definition, variant, folder)
    return collect(definition, variant, expert, size, check_count("seed", seed), chosen, unit, view)


def usual_demonstrator(definition: Definition) -> Demonstrator | None:
    """None is the expert as it is, in float32, with which the paper's ids were released."""
    action_noise = definition.family.action_noise
    if isinstance(definition.experts, Training) and not action_noise:
        return None
    return Demonstrator(action_noise=action_noise)


def _named_demonstrator(definition: Definition, name: str | None) -> Demonstrator | None:
    usual = usual_demonstrator(definition)
    if name is None:
        return usual
    if name == "exact":
        return Demonstrator() if usual else None
    if name == "unsteady":
        return UnsteadyDemonstrator()
    raise ValueError(f'demonstrator must be "exact", "unsteady" or None, got {name!r}')


class _Episode(NamedTuple):
    seed: int
    observations: Any  # one more than there are actions
    actions: np.ndarray
    rewards: np.ndarray


def collect(
    definition: Definition,
    variant: int | None,
    expert: Expert,
    n: int,
    seed: int,
    demonstrator: Demonstrator | None = None,
    unit: Unit = "steps",
    view: View | None = None,
) -> Demonstrations:
    """The first n steps or episodes. Each episode depends on its own seed alone, however many run side by side.

    With a `view`, pixels are recorded in place of the states on which the expert acts.
    """
    family = definition.family
    kept: list[_Episode] = []
    attempts = collected = 0
    # An episode that must succeed is played to its end, to see whether it does.
    most_steps = n if unit == "steps" and not family.ends_on_success else None

    def next_group_size() -> int:
        """As many episodes as should be enough, going by those so far."""
        most = family.horizon if unit == "steps" else 1
        per_attempt = collected / attempts if collected else most
        return min(math.ceil((n - collected) / per_attempt), _EPISODES_AT_ONCE, family.max_slots or _EPISODES_AT_ONCE)

    with closing(EnvBatch(definition, [variant] * next_group_size())) as batch:
        while collected < n:
            if attempts >= _ATTEMPTS and not kept:
                raise RuntimeError(
                    f"the expert of variant {label(variant)} of {definition.id} succeeded in none of {attempts} "
                    f"episodes: `info` had no true `success` or `is_success` within {family.horizon} steps"
                )
            count = next_group_size()
            seeds = episode_seeds(Purpose.DEMONSTRATION, count, family.name, variant, seed, skip=attempts)
            batch.set_variants([variant] * count)
            observer = BatchObserver(family, view, batch) if view else None
            for episode in _play_episodes(batch, expert, demonstrator, seeds, most_steps, observer):
                if episode.rewards[-1] > 0 or not family.ends_on_success:
                    kept.append(episode)
                    collected += len(episode.rewards) if unit == "steps" else 1
            attempts += count

    observed = [episode.observations for episode in kept]
    data = Demonstrations(
        observations=map_arrays(lambda *episodes: np.concatenate([each[:-1] for each in episodes]), *observed),
        actions=np.concatenate([episode.actions for episode in kept]).astype(definition.action_space.dtype),
        episode_ends=np.cumsum([len(episode.rewards) for episode in kept]),
        final_observations=map_arrays(lambda *episodes: np.array([each[-1] for each in episodes]), *observed),
        observation_space=pixel_space(family, view) if view else copy.deepcopy(family.observation_space),
        action_space=copy.deepcopy(definition.action_space),
        rewards=np.concatenate([episode.rewards for episode in kept]),
        episode_seeds=np.array([episode.seed for episode in kept]),
        rate=None if family.dt == 1 else 1 / family.dt,
        instruction=family.instruction(family.params(variant)) if family.instruction else None,
    )
    return data.first(n) if unit == "steps" else data.first_episodes(n)


def _play_episodes(
    batch: EnvBatch,
    expert: Expert,
    demonstrator: Demonstrator | None,
    seeds: list[int],
    most_steps: int | None,
    observer: BatchObserver | None,
) -> Iterator[_Episode]:
    act = demonstrator.acting(expert, seeds, batch) if demonstrator else expert
    observed: list[Any] = []

    def record_and_act(states: np.ndarray) -> np.ndarray:
        observed.append(observer() if observer else states)
        return act(states)

    playing = play(batch, record_and_act, seeds, demonstrator.disturbing(seeds) if demonstrator else None)
    steps = list(islice(playing, most_steps))
    observed.append(observer() if observer else steps[-1].next_observations)
    observations = map_arrays(lambda *arrays: np.stack(arrays, axis=1), *observed)
    actions = np.stack([step.actions for step in steps], axis=1)
    rewards = np.stack([step.rewards for step in steps], axis=1)
    lengths = np.sum([step.running for step in steps], axis=0)
    for slot, (seed, length) in enumerate(zip(seeds, lengths, strict=True)):
        its_observations = map_arrays(itemgetter((slot, slice(length + 1))), observations)
        yield _Episode(seed, its_observations, actions[slot, :length], rewards[slot, :length])
