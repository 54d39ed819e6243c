"""A method that is pretrained on a user's source tasks, and can be saved and transferred."""

import json
import numbers
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mtil_baselines.benchmark.method import Method, needs_sources
from mtil_baselines.learners import diversity
from mtil_baselines.methods.catalog import STATE_BASELINES
from mtil_baselines.methods.on_keypoints import OnKeypoints, with_cameras
from mtil_baselines.own_data import holdout
from mtil_baselines.own_data.action_spaces import Actions
from mtil_baselines.own_data.cleaning.clean import Cleaning, clean
from mtil_baselines.own_data.cleaning.rates import are_alike, can_be_resampled
from mtil_baselines.own_data.extent import NO_SPREAD, Extent, Spread
from mtil_baselines.own_data.instructions import Which
from mtil_baselines.own_data.limits import recorded_limits
from mtil_baselines.own_data.naming import Naming, as_cameras, as_names, counted, listed
from mtil_baselines.own_data.picture import write_picture
from mtil_baselines.own_data.quality import tell_errors
from mtil_baselines.own_data.reading import describe, read_target, read_tasks, tell
from mtil_baselines.own_data.settings import find_method, fitting, is_baseline, settings_of, with_budget, with_settings
from mtil_baselines.own_data.source_networks import has_source_networks, source_losses, source_network
from mtil_baselines.own_data.sources import TaskPer
from mtil_baselines.own_data.task import Columns, Task, check_cameras
from mtil_baselines.own_data.training import Pretrained, pretrain
from mtil_baselines.own_data.units import tell_rescaling, warn_of_mixed_units
from mtil_baselines.progress import showing_stages
from mtil_envs.policies.base_policy import BasePolicy
from mtil_envs.policies.transforms import Directions
from mtil_envs.spec.actions import ActionSpace, action_space_arrays, read_action_space
from mtil_envs.spec.family import check_count
from mtil_envs.storage import Arrays, NpzFormat, PathLike, from_arrays, prefixed, to_arrays, write_atomically


def _migrate_from_version_1(arrays: Arrays) -> None:
    """It had a baseline's usual settings and no names of its numbers, and it sorted the columns that it chose."""
    arrays["settings"] = np.array("{}")
    arrays["own_method"] = np.array(False)
    arrays["alphabetical"] = np.array(True)
    arrays["source_episodes"] = np.zeros(0, np.uint64)


def _migrate_from_version_2(arrays: Arrays) -> None:
    """It had no extent of the sources, but some of their observations. It may have settings that had no effect."""
    if not arrays["own_method"] and (method := STATE_BASELINES.get(str(arrays["method"]))):
        unused = [f"learner.{name}" for name in method.unused_learner_settings]
        settings = json.loads(str(arrays["settings"]))
        arrays["settings"] = np.array(json.dumps({name: settings[name] for name in settings if name not in unused}))
    arrays |= Extent(Spread.of(arrays["source_states"]), NO_SPREAD, np.zeros(0)).arrays()


FORMAT = NpzFormat("mtil prior", version=3, migrations={1: _migrate_from_version_1, 2: _migrate_from_version_2})
DEFAULT_HELD_OUT = 0.1
_MOST_SOURCES_MEASURED = 3  # each costs an adaptation
_COLUMN_ARRAYS = {"inputs": "source_inputs", "outputs": "source_outputs", "input_arrays": "source_input_arrays"}


@dataclass(frozen=True, eq=False)
class Prior:
    """What `fit` returns. A target is given as a source is, and one that does not fit the sources is a ValueError.

    Attributes:
        method: The method's name.
        network: What it pretrained: a `Network` for most baselines.
        action_space: That of all tasks.
        source_names: Each source's file, or its position.
        source_losses: Of each source, under its own network. NaN if the prior is no `Network`.
        source_states: Every eighth source observation.
        naming: The sources' columns or keys, by which a target's file is then read.
        columns: The names of the sources' numbers.
        source_episodes: A checksum of each episode that it was trained on.
        settings: All those of the baseline.
        own_method: A lab's method as it is after pretraining, or None for a baseline.
        rate: The sources' steps in a second, if they tell.
        extent: How far their numbers range.
        directions: The further inputs that a baseline gets where the actions are an arm's positions.
        cameras: The names of those that it takes. It is None if the sources were read without any by default.
    """

    method: str
    network: Any
    action_space: ActionSpace
    source_names: tuple[str, ...]
    source_losses: np.ndarray
    source_states: np.ndarray
    naming: Naming = field(default_factory=Naming)
    columns: Columns = field(default_factory=Columns)
    source_episodes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    settings: Mapping[str, Any] = field(default_factory=dict)
    own_method: Method | None = None
    rate: float | None = None
    extent: Extent | None = None
    directions: Directions | None = None
    cameras: tuple[str, ...] | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        """The name of each number of an observation, in order."""
        return self.columns.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        """The name of each number of an action, in order."""
        return self.columns.outputs

    @showing_stages()
    def transfer(
        self,
        target: Any,
        *,
        task: Which = None,
        task_per: TaskPer = None,
        keep: Collection[str] = (),
        rate: float | None = None,
        sparse: Sequence[str] = (),
        updates: int | None = None,
        settings: Mapping[str, Any] | None = None,
        seed: int = 0,
        cameras: Sequence[str] | None = None,
        picture: PathLike | None = None,
    ) -> Any:
        """A policy for the target, with `inputs`, `outputs`, `rate` and `limits`, as `load_policy` gives one.

        It prints the error on episodes that neither the prior nor a first adaptation has seen, and warns if that is no
        better than the mean action's. The policy is then adapted to those too, unless the file keeps them for
        validation. A fit that diverges is a RuntimeError.

        Args:
            target: As a source of `fit`.
            task: If the target holds several tasks, the number that its folder gives one, or words of its instruction.
                All tasks that have those words are taken as one, and so are those that a list names.
            task_per: "folder" takes all of its tasks as one.
            keep: As for `fit`.
            rate: As for `fit`. A target that then has another rate than the sources is a ValueError.
            sparse: As for `fit`.
            updates: Of the adaptation, if the method has such a setting. The default is the method's own.
            settings: As for `fit`. Only those of the adaptation can still matter.
            seed: Of the adaptation.
            cameras: The default is the prior's. If it has none, and the target has some by default, pass [].
            picture: A PNG to write, of some frames with the keypoints that a policy with cameras looks at.
        """
        method = with_budget(with_settings(self._method(), settings or {}), "updates", updates)
        pretrained, seed = self._pretrained(method), check_count("seed", seed)
        data = self._read(target, task, task_per, Cleaning(keep, rate), sparse, as_cameras(cameras))
        describe([data], is_target=True)
        if pretrained.extent:
            tell_rescaling(pretrained.extent, data)
        split = holdout.split_target(data, self.source_episodes)
        policy = pretrained.adapt(split.training, seed)
        tell_errors(policy, split)
        everything = holdout.trainable(data)
        if len(everything) > len(split.training):
            policy = pretrained.adapt(everything, seed)
        return finished(policy, self.method, data, pretrained.extent, picture)

    def diversity(
        self,
        target: Any,
        *,
        task: Which = None,
        task_per: TaskPer = None,
        keep: Collection[str] = (),
        rate: float | None = None,
        sparse: Sequence[str] = (),
    ) -> dict[str, Any]:
        """The estimates that need demonstrations alone, where higher is better.

        The keys are `approx_kl`, `ridge_fit` and `state_overlap`, and `head_losses` for each source's loss on the
        target, by name. The arguments are as for `transfer`. A prior that is no `Network` is a ValueError.
        """
        pretrained = self._pretrained(self._method())
        if not has_source_networks(pretrained):
            raise ValueError(f"a prior of {self.method} has no network for each source: fit mtbc-tuned for these")
        data = self._read(target, task, task_per, Cleaning(keep, rate), sparse, ())
        seen, _ = pretrained.as_seen(data)
        losses = source_losses(pretrained, [data] * len(self.source_names))
        nearest = source_network(self.network, int(losses.argmin()), seen.observations.shape[1])
        return {
            "approx_kl": diversity.approx_kl(self.source_losses, losses),
            "ridge_fit": diversity.ridge_fit(nearest.features(seen.observations), seen.actions),
            "state_overlap": diversity.state_overlap(self.source_states, data.observations),
            "head_losses": dict(zip(self.source_names, losses.tolist(), strict=True)),
        }

    def save(self, path: PathLike) -> None:
        """Write an `.npz` that `load_prior` reads, and print how much of the recordings it holds.

        A lab's method needs `prior_arrays` and `read_prior` for this.
        """
        method: Any = self._method()
        if not can_be_saved(method):
            raise ValueError(f"{self.method} needs the methods prior_arrays and read_prior for its prior to be saved")
        names = {stored: getattr(self.columns, name) for name, stored in _COLUMN_ARRAYS.items()}
        names |= {"observation_keys": self.naming.observation_keys, "action_columns": self.naming.action_columns}
        # The file may be opened on a machine without this one's device or backbone, which a pretraining holds.
        of_this_machine = ("device", "encoder.device", *["encoder.backbone.file"] * needs_sources(method))
        settings = {name: value for name, value in self.settings.items() if name not in of_this_machine}
        arrays: dict[str, Any] = {
            "method": self.method,
            "own_method": self.own_method is not None,
            "settings": json.dumps(settings, default=np.generic.item),
            "alphabetical": self.naming.alphabetical,
            "source_names": self.source_names,
            "source_losses": self.source_losses,
            "source_states": self.source_states,
            "source_episodes": self.source_episodes,
            **{name: each for name, each in names.items() if each},
            **action_space_arrays(self.action_space),
            **({} if self.cameras is None else {"cameras": np.array(self.cameras, str)}),
            **({"rate": self.rate} if self.rate else {}),
            **(self.extent.arrays() if self.extent else {}),
            **(prefixed("directions/", to_arrays(self.directions)) if self.directions else {}),
        }
        prefix = _prefix(is_own=self.own_method is not None)
        learnt = {prefix + name: array for name, array in method.prior_arrays(self.network).items()}
        write_atomically(Path(path), FORMAT.pack(dict(**arrays, **learnt)))
        held = f"{len(self.source_states):,} recorded observations"
        if replayed := sum(len(array) for name, array in learnt.items() if name.endswith("replay/actions")):
            held += f", and {replayed:,} recorded steps with their actions"
        tell(f"{path} holds {held}: sharing it shares those")

    def _method(self) -> Method:
        if self.own_method:
            return self.own_method
        usual = STATE_BASELINES[self.method]
        method: Method = with_settings(with_cameras(usual) if self.cameras else usual, self.settings)
        return method

    def _pretrained(self, method: Method) -> Pretrained:
        return Pretrained(method, self.network, self.extent if needs_sources(method) else None, self.directions)

    def _read(
        self,
        target: Any,
        which: Which,
        task_per: TaskPer,
        cleaning: Cleaning,
        sparse: Sequence[str],
        cameras: tuple[str, ...] | None,
    ) -> Task:
        naming = replace(self.naming, sparse=as_names(sparse), cameras=self.cameras if cameras is None else cameras)
        task = read_target(target, which, task_per, naming, self.columns, self.action_space)
        if task.cameras and not self.cameras:
            raise ValueError(
                f"{task.name} has the cameras {listed(task.cameras)}, and the prior was fitted without any: fit it "
                "again with cameras, or pass --cameras none, or cameras=[] in Python, for a policy that does not see"
            )
        check_cameras(task, self.cameras or (), "the prior")
        own, wanted = task.observations.shape[1], self.source_states.shape[1]
        if own != wanted:
            raise ValueError(f"{task.name} has observations of {own} numbers, and the sources of {wanted}")
        [task] = clean([task], cleaning)
        if self.rate and not task.rate:
            task = replace(task, rate=self.rate).with_notes("It tells no rate, and is taken to have the sources'")
        if needs_sources(self._method()) and not are_alike(task.rate, self.rate):
            advice = "fit a prior on recordings of the target's rate"
            if can_be_resampled(task):
                advice = f"pass --rate {self.rate:g} and run the policy at that rate, or fit with --rate {task.rate:g}"
            raise ValueError(
                f"{task.name} has a rate of {task.rate:g} Hz, and the sources of {self.rate:g} Hz: {advice}"
            )
        return task


def finished(policy: BasePolicy, method: str, target: Task, sources: Extent | None, picture: PathLike | None) -> Any:
    """The policy within its limits. It prints what that was made from, and draws what it looks at."""
    used = holdout.trainable(target)
    seen = f"the cameras {listed(policy.cameras)}" if policy.cameras else "no camera"
    amount = f"{counted(used.episode_count, 'episode')} with {counted(len(used), 'step')}"
    tell(f"Trained {method} on {amount}. It takes {counted(len(policy.inputs), 'number')} and {seen}")
    if picture is not None and policy.image_encoder:
        write_picture(policy.image_encoder, target, Path(picture))
        tell(f"{picture} shows the keypoints that it looks at")
    outer = (target.angles, recorded_limits(target, sources))
    return replace(policy, transforms=(*filter(None, outer), *policy.transforms))


def can_be_saved(method: Method) -> bool:
    inner = method.method if isinstance(method, OnKeypoints) else method
    return hasattr(inner, "prior_arrays") and hasattr(inner, "read_prior")


def _prefix(is_own: bool) -> str:
    """Of the names of the method's arrays in the file, so that a lab's cannot clash with the file's own."""
    return "own_prior." if is_own else ""


@showing_stages()
def fit(
    sources: Sequence[Any],
    method: str | Method | None = None,
    *,
    actions: Actions = None,
    observation_keys: Sequence[str] = (),
    action_columns: Sequence[str] = (),
    task_per: TaskPer = None,
    keep: Collection[str] = (),
    rate: float | None = None,
    sparse: Sequence[str] = (),
    updates: int | None = None,
    settings: Mapping[str, Any] | None = None,
    held_out: float = DEFAULT_HELD_OUT,
    seed: int = 0,
    cameras: Sequence[str] | None = None,
) -> Prior:
    """Pretrain a method on one task or more.

    It prints what it read and left out, and then the error on held-out episodes of up to three sources. It warns if
    that is no better than the mean action's, or if an input is the last action.

    Args:
        sources: Each is a path, a dict of arrays, a list of such dicts with one for each episode, a DataFrame,
            `Demonstrations`, a Minari data set, or imitation's trajectories. Each is one task, but a LeRobot folder
            holds as many as it has.
        method: A baseline's name, a lab's own as "module:Class", or either as an object. The default is
            "parts-ensemble", which needs torch. A baseline gets cameras through `with_cameras`.
        actions: "continuous", "discrete", or the number of discrete actions. The default is to tell from the data.
        observation_keys: The columns or arrays of the observation, in order. The default is those like obs_0.
        action_columns: Those of the action. The default is those like action_0.
        task_per: "folder" makes one task of the files that lie in one folder, or of a LeRobot folder, and "file"
            makes a task of each. The default is "folder" for files that hold one episode each and are named so.
        keep: What not to leave out: "idle" steps, "failed" episodes, and steps in which a "policy" acted.
        rate: The steps in a second. Sources at another rate are brought to it, and those that tell none are taken to
            have it. The default is the lowest of theirs.
        sparse: The arrays of a zarr whose absent chunks hold nothing but the fill value.
        updates: Of pretraining, if the method has such a setting. The default is the method's own.
        settings: Of the method, such as `{"play": 4, "learner.hidden": 128}`. The names of those of
            `with_cameras` start with "encoder.".
        held_out: The share of each source's episodes that pretraining leaves out, to measure the error on. A source
            with fewer than three keeps all, and a file's own validation episodes take the place of this share.
        seed: Of the initial weights and the batches.
        cameras: The names of those to use, "all", or [] for none. The default is all of a LeRobot folder or of ACT's
            files, and none of another layout.

    Raises:
        ValueError: For a bad argument or source, which it names.
        FileNotFoundError: For a path that does not exist.
        RuntimeError: If the fit diverges.
    """
    name, found = find_method(method)
    seed = check_count("seed", seed)
    if not (isinstance(held_out, numbers.Real) and 0 <= held_out < 1):
        raise ValueError(f"held_out must be a share from 0 to below 1, got {held_out!r}")
    cleaning, naming = Cleaning(keep, rate), Naming.of(observation_keys, action_columns, sparse, cameras)
    tasks = read_tasks(sources, actions, naming, task_per)
    found = with_settings(with_budget(fitting(name, found, tasks[0]), "pretrain_updates", updates), settings or {})
    tasks = clean(tasks, cleaning)
    describe(tasks)
    warn_of_mixed_units(tasks)
    splits = [holdout.split_source(task, held_out) for task in tasks]
    training = [split.training for split in splits]
    pretrained = pretrain(found, training, seed)
    _tell_errors_of_some(pretrained, splits, seed)
    trained_on = training if needs_sources(found) else []
    checksums = [task.checksums for task in trained_on if task.checksums is not None]
    return Prior(
        method=name,
        network=pretrained.prior,
        action_space=training[0].action_space,
        source_names=tuple(task.name for task in training),
        source_losses=source_losses(pretrained, training),
        source_states=diversity.thinned_states([task.observations for task in training]),
        naming=training[0].naming,
        columns=training[0].columns,
        source_episodes=np.concatenate([np.zeros(0, np.uint64), *checksums]),
        settings=settings_of(pretrained.method) if is_baseline(found) else {},
        own_method=None if is_baseline(found) else pretrained.method,
        rate=training[0].rate,
        extent=pretrained.extent or Extent.of(training),
        directions=pretrained.directions,
        cameras=tuple(training[0].cameras) or naming.cameras,
    )


def _tell_errors_of_some(pretrained: Pretrained, splits: list[holdout.Split], seed: int) -> None:
    candidates = [split for split in splits if split.is_held_out]
    if not candidates:
        fewest = holdout.FEWEST_SOURCE_EPISODES
        tell(f"Nothing is held out: that takes a source of {fewest} episodes, and a share above 0")
        candidates = splits
    for index in holdout.evenly_spaced(np.arange(len(candidates)), _MOST_SOURCES_MEASURED):
        tell_errors(pretrained.adapt(candidates[index].training, seed), candidates[index])


def load_prior(path: PathLike, method: str | Method | None = None) -> Prior:
    """Read a file that `Prior.save` or `mtil fit` wrote. Another file, or a damaged or newer one, is a ValueError.

    A file never names code to run, so the prior of a lab's own method needs that `method` again, as `fit` took it.
    """
    arrays = FORMAT.read(path)
    name, is_own = str(arrays["method"]), bool(arrays["own_method"])
    if is_own and method is None:
        raise ValueError(f"{path} is of your own method {name}: name it with --method, or method= in Python")
    if method is not None and (not is_own or find_method(method)[0] != name):
        raise ValueError(f"{path} is of {'the method' if is_own else 'the baseline'} {name}, and not of the one given")
    if not is_own and name not in STATE_BASELINES:
        raise ValueError(f"{path} is of the method {name!r}, which this mtil lacks: upgrade mtil")

    def names(array: str) -> tuple[str, ...]:
        return tuple(arrays[array].tolist()) if array in arrays else ()

    prior = Prior(
        method=name,
        network=None,
        action_space=read_action_space(arrays),
        source_names=tuple(arrays["source_names"].tolist()),
        source_losses=arrays["source_losses"],
        source_states=arrays["source_states"],
        naming=Naming(names("observation_keys"), names("action_columns"), bool(arrays["alphabetical"])),
        columns=Columns(**{each: names(stored) for each, stored in _COLUMN_ARRAYS.items()}),
        source_episodes=arrays["source_episodes"],
        settings=json.loads(str(arrays["settings"])),
        own_method=None if method is None else find_method(method)[1],
        rate=float(arrays["rate"]) if "rate" in arrays else None,
        extent=Extent.from_arrays(arrays) if "extent/inputs" in arrays else None,
        directions=from_arrays(Directions, arrays, "directions/") if "directions/joints" in arrays else None,
        cameras=names("cameras") if "cameras" in arrays else None,
    )
    reader: Any = prior._method()
    return replace(prior, network=reader.read_prior(arrays.within(_prefix(is_own))))
