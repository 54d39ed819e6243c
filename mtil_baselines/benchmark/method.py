"""What the benchmark asks of a method, and may know of one. Its own baselines get no more than this."""

import copy
import dataclasses
import inspect
import re
from argparse import Namespace
from collections.abc import Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn, Protocol

import numpy as np

from mtil_envs.data.demos import Demonstrations
from mtil_envs.spec.definition import Act

OUR_PACKAGES = ("mtil_baselines", "mtil_envs")
TUNED = "-tuned"  # ends the name of a baseline on the tuned learner
_LONGEST_SETTINGS, _MOST_SETTINGS = 200, 64
_PLAIN = (type(None), bool, int, float, str)


class Method(Protocol):
    """Any object with `pretrain` and `adapt`. It may also have these attributes:

    Attributes:
        name: Its name in tables, in place of its class's.
        obs_types: The kinds of observation that it takes, of "state" and "pixels". The default is ["state"]. With
            pixels, each array of observations is a dictionary of arrays, in the demonstrations and for the policy.
        needs_sources: If False, `pretrain` gets an empty list, and the scores have T = N = 0.
        shared_pretraining: A function of (sources, seed) that the runner calls in place of `pretrain`. Methods whose
            functions have the same code and values share one call. It must return all that it learns.
        adapt_settings: The names of attributes that `pretrain` never reads. This is the short way to declare a shared
            pretraining: it is `pretrain`, on the method without those attributes.

    The last three describe `pretrain`, so a subclass that overrides it loses them, unless it declares them again.
    """

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Any:
        """Learn a prior from the source tasks. Demonstrations carry the two spaces, and no rewards."""

    def adapt(self, prior: Any, target: Demonstrations, seed: int) -> Act:
        """Return a policy for the target task: a function from a batch of observations to actions.

        If it has `start_episodes(count)`, that is called before their first step. Row i is episode i to the end.
        """


def check_method(method: object) -> None:
    if isinstance(method, type):
        raise ValueError(f"a method is an object, not a class: pass {method.__name__}()")
    for name in ("pretrain", "adapt"):
        if not callable(getattr(method, name, None)):
            raise ValueError(f"a method needs `pretrain` and `adapt`, and {type(method).__name__} has no `{name}`")


def obs_types(method: object) -> Sequence[str]:
    declared = getattr(method, "obs_types", ("state",))
    return [declared] if isinstance(declared, str) else declared


def check_obs_type(name: str, method: object, obs_type: str, task: str) -> None:
    if obs_type in obs_types(method):
        return
    if obs_type == "state":
        raise ValueError(f"{name} takes only pixels, and {task} has states")
    advice = "" if configuration(method) else ' If it can take those, give it `obs_types = ["pixels"]`.'
    raise ValueError(f"{name} takes only states, and {task} has dictionaries of `pixels` and `agent_pos`.{advice}")


def _capability(method: object, name: str, default: Any) -> Any:
    """It counts if it is declared where `pretrain` is, or after: not above it, nor by an object that is wrapped."""
    for owner in (method, *type(method).__mro__):
        members = getattr(owner, "__dict__", {})
        if name in members:
            return getattr(method, name)
        if "pretrain" in members:
            break
    return default


def needs_sources(method: object) -> bool:
    return bool(_capability(method, "needs_sources", True))


def shared_pretraining(method: object) -> Any:
    """The function that the method declares in either way, or None."""
    if (declared := _capability(method, "shared_pretraining", None)) is not None:
        if not callable(declared):
            raise ValueError(f"shared_pretraining must be a function of (sources, seed), got {declared!r}")
        return declared
    names = _capability(method, "adapt_settings", None)
    return None if names is None else _PretrainWithout(method, names)


def pretraining_to_share(method: Any) -> Any:
    """As `shared_pretraining`. A baseline of ours keeps nothing but its prior, so its `pretrain` is always shared."""
    if (declared := shared_pretraining(method)) is not None:
        return declared
    is_stored = configuration(method) and needs_sources(method) and _stores_its_prior(method)
    return _PretrainWithout(method, ()) if is_stored else None


def _stores_its_prior(method: Any) -> bool:
    """And so does any method that it wraps."""
    return hasattr(method, "prior_arrays") and (not hasattr(method, "method") or _stores_its_prior(method.method))


class _PretrainWithout:
    """A method's `pretrain`, which cannot see some of its attributes and so cannot depend on them."""

    def __init__(self, method: Any, names: Sequence[str]) -> None:
        if not (isinstance(names, list | tuple | set) and all(isinstance(name, str) for name in names)):
            raise ValueError(f'adapt_settings must be a list of names, such as ["steps"]; got {names!r}')
        if not hasattr(method, "__dict__"):
            raise ValueError(f"adapt_settings needs a class without slots, which {type(method).__name__} is not")
        self._names = sorted(names)
        self._method = copy.copy(method)
        for name in names:
            if not hasattr(method, name):
                raise ValueError(f"adapt_settings names {name!r}, which is no attribute of {type(method).__name__}")
            vars(self._method).pop(name, None)

    def __call__(self, sources: Sequence[Demonstrations], seed: int) -> Any:
        # Deleting the attributes is not enough, since `pretrain` would then read the class's defaults.
        guards = {name: property(partial(_refuse_to_read, name)) for name in self._names}
        original = type(self._method)
        guarded: Any = object.__new__(type(original.__name__, (original,), guards))
        object.__setattr__(guarded, "__dict__", vars(self._method))
        return guarded.pretrain(sources, seed)

    def prior_arrays(self, prior: Any) -> Any:
        return self._method.prior_arrays(prior)

    def read_prior(self, arrays: Any) -> Any:
        return self._method.read_prior(arrays)


def _refuse_to_read(name: str, _: object) -> NoReturn:
    raise RuntimeError(f"pretrain reads {name!r}, so that cannot be one of the adapt_settings")


def method_name(method: object) -> str:
    name = getattr(method, "name", None)
    return name if isinstance(name, str) and name else type(method).__name__


def device(method: object) -> str | None:
    """Where it says that it trains, such as "cuda"."""
    found = getattr(method, "device", None)
    return None if found is None else str(found)


def settings(method: object) -> str:
    """The `settings` column of its scores."""
    text = repr(method)
    if type(method).__repr__ is object.__repr__:
        values = ", ".join(f"{name}={value!r}" for name, value in setting_values(method).items())
        text = type(method).__name__ + f"({values})" * bool(values)
    return " ".join(re.sub(r" at 0x\w+", "", text).split())[:_LONGEST_SETTINGS]


def setting_values(method: object) -> dict[str, Any]:
    """Its public attributes with plain values. One within a dataclass or a dictionary is named like "a.b"."""
    if isinstance(method, Mapping):
        members = dict(method)
    elif dataclasses.is_dataclass(method):
        members = {each.name: getattr(method, each.name, None) for each in dataclasses.fields(method)}
    else:
        members = dict(getattr(method, "__dict__", {}))
    values: dict[str, Any] = {}
    for name, value in list(members.items())[:_MOST_SETTINGS]:
        value = value.item() if isinstance(value, np.generic) else value
        if str(name).startswith("_"):
            continue
        if type(value) in _PLAIN:
            values[str(name)] = value
        elif type(value) in (list, tuple) and len(value) <= _MOST_SETTINGS and all(type(v) in _PLAIN for v in value):
            values[str(name)] = repr(value)
        elif type(value) in (dict, Namespace, SimpleNamespace) or (
            dataclasses.is_dataclass(value) and not isinstance(value, type)
        ):
            values |= {f"{name}.{inner}": each for inner, each in setting_values(value).items()}
    return values


def configuration(value: Any) -> dict[str, Any] | None:
    """The class and every setting of an object that is made of our code and plain values alone. Otherwise None."""
    if isinstance(value, _PretrainWithout):
        found = configuration(value._method)
        return found and {"pretraining of": found}
    home = value if inspect.isfunction(value) else type(value)
    if str(home.__module__).partition(".")[0] not in OUR_PACKAGES or "<" in home.__qualname__:
        return None
    if not dataclasses.is_dataclass(value):
        return {"function": home.__qualname__} if home is value else None
    found = {"class": home.__qualname__}
    for name, part in vars(value).items():
        part = part.item() if isinstance(part, np.generic) else part
        found[name] = part if part is None or type(part) in (bool, int, float, str) else configuration(part)
        if found[name] is None and part is not None:
            return None
    return found
