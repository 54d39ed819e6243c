"""An encoder of your own, in one file. Its backbone gives features at each place, from which keypoints are learnt."""

import numpy as np

from mtil_baselines import OnKeypoints, PartsFirst, evaluate_suite


def colours_and_edges(images: np.ndarray) -> np.ndarray:
    """For every second pixel: how much each colour stands out, and how sharply the brightness changes."""
    pixels = images[:, ::2, ::2].astype(np.float32) / 64
    brightness = pixels.mean(axis=-1, keepdims=True)
    edges = np.hypot(*np.gradient(brightness, axis=(1, 2)))
    return np.concatenate([pixels - brightness, edges], axis=-1)


METHOD = OnKeypoints(PartsFirst(chunk=4, play=2), backbone=colours_and_edges)

if __name__ == "__main__":
    evaluate_suite(METHOD, name="colours and edges", suite="pixels", tasks="place", quick=True)
