"""Policies from recordings as they really are, in a loop with a servo that lags."""

import numpy as np
import pytest
from gymnasium import spaces

from mtil_baselines import baseline, fit, load_prior
from mtil_baselines.methods.catalog import STATE_BASELINES
from mtil_baselines.own_data.settings import settings_of
from mtil_envs import Demonstrations, load_policy
from mtil_envs.policies.transforms import Directions

pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]
UNTRAINED = pytest.mark.filterwarnings("ignore:the policy is no better")
JOINTS = ("pan", "lift", "elbow")
HOME, ABOVE, ASIDE = np.array([[0.0, -90, 90], [40, 10, 20], [-30, 0, 50]])
TICK = 0.088


def sensed(positions, rng):
    return np.round((positions + rng.normal(0, 0.04, positions.shape)) / TICK) * TICK


def recording(*way, episodes=12, pause=40, by_hand=False, seed=0):
    """A person waits, and then moves to each point and pauses there. The servo closes 40% of its gap in a step."""
    rng, recorded = np.random.default_rng(seed), []
    for _ in range(episodes):
        points = np.array(way) + rng.normal(0, 1, np.shape(way))
        parts = [np.tile(points[0], (rng.integers(30, 60), 1))]
        for here, there in zip(points, points[1:], strict=False):  # noqa: RUF007
            phase = (1 - np.cos(np.linspace(0, np.pi, rng.integers(50, 70)))) / 2
            parts += [here + phase[:, None] * (there - here), np.tile(there, (pause, 1))]
        commands = np.vstack(parts) + rng.normal(0, 0.03, (sum(map(len, parts)), 3))
        positions = commands.copy()
        for step in range(1, len(positions)):
            positions[step] = positions[step - 1] + 0.4 * (commands[step - 1] - positions[step - 1])
        positions = sensed(positions, rng)
        states, actions = (positions[:-1], positions[1:]) if by_hand else (positions, commands)
        recorded.append({"obs": dict(zip(JOINTS, states.T, strict=True)), "action": actions})
    return recorded


def states_of(episode):
    return np.column_stack(list(episode["obs"].values()))


def drive(policy, starts, steps=1200, observe=lambda now, before: now):
    rng, path, commands = np.random.default_rng(1), [np.array(starts)] * 2, []
    policy.start_episodes(len(starts))
    for _ in range(steps):
        commands.append(policy(observe(sensed(path[-1], rng), path[-2])))
        path.append(path[-1] + 0.4 * (commands[-1] - path[-1]))
    return np.array(path[1:]), np.array(commands)


def passes(path, *points):
    """Whether every run comes within 10 degrees of each point in turn."""
    for run in path.swapaxes(0, 1):
        for point in points:
            is_near = np.linalg.norm(run - point, axis=1) < 10
            if not is_near.any():
                return False
            run = run[is_near.argmax() :]
    return True


def share_at_a_limit(limits, commands):
    is_at_the_range = (commands < limits.low + 1e-3) | (commands > limits.high - 1e-3)
    return (is_at_the_range[1:] | (abs(np.diff(commands, axis=0)) > limits.step - 1e-3)).any(axis=2).mean()


def trained(data, method="mtbc-tuned", updates=1000, **options):
    """As a user gets it, through both files."""
    fit([data], method, updates=updates, held_out=0 if len(data) < 5 else 0.1, **options).save("prior.npz")
    load_prior("prior.npz").transfer(data, updates=min(updates, 200), **options).save("policy.npz")
    return load_policy("policy.npz")


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", ["mtbc-tuned", "retrieval", "chunked", "flow", "parts-first", "parts-ensemble", "transformer"]
)
def test_each_kind_of_policy_sets_off_follows_the_motion_and_seldom_meets_its_limits(method):
    data = recording(HOME, ABOVE, ASIDE)
    policy = trained(data, method, updates=1000 if method in ("mtbc-tuned", "retrieval") else 400)
    path, commands = drive(policy, [states_of(episode)[0] for episode in data[:6]])
    assert passes(path, (HOME + ABOVE) / 2, ABOVE, (ABOVE + ASIDE) / 2, ASIDE)
    assert np.linalg.norm(path[-300:] - ASIDE, axis=2).max() < 10
    assert share_at_a_limit(policy.limits, commands) < 0.01


@pytest.mark.parametrize("by_hand", [False, True])
def test_the_way_back_is_told_from_the_way_out(by_hand):
    policy = trained(recording(HOME, ABOVE, HOME, by_hand=by_hand), updates=2000)
    assert passes(drive(policy, [HOME], 500)[0], ABOVE, HOME)


def test_the_loop_is_stable_without_any_limit():
    """From starts that are off the recorded motion too."""
    policy = trained(recording(HOME, ABOVE), "parts-first", 300).with_limits(low=-1e9, high=1e9, step=1e9)
    path, _ = drive(policy, HOME + np.array([[0, 0, 0], [6, -6, 6], [-6, 6, 6]]), 600)
    assert np.linalg.norm(path[-100:] - ABOVE, axis=2).max() < 10


def test_velocities_among_the_inputs_do_not_lead_the_policy_astray():
    data = recording(HOME, ABOVE, HOME)
    for episode in data:
        states = states_of(episode)
        episode["obs"]["rates"] = np.diff(states, axis=0, prepend=states[:1])
    policy = trained(data, updates=2000)
    path, commands = drive(policy, [HOME], 600, observe=lambda now, before: np.hstack([now, now - before]))
    assert passes(path, ABOVE, HOME)
    assert share_at_a_limit(policy.limits, commands) < 0.01


def test_an_action_that_is_the_present_state_is_named_and_still_moves_the_arm():
    data = [episode | {"action": states_of(episode)} for episode in recording(HOME, ABOVE)]
    with pytest.warns(UserWarning, match=r"the action is just the present state, for action\[0\], action\[1\]"):
        policy = trained(data)
    assert passes(drive(policy, [HOME], 400)[0], ABOVE)


def test_a_policy_for_velocities_sets_off_too():
    """Each action is the change of the position, and no position itself."""
    data = []
    for episode in recording(HOME, ABOVE, ASIDE):
        states = episode["action"]
        data.append({"obs": states[:-1], "action": np.diff(states, axis=0)})
    policy = trained(data, updates=3000)
    assert (policy.limits.positions == -1).all()
    path = [np.array([episode["obs"][0] for episode in data[:4]])]
    policy.start_episodes(4)
    for _ in range(200):
        path.append(path[-1] + policy(path[-1]))
    assert passes(np.array(path), ABOVE)


def test_a_joint_drags_its_point_as_worked_out_on_paper():
    directions, points = Directions(np.array([1]), np.array([2.0])), np.full(1, np.nan)
    seen = [directions.appended(points, np.array([7, joint]))[2] for joint in (10, 11, 11, 15, 14, 12, 9, 9, 10)]
    assert seen == [0, 0.5, 0.5, 1, 0.5, -0.5, -1, -1, -0.5]


class Wild:
    """Commands far beyond anything recorded, which go down where an input is 42."""

    def pretrain(self, sources, seed):
        pass

    def adapt(self, prior, target, seed):
        return lambda observations: np.where(observations == 42, -1e6, 1e6)


def ramps(episodes=10, top=100.0, step=2.0):
    """One joint follows its command a step later, from 0 to the top. The second is locked at 5."""
    commands = np.c_[np.arange(step, top + 1, step), np.full(int(top / step), 5)]
    return [{"obs": {"pan": commands[:, 0] - step, "lock": commands[:, 1]}, "action": commands}] * episodes


@UNTRAINED
def test_commands_keep_to_the_recorded_range_and_step_from_the_present_position_on():
    policy = fit([ramps()], Wild()).transfer(ramps())
    limits = policy.limits
    # The commands run from 2 to 100, so the margin is 3.92.
    np.testing.assert_allclose([limits.low, limits.high, limits.step], [[-1.92, 5], [103.92, 5], [2, 0]])
    commands = np.array([policy([pan, 5]) for pan in (97, 97, 97, 97, 97, 42)])
    np.testing.assert_allclose(commands, np.c_[[99, 101, 103, 103.92, 103.92, 101.92], [5] * 6], rtol=1e-6)
    policy.start_episodes(2)
    np.testing.assert_allclose(policy([[10, 5], [120, 5]])[:, 0], [12, 118])  # no jump, even to get into the range
    actions, _ = policy.predict([[50, 5], [50, 5]], episode_start=np.array([True, False]))
    np.testing.assert_allclose(actions[:, 0], [52, 116])


@UNTRAINED
@pytest.mark.parametrize(("episodes", "high"), [(9, 103.92), (10, 51.92)])
def test_the_sources_range_counts_where_the_target_has_few_episodes(episodes, high):
    policy = fit([ramps()], Wild()).transfer(ramps(episodes, top=50.0))
    assert policy.limits.high[0] == pytest.approx(high)
    policy([110, 5])  # where only a source has been


@UNTRAINED
@pytest.mark.parametrize(
    ("observation", "cause"),
    [
        ([np.nan, 5], "its pan is nan, where 0 to 98 was recorded"),
        ([3, -np.inf], "its lock is -inf, where 5 to 5 was recorded"),
        ([2048, 5], "starts with pan at 2048, far outside the recorded 0 to 98"),
        ([-30, 5], "starts with pan at -30, far"),
        ([3, 25], "starts with lock at 25, far"),
    ],
)
def test_an_observation_that_cannot_be_right_is_refused_with_its_joint(observation, cause):
    policy = fit([ramps()], "mtbc-tuned", updates=5).transfer(ramps())
    for _ in range(2):
        with pytest.raises(ValueError, match=cause):
            policy(observation)
    policy([3, 5])
    if np.isfinite(observation).all():  # only an episode's start is checked
        assert policy(observation)[0] <= 7
        policy.with_limits(slack=np.inf)(observation)


@UNTRAINED
def test_limits_are_printed_stored_and_changed(mtil, capsys):
    [episode] = ramps(1)
    np.savez("arm", obs=np.c_[episode["obs"]["pan"]], action=episode["action"][:, :1])
    assert mtil("fit arm.npz --method mtbc-tuned --updates 5 --rate 25 --actions continuous") == 0
    assert mtil("transfer prior.npz arm.npz --limit step=0.5 --limit ACTION:high=40") == 0
    printed = capsys.readouterr().err.splitlines()
    assert printed[-2].split()[:4] == ["action", "-1.92", "40", "0.5"]
    assert printed[-1] == "Call the policy 25 times a second"
    policy = load_policy("policy.npz")
    assert (policy.rate, policy.limits.high, policy.limits.step) == (25, 40, 0.5)
    assert policy.with_limits(low=[1], step={"action": 3}).limits.step == 3
    assert policy.limits.step == 0.5
    for changes, cause in (
        ({"speed": 1}, "no limit 'speed'"),
        ({"step": -1}, "at least 0"),
        ({"high": np.nan}, "must be a number"),
        ({"low": 41}, "above its limit high"),
        ({"low": {"wrist": 0}}, "'wrist' has no limit low; these have: action"),
        ({"step": [1, 2]}, "one number or 1"),
    ):
        with pytest.raises(ValueError, match=cause):
            policy.with_limits(**changes)
    assert mtil("transfer prior.npz arm.npz --limit wrist:step=1") == 1
    with np.load("policy.npz") as stored:  # its network also takes the direction, so no program may take it for plain
        assert "w1" not in stored


@pytest.mark.parametrize(("low", "turn"), [(-np.pi, 2 * np.pi), (-180, 360), (0, 360), (0, 4096)])
def test_an_angle_that_wraps_around_is_followed_across_its_jump(low, turn):
    def as_logged(degrees):
        """The lift goes from -90 to 10 degrees, and wraps at -40."""
        return np.where([0, 1, 0], (degrees + 40) % 360 * turn / 360 + low, degrees * turn / 360)

    data = [{"obs": as_logged(states_of(each)), "action": as_logged(each["action"])} for each in recording(HOME, ABOVE)]
    policy, position, lifts = trained(data), HOME, []
    for _ in range(200):
        command = policy(as_logged(position))
        assert low <= command[1] <= low + turn
        gap = ((command - as_logged(position)) * 360 / turn + 180) % 360 - 180
        position = position + 0.4 * gap
        lifts.append(gap[1])
    assert np.linalg.norm(position - ABOVE) < 10
    assert np.abs(lifts).max() < 10


def test_an_action_that_goes_all_the_way_around_is_refused_and_one_between_two_bounds_is_not():
    turning = (np.arange(300.0) * 5 + 180) % 360 - 179.5
    with pytest.raises(ValueError, match="the action action is an angle that wraps around"):
        fit([{"obs": turning[:-1], "action": turning[1:]}])
    inputs = np.sin(np.arange(300) / 9)
    policy = fit([{"obs": inputs, "action": np.sign(inputs + 0.01) * np.pi}], "mtbc-tuned", updates=300)
    assert policy.transfer({"obs": inputs, "action": np.sign(inputs + 0.01) * np.pi})([0.9]) > 2.5


@pytest.mark.parametrize("unit", [np.pi / 180, 4096 / 360, 1000])
def test_a_target_in_other_units_is_named_and_gets_a_policy_in_its_own(unit):
    offset = 2048 * (unit == 4096 / 360)
    data = [
        {"obs": states_of(each) * unit + offset, "action": each["action"] * unit + offset}
        for each in recording(HOME, ABOVE, episodes=4, seed=1)
    ]
    prior = fit([recording(HOME, ABOVE)], "mtbc-tuned", updates=1000)
    with pytest.warns(UserWarning, match=r"other ranges than the sources in pan \(.*look like other units"):
        policy = prior.transfer(data)
    position = HOME * unit + offset
    for _ in range(200):
        position = position + 0.4 * (policy(position) - position)
    assert np.linalg.norm((position - offset) / unit - ABOVE) < 10
    assert ((policy.limits.high - offset) / unit < 100).all()


@UNTRAINED
def test_sources_in_different_units_are_named():
    small = [
        {"obs": np.radians(states_of(each)), "action": np.radians(each["action"])} for each in recording(HOME, ABOVE)
    ]
    with pytest.warns(UserWarning, match="the numbers of source 1 are far smaller"):
        fit([recording(HOME, ABOVE), small], "mtbc-tuned", updates=5)


def waves(gain, fourth_input, units, seed):
    """The third action is locked. The fourth input has this deviation, and no bearing on the actions."""
    rng = np.random.default_rng(seed)
    inputs = np.sin(np.arange(40)[:, None] * rng.uniform(0.03, 0.1, (4, 1, 4)) + rng.uniform(0, 6, (4, 1, 4)))
    actions = np.dstack([np.tanh(gain * inputs[..., :2] * inputs[..., 2:3]), np.full((4, 40), 0.5)])
    inputs[..., 3] = fourth_input * rng.normal(size=(4, 40))
    return {"obs": inputs * units[0], "acts": actions * units[1]}


SCALING = [name for name, method in STATE_BASELINES.items() if method.learner != baseline("bc").learner]


@UNTRAINED
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "in_the_sources"),
    [(name, k % 2 * 1e-4) for k, name in enumerate(SCALING)]
    + [("hierarchical", 1e-4), ("parts-first", 0), ("mtbc-tuned", 0)],
)
def test_the_unit_of_a_column_that_hardly_changes_in_the_sources_does_not_matter(name, in_the_sources):
    """The units are powers of two, which round alike."""
    budgets = {setting: 15 for setting in settings_of(baseline(name)) if setting.endswith("updates")}
    budgets |= {"temperature": 0.0} if name == "flow" else {}  # its noise is seeded by the observation's bits
    taken = []
    for units in ((1, 1), (128, 2**-10)):
        prior = fit([waves(gain, in_the_sources, units, gain) for gain in (1, 2)], name, settings=budgets)
        policy = prior.transfer(waves(1.5, 1, units, 3))
        taken.append(policy(waves(1.5, 1, units, 4)["obs"][:, 0]) / units[1])
    np.testing.assert_allclose(*taken, atol=0.02)
    assert (taken[1][:, 2] == 0.5).all()


@pytest.mark.parametrize("name", ["mtbc-finetune-tuned", "pooled-finetune-tuned"])
def test_fine_tuning_does_not_depend_on_the_unit_of_an_action_that_is_constant_in_the_target(name):
    inputs = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)

    def actions_in(unit):
        def data(second):
            actions = np.c_[np.tanh(inputs[:, 0]), second * unit].astype(np.float32)
            return Demonstrations(inputs, actions, np.array([60]), inputs[:1], *[spaces.Box(-np.inf, np.inf, (2,))] * 2)

        method = baseline(name)
        policy = method.adapt(method.pretrain([data(inputs[:, 1])], 0), data(np.full(60, 0.3)), 0)
        return policy(inputs) / [1, unit]

    np.testing.assert_allclose(actions_in(1), actions_in(2**-12), atol=0.01)
