"""A method by its name or as an object, with some of its settings changed."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from mtil_baselines import extras
from mtil_baselines.benchmark.method import Method, check_method, check_obs_type, device, method_name, obs_types
from mtil_baselines.learners.torch.fit import CPU
from mtil_baselines.learners.torch.resnet import ResNet
from mtil_baselines.methods.catalog import STATE_BASELINES, baseline, load_method
from mtil_baselines.methods.on_keypoints import OnKeypoints, with_cameras
from mtil_baselines.own_data.naming import listed
from mtil_baselines.own_data.task import Task
from mtil_envs.spec.family import check_count
from mtil_envs.storage import within

DEFAULT_METHOD = "parts-ensemble"
_ENCODER = "encoder."  # starts the names of the settings of the wrapper that gives a baseline cameras


def find_method(method: str | Method | None) -> tuple[str, Method]:
    """Its name and itself, from a baseline's name, a lab's `module:Class`, an object, or None for the default."""
    if method is None:
        extras.require("torch", f"--method mtbc-tuned needs no torch, but the default method, {DEFAULT_METHOD},")
        method = DEFAULT_METHOD
    if isinstance(method, str):
        name, found = load_method(method) if ":" in method else (method, baseline(method))
        return find_method(found) if isinstance(found, OnKeypoints) and is_baseline(found) else (name, found)
    check_method(method)
    if isinstance(method, OnKeypoints) and is_baseline(method):
        return find_method(method.method)[0], method
    same_class = {name: each for name, each in STATE_BASELINES.items() if type(each) is type(method)}
    if not same_class:
        return method_name(method), method
    settings = settings_of(method).items()
    return max(same_class, key=lambda name: len(settings & settings_of(same_class[name]).items())), method


def fitting(name: str, method: Method, task: Task) -> Method:
    """The method as it takes the task's observations. Ours get the pretrained encoder for its cameras."""
    if not task.cameras:
        check_obs_type(name, method, "state", f"{task.name}, read without cameras,")
    elif is_baseline(method) and not isinstance(method, OnKeypoints):
        extras.require("torch", "learning from cameras, which --cameras none leaves out,")
        return with_cameras(method, device=device(method) or CPU)
    elif "pixels" not in obs_types(method):
        raise ValueError(
            f"{name} takes no images, and {task.name} has the cameras {listed(task.cameras)}. Give it those with "
            "mtil_baselines.with_cameras(method), or pass --cameras none, or cameras=[] in Python"
        )
    return method


def is_baseline(method: Method) -> bool:
    """Whether it is one of ours, with whatever settings or the pretrained encoder. A lab's subclass of one is not."""
    if type(method) is OnKeypoints and isinstance(method.backbone, ResNet):
        method = method.method
    return any(type(each) is type(method) for each in STATE_BASELINES.values())


def settings_of(method: Any) -> dict[str, Any]:
    """The fields of a dataclass. Those of a field that is one too have names such as "learner.hidden"."""
    if not isinstance(method, OnKeypoints):
        return _fields_of(method)
    own = {_ENCODER + name: value for name, value in _fields_of(method).items() if not name.startswith("method")}
    return settings_of(method.method) | own


def _fields_of(method: Any) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for field in dataclasses.fields(method) if dataclasses.is_dataclass(method) else ():
        value = getattr(method, field.name)
        if dataclasses.is_dataclass(value):
            settings |= {f"{field.name}.{name}": inner for name, inner in settings_of(value).items()}
        else:
            settings[field.name] = value
    return settings


def with_settings(method: Any, settings: Mapping[str, Any]) -> Any:
    """A copy with these settings. An unknown one, or a bad value, is a ValueError."""
    if not isinstance(method, OnKeypoints):
        return _with_fields(method, settings)
    own, others = (
        within(_ENCODER, settings),
        {name: settings[name] for name in settings if not name.startswith(_ENCODER)},
    )
    if "device" in others:
        own["device"] = others["device"] if "device" in settings_of(method.method) else others.pop("device")
    return _with_fields(dataclasses.replace(method, method=with_settings(method.method, others)), own)


def _with_fields(method: Any, settings: Mapping[str, Any]) -> Any:
    known = _fields_of(method)
    changes: dict[str, Any] = {}
    inner_changes: dict[str, dict[str, Any]] = {}
    for name, value in settings.items():
        if name not in known:
            options = ", ".join(known) or "none, since it is no dataclass"
            raise ValueError(f"{method_name(method)} has no setting {name!r}; it has {options}")
        if isinstance(value, str) and isinstance(known[name], int | float):
            raise ValueError(f"the setting {name} must be like {known[name]!r}, got {value!r}")
        field, dot, inner_name = name.partition(".")
        if dot:
            inner_changes.setdefault(field, {})[inner_name] = value
        else:
            changes[field] = value
    for field, inner in inner_changes.items():
        changes[field] = with_settings(getattr(method, field), inner)
    return dataclasses.replace(method, **changes) if changes else method


def with_budget(method: Method, name: str, updates: int | None) -> Method:
    """With that number of updates, if it is given and the method has such a setting. An encoder takes no more."""
    if updates is None:
        return method
    count = check_count("updates", updates, minimum=1)
    known = settings_of(method)
    changes = {name: count} if name in known else {}
    if _ENCODER + name in known:
        changes[_ENCODER + name] = min(count, known[_ENCODER + name])
    changed: Method = with_settings(method, changes)
    return changed
