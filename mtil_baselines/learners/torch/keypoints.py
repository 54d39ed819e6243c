"""A small convolutional encoder, which turns an image into a few points in it (Levine et al., 2016).

1. Each colour channel is replaced by its logarithm, less the image's mean. So tinting the whole scene changes little.
2. A convolution with a 2 x 2 kernel and a stride of 2, a ReLU, and a 1 x 1 convolution give a map for each keypoint.
3. A *spatial softmax* turns each map into weights, and the keypoint is the mean position under those.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.torch import Tensor, Tensors, Weights, torch
from mtil_baselines.learners.torch.fit import CPU, initial_layer, tensors
from mtil_baselines.learners.torch.sequence import through
from mtil_envs.data.demos import Demonstrations
from mtil_envs.spec.definition import Act

Observations = Mapping[str, np.ndarray]

_PATCH, _COLOURS, _CHANNELS = 2, 3, 16
_BLACK_LEVEL = 4  # is added before the logarithm
_SHARPNESS = 4.0  # the factor on the maps before the softmax
_REACH = 4.0  # the edges of an image lie at plus and minus this, so that a keypoint varies as a standardised input does
_PIXELS_AT_ONCE = 2**17


def initial_encoder(rng: np.random.Generator, count: int) -> Weights:
    """For this many keypoints.

    Each filter starts as a contrast between colours that ignores brightness. From filters that are wholly random, the
    keypoints often miss one of the things in the scene.
    """
    contrasts = rng.normal(size=(_COLOURS, _CHANNELS))
    contrasts -= contrasts.mean(axis=0)
    filters = np.tile(contrasts, (_PATCH**2, 1)) / _PATCH**2
    return {"filters": np.vstack([filters, np.zeros(_CHANNELS)]), "maps": 3 * initial_layer(rng, _CHANNELS, count)[:-1]}


def keypoints(encoder: Tensors, images: np.ndarray) -> Tensor:
    """A row for each image, with the row and the column of each keypoint."""
    rows, columns = (side // _PATCH for side in images.shape[1:3])
    if not rows * columns:
        raise ValueError(f"the encoder needs images of at least {_PATCH} x {_PATCH}, got {images.shape[1:3]}")
    device = encoder["maps"].device
    logs = torch.tensor(images, device=device).float().add_(_BLACK_LEVEL).log_()
    # Torch is several times faster along whole rows of pixels than along the three colours.
    means = logs.mean(1).mean(1)
    logs = logs.flatten(2).sub_(means.repeat(1, images.shape[2])[:, None])
    patches = logs.unfold(1, _PATCH, _PATCH).unfold(2, _PATCH * _COLOURS, _PATCH * _COLOURS)
    features = through([encoder["filters"]], patches.reshape(len(images), rows * columns, -1)).relu_()
    weights = (_SHARPNESS * encoder["maps"].T @ features.mT).softmax(-1)
    positions = torch.cartesian_prod(
        *(torch.linspace(-_REACH, _REACH, side, device=device) for side in (rows, columns))
    )
    return (weights @ positions).flatten(1)


def with_states(data: Demonstrations, states: np.ndarray, final_states: np.ndarray) -> Demonstrations:
    """The same episodes, with these rows as their observations."""
    space = spaces.Box(-np.inf, np.inf, states.shape[1:], np.float32)
    return replace(data, observations=states, final_observations=final_states, observation_space=space)


class FrozenEncoder:
    """Turns observations with pixels into *states*: rows of `agent_pos` and then the keypoints."""

    def __init__(self, encoder: Weights) -> None:
        self._encoder = tensors(encoder, CPU)

    def __call__(self, observations: Observations) -> np.ndarray:
        images = observations["pixels"]
        count = max(1, _PIXELS_AT_ONCE // (images.shape[1] * images.shape[2]))
        blocks = [keypoints(self._encoder, images[first : first + count]) for first in range(0, len(images), count)]
        return np.hstack([observations["agent_pos"], torch.cat(blocks).numpy()])

    def encoded(self, tasks: Sequence[Demonstrations]) -> list[Demonstrations]:
        return [with_states(task, self(task.observations), self(task.final_observations)) for task in tasks]


@dataclass(frozen=True, eq=False)
class KeypointPolicy:
    """A policy on states, behind the encoder that gives them. It takes a batch of observations, and needs torch."""

    encoder: FrozenEncoder
    policy: Act

    def start_episodes(self, count: int) -> None:
        if hasattr(self.policy, "start_episodes"):
            self.policy.start_episodes(count)

    def __call__(self, observations: Observations) -> np.ndarray:
        return self.policy(self.encoder(observations))
