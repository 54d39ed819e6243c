import numpy as np
import pytest

from mtil_envs.registry import lookup

# Released variants never change.
PINNED = {
    ("FrozenLake", 0): [8, 10, 0.7634024326913591, 0.08408358533586784],
    ("FrozenLake", 1): [34, 59, 0.27438063568281434, 0.07918225492583794],
    ("Pendulum", 0): [1.3950870520791616],
    ("Pendulum", 1): [0.17084430853082203],
    ("CartpoleSwingup", 0): [4.254595431975672],
    ("CartpoleSwingup", 1): [0.796227112281449],
    ("CheetahRun", 0): [4.301917084674345, 231.63103206004055, 4.602042405880294, 238.3036440375504,
        0.04431442901019277, 0.06866720121621159, 0.04799310115543686, 0.07464271707677683],
    ("CheetahRun", 1): [4.027383764693122, 236.0723045372208, 7.457304433806093, 246.6881329324423,
        0.04298947827392724, 0.07407680338073966, 0.04416828771493901, 0.0663890817572596],
    ("CheetahRunWide", 0): [7.124308526937721, 187.9805303753286, 6.671088349014804, 43.91463933258397,
        0.04039339775880683, 0.06846002285894731, 0.04405679796451881, 0.07073608685039127],
    ("CheetahRunWide", 1): [5.168635421781751, 81.35283496882931, 0.7758705751265538, 83.16857658160271,
        0.04241169543867171, 0.0693756904440122, 0.043465794941511184, 0.06672963970136891],
    ("WalkerWalk", 0): [0.04896138728259519, 0.09741085804836477, 0.032623654499630964, 0.25941088382936117,
        0.04177866433440374, 0.23210955338949354, -143.46161747391295, 0.0462502974613972, 0.10381812629156704,
        0.04625870866383448, 0.2681982271667735, 0.050675942176332506, 0.20966502359902034, -154.84395043343517],
    ("WalkerWalk", 1): [0.05915297150275928, 0.1066360726400522, 0.037120190481416994, 0.2570675251891465,
        0.04516526782504929, 0.20838795720593514, -143.66931451264975, 0.05903568749404707, 0.09112306036264439,
        0.03867320618515897, 0.24306784365713077, 0.046232981585823445, 0.22681687438093528, -150.7219258048775],
}  # fmt: skip


def both(prefixes, ranges):
    return {f"{prefix}{name}": limits for prefix in prefixes for name, limits in ranges.items()}


FEET = both("bf", {"foot_radius": (0.04, 0.05), "foot_half_length": (0.065, 0.075)})
RANGES = {  # appendix F.1
    "Pendulum": {"max_torque": (0.01, 4)},
    "CartpoleSwingup": {"stiffness": (0, 5)},
    "CheetahRun": both("bf", {"thigh_damping": (4, 8), "thigh_stiffness": (230, 250)}) | FEET,
    "CheetahRunWide": both("bf", {"thigh_damping": (0, 8), "thigh_stiffness": (0, 250)}) | FEET,
    "WalkerWalk": both(
        ("left_", "right_"),
        {
            "foot_radius": (0.04, 0.06),
            "foot_half_length": (0.09, 0.11),
            "leg_radius": (0.03, 0.05),
            "leg_half_length": (0.23, 0.27),
            "thigh_radius": (0.04, 0.06),
            "thigh_half_length": (0.2, 0.25),
            "knee_limit": (-160, -140),
        },
    ),
}


def draws(name):
    variants = [lookup(name).family.params(variant) for variant in range(1000)]
    return {parameter: np.array([params[parameter] for params in variants]) for parameter in variants[0]}


@pytest.mark.parametrize(("name", "variant"), PINNED)
def test_the_first_variants_are_pinned(name, variant):
    assert list(lookup(name).family.params(variant).values()) == PINNED[name, variant]


@pytest.mark.parametrize("name", RANGES)
def test_each_number_fills_its_range_on_its_own(name):
    values = draws(name)
    assert values.keys() == RANGES[name].keys()
    for parameter, (low, high) in RANGES[name].items():
        shares = (values[parameter] - low) / (high - low)
        assert 0 <= shares.min() < 0.01
        assert 0.99 < shares.max() <= 1
    assert np.abs(np.corrcoef(list(values.values())) - np.eye(len(values))).max() < 0.15


def test_a_lake_starts_off_its_goal_and_draws_its_chances_in_turn():
    values = draws("FrozenLake")
    assert (values["start"] != values["goal"]).all()
    assert set(values["start"]) == set(values["goal"]) == set(range(64))
    assert (values["p_intended"].mean(), values["p_clockwise"].mean()) == pytest.approx((0.5, 0.25), abs=0.03)


def test_any_kind_and_size_of_integer_is_a_variant():
    family = lookup("Pendulum").family
    assert family.params(np.int16(3)) == family.params(3)
    assert family.params(2**64 + 3) != family.params(3)
