"""Chooses, by name and shape alone, which of a file's columns or arrays are the observation and which the action."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mtil_baselines.own_data.layouts.videos import colour_shape
from mtil_baselines.own_data.naming import ALL_CAMERAS, Naming, in_file_order, listed, natural_key, plain
from mtil_envs.policies.named_inputs import short_name

MAX_WIDTH = 4096  # of an observation or an action, and the number of discrete actions
CAMERA = "cameras"
UNUSED = "unused"

_LARGEST_MATRIX = 256  # a larger one for each step is a depth or grey image
_OBSERVATION_GROUP = re.compile(r"^(obs|observations?)/", re.IGNORECASE)
_ACTION_OF_A_PART = re.compile("(mobile_)?(base|chassis|wheels?|torso|lift|waist|head|neck|gripper|hand)[_.]actions?")
# Words with which loggers name what they record beside the observation or the action.
_NEVER_A_COMPONENT = re.compile(r"(^|_)(next|logps?|logprobs?|probs?|probability|logits?|entropy|mask|is_pad)(_|$)")
_SELDOM_A_COMPONENT = re.compile(
    r"(^|_)(mean|mu|std|sigma|var|noise|raw|clipped|scaled|norm|normalized|value|q|advantage|dist|prev|previous|last"
    r"|time|timestamp|stamp|id|index|idx|name|label|type|source|valid|dim|space|count)(_|$)"
)


@dataclass(frozen=True)
class Side:
    """The observation or the action, and how files and users name it."""

    noun: str
    prefixes: tuple[str, ...]  # regular expressions, of which the first that a file uses counts
    example: str
    keyword: str

    @property
    def how_to_choose(self) -> str:
        return f"--{self.keyword.replace('_', '-')}, or {self.keyword}= in Python"

    def is_whole(self, name: str) -> bool:
        """Whether the name, such as "obs", says nothing about what the numbers are."""
        return re.fullmatch(self.prefixes[0], plain(name)) is not None


OBSERVATION = Side("observation", ("observations?|obs", "states?"), "obs_0", "observation_keys")
ACTION = Side("action", ("actions?|acts?",), "action_0", "action_columns")


@dataclass(frozen=True)
class Entry:
    """A column or an array, as its file lists it.

    Attributes:
        name: With its groups, as in "obs/gripper".
        shape: Of one step's value.
        components: The names of a vector's numbers, if the file has them.
        obstacle: What keeps it from being read as numbers, if anything does.
    """

    name: str
    shape: tuple[int, ...] = ()
    components: tuple[str, ...] = ()
    obstacle: str = ""

    @property
    def key(self) -> str:
        """Its name within the observation, which is how an environment's dictionary has it."""
        return _OBSERVATION_GROUP.sub("", self.name)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def is_camera(self) -> bool:
        is_image = len(self.shape) > 2 or (len(self.shape) == 2 and self.width > _LARGEST_MATRIX)
        return is_image or self.obstacle == CAMERA

    @property
    def has_colour_images(self) -> bool:
        """As numbers, or as the bytes of an image file for each step."""
        are_files = self.obstacle == CAMERA and len(self.shape) < 2
        return "depth" not in plain(self.name) and (are_files or colour_shape(self.shape) is not None)

    @property
    def is_flat(self) -> bool:
        return len(self.shape) < 2 and not self.obstacle


@dataclass(frozen=True)
class Part:
    """An entry, or the one of its numbers at `index`."""

    entry: Entry
    index: int | None = None

    @property
    def indices(self) -> Sequence[int]:
        return range(self.entry.width) if self.index is None else [self.index]


@dataclass(frozen=True)
class Choice:
    """`naming` finds the same parts in another file, and `left_out` has the reason for each other entry."""

    observations: list[Part]
    actions: list[Part]
    naming: Naming
    left_out: dict[str, str]
    cameras: list[Entry]

    @property
    def entries(self) -> list[Entry]:
        return list(dict.fromkeys(part.entry for part in self.observations + self.actions))


def choose(entries: Sequence[Entry], naming: Naming, is_table: bool = False) -> Choice:
    """Those that `naming` gives, or else those whose names leave no doubt. A doubtful name is a ValueError."""
    outside = [entry for entry in entries if entry.key == entry.name]
    actions, action_columns = _choose_side(ACTION, outside, naming.action_columns, naming.alphabetical, is_table)
    if not naming.observation_keys:
        taken = {part.entry for part in actions}
        entries_left = [entry for entry in entries if entry not in taken]
    else:
        entries_left = list(entries)
    observations, keys = _choose_side(OBSERVATION, entries_left, naming.observation_keys, naming.alphabetical, is_table)
    if both := set(actions) & set(observations):
        raise ValueError(f"{both.pop().entry.name!r} is named as an observation and as an action")
    cameras = _choose_cameras(entries, naming.cameras or ())
    used = {*cameras, *(part.entry for part in observations + actions)}
    left_out = {entry.name: CAMERA if entry.is_camera else UNUSED for entry in entries if entry not in used}
    return Choice(observations, actions, Naming(keys, action_columns), left_out, cameras)


def _choose_cameras(entries: Sequence[Entry], wanted: tuple[str, ...]) -> list[Entry]:
    """In the order of their names. The last part of a name will do, if no other camera has it."""
    cameras = sorted((entry for entry in entries if entry.has_colour_images), key=lambda entry: entry.key)
    if wanted == ALL_CAMERAS:
        return cameras
    chosen = []
    for name in wanted:
        found = [entry for entry in cameras if plain(name) in (plain(entry.name), plain(entry.key))]
        found = found or [entry for entry in cameras if short_name(name) == short_name(entry.name)]
        if len(found) != 1:
            present = listed(entry.key for entry in cameras)
            raise ValueError(f"it has {'more than one' if found else 'no'} camera {name!r}; its cameras are: {present}")
        chosen += found
    return [entry for entry in cameras if entry in chosen]


def looks_chosen(name: str, naming: Naming) -> bool:
    """Whether a column of this name may be part of the observation or the action."""
    if plain(name) in map(plain, naming.observation_keys + naming.action_columns):
        return True
    return any(_suffix(name, prefix) is not None for side in (OBSERVATION, ACTION) for prefix in side.prefixes)


def column_names(parts: Sequence[Part]) -> tuple[str, ...]:
    """A name for each number. A component is called by its own name, unless another array has that too."""
    names = [(part.entry, *_names_of(part.entry, index)) for part in parts for index in part.indices]
    uses = Counter(short for _, short, _ in names)
    return tuple(short if uses[short] == 1 else full for _, short, full in names)


def _names_of(entry: Entry, index: int) -> tuple[str, str]:
    """A number's short name, and the one that includes its array."""
    if entry.components:
        return entry.components[index], f"{entry.key}[{entry.components[index]}]"
    name = entry.key if entry.width == 1 else f"{entry.key}[{index}]"
    return name, name


def _choose_side(
    side: Side, entries: Sequence[Entry], wanted: tuple[str, ...], alphabetical: bool, is_table: bool
) -> tuple[list[Part], tuple[str, ...]]:
    """The parts, and the names by which to find them again."""
    by_name = _by_name(entries)
    if wanted and not _has_only_a_whole_array(side, entries, wanted, by_name, is_table):
        parts = [_find(side, name, by_name, entries) for name in wanted]
        keys = wanted
    else:
        found = {entry.key: entry for entry in _usual_entries(side, entries, is_table)}
        order = sorted(found, key=natural_key) if alphabetical else in_file_order(list(found))
        parts = [_find(side, found[key].name, by_name, entries) for key in order]
        is_whole = len(order) == 1 and side.is_whole(parts[0].entry.name)
        keys = () if is_whole else tuple(order)
    if len(set(parts)) < len(parts):
        raise ValueError(f"a name is given twice for the {side.noun}: {listed(wanted)}")
    width = sum(len(part.indices) for part in parts)
    if not 0 < width <= MAX_WIDTH:
        raise ValueError(f"its {side.noun}s have {width:,} numbers, and need from 1 to {MAX_WIDTH:,}")
    return parts, keys


def _by_name(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """An observation's key hides an array of the same name outside the observation."""
    outside: dict[str, list[Entry]] = {}
    inside: dict[str, list[Entry]] = {}
    for entry in entries:
        outside.setdefault(plain(entry.name), []).append(entry)
        if entry.key != entry.name:
            inside.setdefault(plain(entry.key), []).append(entry)
    return outside | inside


def _has_only_a_whole_array(
    side: Side, entries: Sequence[Entry], wanted: tuple[str, ...], by_name: dict[str, list[Entry]], is_table: bool
) -> bool:
    """An array such as "obs" has no names to choose by, so it is matched to named columns by position."""
    if is_table or any(plain(name.partition("[")[0]) in by_name for name in wanted):
        return False
    return any(side.is_whole(entry.name) and not entry.components for entry in entries)


def _find(side: Side, name: str, by_name: dict[str, list[Entry]], entries: Sequence[Entry]) -> Part:
    parts = [Part(entry) for entry in by_name.get(plain(name), [])] or _components_called(side, name, entries)
    if len(parts) != 1:
        count = "more than one" if parts else "no"
        present = listed(entry.key for entry in entries)
        raise ValueError(f"it has {count} column or array {name!r} for the {side.noun}; it has {present}")
    entry = parts[0].entry
    if entry.is_camera:
        raise ValueError(f"its {entry.name} has images of shape {entry.shape}: name cameras with --cameras")
    if entry.obstacle:
        raise ValueError(f"its {entry.name} {entry.obstacle}")
    return parts[0]


def _components_called(side: Side, name: str, entries: Sequence[Entry]) -> list[Part]:
    """A robot's joints have the same names in its state and in its action, so the side's own arrays come first."""
    parts = [
        Part(entry, index)
        for entry in entries
        if entry.is_flat and entry.width <= MAX_WIDTH
        for index in range(entry.width)
        if plain(name) in map(plain, _names_of(entry, index))
    ]
    return [part for part in parts if _suffix(part.entry.name, side.prefixes[0]) is not None] or parts


def _usual_entries(side: Side, entries: Sequence[Entry], is_table: bool) -> list[Entry]:
    for prefix in side.prefixes:
        whole = [entry for entry in entries if re.fullmatch(prefix, plain(entry.name)) and not entry.is_camera]
        if whole and not is_table:
            return [_the_whole_array(side, whole), *_actions_of_other_parts(side, entries)]
        grouped = [entry for entry in entries if re.match(f"({prefix})/", plain(entry.name)) and entry.is_flat]
        if grouped and not is_table:
            return grouped
        if components := _components(side, [entry for entry in entries if entry.is_flat], prefix):
            return components
    usable = listed(entry.name for entry in entries if not entry.is_camera and not entry.obstacle)
    cameras = [entry.name for entry in entries if entry.is_camera]
    like = f"called like {side.example}" if is_table else f"called {side.noun}s"
    remark = f". Cameras are left out: {listed(cameras)}" if cameras and side is OBSERVATION else ""
    raise ValueError(f"it has no numbers {like}: choose with {side.how_to_choose}, from {usable}{remark}")


def _actions_of_other_parts(side: Side, entries: Sequence[Entry]) -> list[Entry]:
    """Such as Mobile ALOHA's base_action, which drives the wheels while its action drives the arms."""
    return [entry for entry in entries if side is ACTION and _ACTION_OF_A_PART.fullmatch(plain(entry.name))]


def _the_whole_array(side: Side, whole: list[Entry]) -> Entry:
    if len(whole) > 1:
        raise ValueError(f"it has {listed(entry.name for entry in whole)}: choose one with {side.how_to_choose}")
    if len(whole[0].shape) > 1:
        raise ValueError(
            f"its {whole[0].name} must be flat, and has shape {whole[0].shape} for each step: "
            f"to flatten it, name it with {side.how_to_choose}"
        )
    return whole[0]


def _suffix(name: str, prefix: str) -> str | None:
    """What follows the prefix: "next_0" in "obs_next[0]", and None in "obstacle"."""
    match = re.fullmatch(rf"(?:{prefix})([\W_\d].*)?", plain(name))
    if match is None:
        return None
    return "_".join(re.findall(r"\d+|[^\W\d_]+", match[1] or ""))


def _components(side: Side, entries: Sequence[Entry], prefix: str) -> list[Entry]:
    """Of the entries that start with the prefix, those that are surely the observation or the action itself."""
    numbered, named, doubtful = list[Entry](), list[Entry](), list[Entry]()
    for entry in entries:
        suffix = _suffix(entry.name, prefix)
        if suffix is None or _NEVER_A_COMPONENT.search(suffix):
            continue
        if re.fullmatch(r"[\d_]*", suffix):
            numbered.append(entry)
        elif _SELDOM_A_COMPONENT.search(suffix):
            doubtful.append(entry)
        else:
            named.append(entry)
    bare = [entry for entry in numbered if not _suffix(entry.name, prefix)]
    if numbered:
        sure = numbered
        unsure = named or (bare if len(bare) < len(numbered) else [])
    else:
        sure = named
        unsure = doubtful
    if unsure:
        beside = listed(entry.name for entry in sure if entry not in unsure)
        raise ValueError(
            f"{listed(entry.name for entry in unsure)} may or may not be part of the {side.noun}, beside {beside}: "
            f"name its parts with {side.how_to_choose}"
        )
    return sure
