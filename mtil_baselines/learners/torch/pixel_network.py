"""The keypoint encoder under the network of `parts.py`, trained as one to predict a chunk of actions.

A task's only part is its embedding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mtil_baselines.learners import windows
from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.pairs import NO_PAIRS
from mtil_baselines.learners.torch import Tensor, Weights, torch
from mtil_baselines.learners.torch.batch import Batch, window_batch
from mtil_baselines.learners.torch.fit import CPU, as_arrays, run_adam, tensor, tensors
from mtil_baselines.learners.torch.keypoints import encoded, initial_encoder, keypoints, with_states
from mtil_baselines.learners.torch.parts import folded, initial_parts, initial_weights, mean_error, outputs
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.base_policy import BasePolicy
from mtil_envs.policies.chunk_policy import ChunkPolicy, ChunkScaling
from mtil_envs.policies.image_encoder import ImageEncoder, colour_patches
from mtil_envs.spec.observations import images_of, map_arrays, states_of

CHUNK, FILTERS = 4, 16
_EARLINESS = 2.0  # as in `SequenceBaseline`
_EMBEDDING_STEP_FACTOR = 3.0
_STEPS_AT_ONCE = 8192  # are scaled, which takes several times their memory
_COMPARED_STEPS = 128  # of a target, on which the sources' embeddings are compared


class Camera(Protocol):
    """A backbone's features at some `rows` of the tasks' steps, which are the same for each camera."""

    rows: np.ndarray

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> Tensor: ...


class ColourCamera:
    """`colour_patches` costs little, and its features are larger than the images. So they are made as needed."""

    def __init__(self, images: np.ndarray, device: str) -> None:
        self._images, self._device, self.rows = images, device, np.arange(len(images))

    @classmethod
    def of(cls, tasks: Sequence[Demonstrations], device: str) -> list["ColourCamera"]:
        joined = map_arrays(lambda *each: np.concatenate(each), *(images_of(task.observations) for task in tasks))
        return [cls(images, device) for images in joined.values()]

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> Tensor:
        return tensor(colour_patches(self._images[rows]), self._device)


@dataclass(frozen=True, eq=False)
class PixelNetwork:
    """All in NumPy. `scaling` standardises the states and the chunks, and leaves the keypoints as they are."""

    scaling: ChunkScaling
    encoder: Weights
    weights: Weights
    parts: Weights

    @classmethod
    def initial(
        cls,
        tasks: Sequence[Demonstrations],
        keypoint_count: int,
        hidden: int,
        rng: np.random.Generator,
        chunk: int = CHUNK,
        filters: int = FILTERS,
        features: int | None = None,
    ) -> "PixelNetwork":
        """With an embedding for each task. The last two are as for `initial_encoder`."""
        data = without_images(tasks, keypoint_count)
        no_angles = np.zeros(data.observations.shape[1], bool)
        scaling = windows.chunk_scaling(data, 1, chunk, no_angles, NO_PAIRS, None)
        weights, parts = initial_weights(rng, scaling, hidden), initial_parts(rng, scaling, len(tasks), ())
        cameras = len(images_of(tasks[0].observations))
        return cls(scaling, initial_encoder(rng, cameras, features, filters, keypoint_count), weights, parts)

    def with_embedding(self, row: int) -> "PixelNetwork":
        return replace(self, parts={"embedding": self.parts["embedding"][[row]]})

    def nearest_to(self, target: Demonstrations, rng: np.random.Generator) -> "PixelNetwork":
        """With the one embedding that has the least error on the target."""
        data = Episodes.of([encoded(ImageEncoder(self.encoder), target, CPU)])
        rows = np.tile(rng.permutation(len(data))[:_COMPARED_STEPS], (len(self.parts["embedding"]), 1))
        batch = window_batch(data, rows, self.scaling, CPU, target.action_space)
        predicted = outputs(tensors(self.weights, CPU), tensors(self.parts, CPU), batch.inputs)
        return self.with_embedding(int(batch.errors(predicted).mean((1, 2)).argmin()))

    def fitted(
        self,
        tasks: Sequence[Demonstrations],
        cameras: Sequence[Camera],
        updates: int,
        learner: Learner,
        rng: np.random.Generator,
        device: str,
    ) -> "PixelNetwork":
        """With everything trained on these tasks. If it has one embedding, they all share that."""
        data, seen = without_images(tasks, self.encoder["maps"].shape[-1]), cameras[0].rows
        if len(self.parts["embedding"]) == 1:
            data = replace(data, tasks=np.zeros_like(data.tasks))
        stretches, space = np.array_split(seen, 1 + len(seen) // _STEPS_AT_ONCE), tasks[0].action_space
        steps = Batch.end_to_end([window_batch(data, rows, self.scaling, device, space) for rows in stretches])
        encoder, weights, parts = (tensors(each, device) for each in (self.encoder, self.weights, self.parts))

        def loss(_: int) -> Tensor:
            rows = data.redrawn(data.starts[rng.integers(len(data.ends), size=learner.batch_size)], rng, _EARLINESS)
            places = np.searchsorted(seen, rows).clip(max=len(seen) - 1)
            batch = steps[places[:, None]]
            found = [
                keypoints(encoder["filters"][number], encoder["maps"][number], camera.draw(seen[places], rng))
                for number, camera in enumerate(cameras)
            ]
            points = torch.cat(found, -1)[:, None]
            inputs = torch.cat([batch.inputs[..., : -points.shape[-1]], points], -1)
            return mean_error(weights, parts, replace(batch, inputs=inputs))

        without_decay = [(parts["embedding"], _EMBEDDING_STEP_FACTOR), *((each, 1.0) for each in encoder.values())]
        run_adam(loss, weights.values(), updates, learner, without_decay, "Learning where to look")
        return PixelNetwork(self.scaling, as_arrays(encoder), as_arrays(weights), as_arrays(parts))

    def policy(self, target: Demonstrations, play: int) -> BasePolicy:
        """That of the first embedding."""
        on_states = ChunkPolicy(self.scaling, target.action_space, play, folded(self.weights, self.parts))
        return on_states.behind(ImageEncoder(self.encoder), target.features)


def without_images(tasks: Sequence[Demonstrations], keypoint_count: int = 0) -> Episodes:
    """Their states, with zeros in place of the keypoints."""
    blind = []
    for task in tasks:
        zeros = 2 * keypoint_count * len(images_of(task.observations))
        states = map(states_of, (task.observations, task.final_observations))
        blind.append(with_states(task, *(np.pad(each, [(0, 0), (0, zeros)]) for each in states)))
    return Episodes.of(blind)
