"""The pretrained backbone: where its weights come from, and how it runs on many images at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtil_baselines import extras
from mtil_baselines.learners.disk_cache import file_checksum
from mtil_baselines.learners.torch import Tensor, torch
from mtil_baselines.learners.torch.fit import tensor
from mtil_envs.policies.resnet import IMAGE_MEAN, IMAGE_SCALE, ResNetStages, through_stages

REPOSITORY, REVISION = "timm/resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807"
_STAGES = ("conv1.", "layer1.", "layer2.")
_VARIANCE_FLOOR = 1e-5  # of torch's batch normalisation
_IMAGES_AT_ONCE = 16  # more no longer fit the processor's cache


@dataclass(frozen=True)
class ResNet:
    """A backbone for `OnKeypoints`: a slight blur, and two stages of a ResNet-18 that was pretrained on ImageNet.

    Attributes:
        file: The `model.safetensors` of timm's ResNet-18 or ResNet-34. The default is that of timm/resnet18.tv_in1k,
            which is fetched once from the Hugging Face hub.
    """

    file: str | None = None

    def __post_init__(self) -> None:
        if self.file is not None:
            object.__setattr__(self, "file", str(self.file))
            if not Path(self.file).is_file():
                raise FileNotFoundError(f"the backbone {self.file} is no file")
            object.__setattr__(self, "checksum", file_checksum(Path(self.file)))  # stored results are found by it

    def load(self) -> ResNetStages:
        """Its weights. An OSError if they cannot be fetched, and a ValueError for a file of another kind."""
        extras.require("robots", "the pretrained backbone")
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        path = self.file or _fetched()
        try:
            weights = {name: each.float().numpy() for name, each in load_file(path).items()}
            stages = ResNetStages(_blur() | _folded(weights))
            stages(np.zeros((1, 16, 16, 3), np.uint8))
        except (SafetensorError, KeyError, ValueError) as error:
            raise ValueError(f"{path} is not the safetensors of timm's ResNet-18 or ResNet-34: {error}") from error
        return stages


def _fetched() -> str:
    from huggingface_hub import hf_hub_download

    try:
        return str(hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION))
    except Exception as error:  # each of the hub's libraries for HTTP has errors of its own
        raise OSError(
            f"cannot fetch the backbone {REPOSITORY} from the Hugging Face hub ({type(error).__name__}). "
            "Download its model.safetensors elsewhere, and pass that with --set encoder.backbone.file=FILE"
        ) from error


def _blur() -> dict[str, np.ndarray]:
    """A policy learns from compressed video, and acts on a camera's own images. A blur hides how those differ."""
    line = np.array([1, 4, 6, 4, 1], np.float32) / 16
    kernel = np.multiply.outer(np.outer(line, line), np.eye(3, dtype=np.float32))
    return {"blur.kernel": kernel, "blur.bias": np.zeros(3, np.float32)}


def _folded(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each convolution of the first stages, with the batch normalisation that follows it."""
    if "layer2.0.conv2.weight" not in weights or "layer1.0.conv3.weight" in weights:
        raise ValueError("it has no basic blocks")
    layers = {}
    for key, kernel in weights.items():
        if key.startswith(_STAGES) and kernel.ndim == 4:
            name = key.removesuffix(".weight")
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _VARIANCE_FLOOR)
            layers[f"{name}.kernel"] = np.ascontiguousarray(kernel.transpose(2, 3, 1, 0) * gain)
            layers[f"{name}.bias"] = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
    return layers


def _fastest_type(device: str) -> "torch.dtype":
    """bfloat16 is twice as fast where the processor has it, and its rounding is far below a video's noise."""
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return torch.bfloat16 if device == "cpu" and capabilities.get("avx512_bf16") else torch.float32


def resnet_features(stages: ResNetStages, images: np.ndarray, device: str) -> Tensor:
    """What `stages(images)` gives, several times faster."""
    dtype = _fastest_type(device)
    weights = {name: tensor(each, device).to(dtype) for name, each in stages.weights.items()}
    kernels = {
        name: each.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        for name, each in weights.items()
        if each.ndim == 4
    }
    mean, scale = tensor(IMAGE_MEAN, device), tensor(IMAGE_SCALE, device)

    def convolve(values: Tensor, name: str, stride: int) -> Tensor:
        kernel = kernels[f"{name}.kernel"]
        return torch.conv2d(values, kernel, weights[f"{name}.bias"], stride, kernel.shape[-1] // 2)

    def pool(values: Tensor) -> Tensor:
        return torch.max_pool2d(values, 3, 2, 1)

    features = []
    for some in torch.tensor(images, device=device).split(_IMAGES_AT_ONCE if device == "cpu" else len(images)):
        standard = ((some - mean) / scale).to(dtype).permute(0, 3, 1, 2)
        features.append(through_stages(stages.weights, standard, convolve, pool).permute(0, 2, 3, 1))
    return torch.cat(features).float()
