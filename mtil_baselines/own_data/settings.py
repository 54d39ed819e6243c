"""A method by its name or as an object, with some of its settings changed."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from mtil_baselines.benchmark.method import Method, check_method, check_obs_type, method_name
from mtil_baselines.methods.catalog import STATE_BASELINES, baseline, load_method
from mtil_envs.spec.family import check_count


def find_method(method: str | Method) -> tuple[str, Method]:
    """Its name and itself, from a baseline's name, a lab's `module:Class`, or an object. It must take states."""
    name, found = _name_and_method(method)
    check_obs_type(name, found, "state", "the data that mtil reads from your files")
    return name, found


def _name_and_method(method: str | Method) -> tuple[str, Method]:
    if isinstance(method, str):
        return load_method(method) if ":" in method else (method, baseline(method))
    check_method(method)
    same_class = {name: each for name, each in STATE_BASELINES.items() if type(each) is type(method)}
    if not same_class:
        return method_name(method), method
    settings = settings_of(method).items()
    return max(same_class, key=lambda name: len(settings & settings_of(same_class[name]).items())), method


def is_baseline(method: Method) -> bool:
    """Whether it is one of ours, with whatever settings. A lab's subclass of one is not."""
    return any(type(each) is type(method) for each in STATE_BASELINES.values())


def settings_of(method: Any) -> dict[str, Any]:
    """The fields of a dataclass. Those of a field that is one too have names such as "learner.hidden"."""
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
    known = settings_of(method)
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
    """With that number of updates, if it is given and the method has such a setting."""
    if updates is None:
        return method
    count = check_count("updates", updates, minimum=1)
    changed: Method = with_settings(method, {name: count} if name in settings_of(method) else {})
    return changed
