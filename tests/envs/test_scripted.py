"""A lab's family with a scripted expert, listed variants, and episodes that end early."""

import gymnasium as gym
import numpy as np
import pytest

import mtil_envs
from mtil_envs import demonstrations, load_expert, register_family
from mtil_envs.ids import GYMNASIUM_1
from mtil_envs.registry import lookup
from mtil_envs.sim.rollout import episode_returns, random_returns

pytestmark = pytest.mark.usefixtures("forget_own_families")
GOALS = [{"goal": 2, "speed": 1.0}, {"goal": -3, "speed": 1}, {"goal": 5, "speed": 0.5}]
HORIZON = 12


class Line(gym.Env):
    """A point that starts within 2 of 0, and succeeds within 0.25 of its goal. It truncates itself below -4."""

    observation_space = gym.spaces.Box(-99, 99, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))
    built, closed = 0, 0

    def __init__(self, goal, speed):
        self.goal, self.speed = goal, speed
        Line.built += 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-2, 2, 1).astype(np.float32)
        return self.position, {}

    def step(self, action):
        self.np_random.random()  # a step too many would shift the next start state
        self.position = (self.position + self.speed * action).astype(np.float32)
        success = float(abs(self.position[0] - self.goal) < 0.25)
        return self.position, -7.0, False, self.position[0] < -4, {"success": success}

    def close(self):
        Line.closed += 1


def head_for_goal(observation, goal, speed):
    observation -= goal  # an expert may change what it is given
    return -observation / speed


def register(**settings):
    settings = {"horizon": HORIZON, "expert": head_for_goal, "ends_on_success": True} | settings
    return register_family("Line", Line, settings.pop("parameters", GOALS), **settings)


def test_listed_variants_have_their_dicts_and_end_with_the_list():
    env_id = register()
    params = [gym.make(env_id, variant=k).unwrapped.params for k in (None, 1, 2)]
    assert params == GOALS
    assert [type(value) for value in params[1].values()] == [int, float]
    assert lookup(env_id).sources == (0, 1, 2)
    for use in (
        lambda: gym.make(env_id, variant=3),
        lambda: gym.make(env_id, variants=[0, 3]),
        lambda: load_expert(env_id, 3),
    ):
        with pytest.raises(ValueError, match="Line has no variant 3: it lists 3"):
            use()


def test_an_episode_ends_on_success_with_a_reward_of_1_and_both_keys():
    env = gym.make(register(), variant=0)
    [start], info = env.reset(seed=0)
    assert info == {"success": False, "is_success": False}
    steps = [env.step(np.float32([(2 - start) / 4]))[1:] for _ in range(4)]
    assert steps == [(0, False, False, info)] * 3 + [(1, True, False, {"success": True, "is_success": True})]


def test_an_environment_that_truncates_itself_says_so_and_earns_nothing_more():
    definition = lookup(register(ends_on_success=False))
    env = gym.make(definition.id)
    [start], _ = env.reset(seed=0)
    steps = int(start + 4) + 1
    assert [env.step(np.float32([-1]))[2:4] for _ in range(steps)] == [(False, False)] * (steps - 1) + [(False, True)]
    assert episode_returns(definition, None, lambda rows: -np.ones_like(rows), [0]) == [-7 * steps]


def plain(value):
    """With Gymnasium's arrays of objects as lists."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if getattr(value, "dtype", None) == np.dtype(object) else value


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"] if GYMNASIUM_1 else [None])
@pytest.mark.parametrize("setting", [{"variant": 1}, {"variants": [0, 1, 2], "observe_params": True}])
@pytest.mark.parametrize("transformed", [False, True])
@pytest.mark.slow
def test_slots_reset_one_by_one_as_in_gymnasiums_own_loop(transformed, setting, mode):
    env_id = register()
    if transformed:
        env_id = mtil_envs.register_sensors("Both", mtil_envs.register_rewired("Wired", env_id))
    mode = {"autoreset_mode": gym.vector.AutoresetMode(mode)} if mode else {}
    fast = mtil_envs.make_vec(env_id, 3, **setting, **mode)
    slow = gym.vector.SyncVectorEnv([lambda: gym.make(env_id, **setting)] * 3, **mode)
    np.testing.assert_equal(fast.reset(seed=0), slow.reset(seed=0))
    fast.action_space.seed(0)
    endings = np.zeros(2)
    for _ in range(300):
        actions = fast.action_space.sample()
        results = fast.step(actions)
        np.testing.assert_equal([plain(each) for each in results], [plain(each) for each in slow.step(actions)])
        endings += np.sum(results[2:4], axis=1)
    assert endings.min() >= 3


def test_a_score_is_the_success_rate_and_needs_no_reference_episodes():
    expert = load_expert(register(), 1)
    built = Line.built
    assert expert.normalize(np.array([1, 0, 0, 1])) == 0.5
    assert (expert.too_weak_to_score, Line.built) == (False, built)
    assert expert.expert_return == 1


def test_without_success_a_scripted_experts_own_returns_are_normalised_to_1():
    class Distance(Line):
        def step(self, action):
            position, *_ = super().step(action)
            return position, -abs(position[0] - self.goal), False, False, {}

    expert = load_expert(register_family("Line", Distance, GOALS, horizon=HORIZON, expert=head_for_goal), 0)
    assert expert.random_return < expert.expert_return < 0
    assert expert.normalize(expert.expert_returns) == 1


def test_demonstrations_are_the_successful_episodes_and_nest():
    env_id = register(max_envs=5, horizon=10)  # at half speed, 10 steps reach the goal only from a start above -0.25
    data = demonstrations(env_id, 2, episodes=12)
    starts = data.observations[[rows.start for rows in data.episodes()], 0]
    assert (len(starts), starts.min() > -0.25) == (12, True)
    assert np.flatnonzero(data.rewards).tolist() == (data.episode_ends - 1).tolist()
    assert np.abs(data.final_observations - 5).max() < 0.25
    assert np.ptp(data.episode_seeds) > 11
    register(max_envs=1, horizon=10)
    for small, expected in [
        (demonstrations(env_id, 2, episodes=3), data.first_episodes(3)),
        (demonstrations(env_id, 2, 21), data.first(21)),
    ]:
        np.testing.assert_equal(vars(small), vars(expected))


def test_the_environment_gets_the_noisy_action_and_the_clean_one_is_recorded():
    env_id = register(action_noise=0.1, ends_on_success=False, horizon=400)
    data = demonstrations(env_id, 0, episodes=1)
    np.testing.assert_array_equal(data.actions, load_expert(env_id, 0)(data.observations))
    assert np.std(np.diff(data.observations, axis=0) - data.actions[:-1]) == pytest.approx(0.1, rel=0.1)
    exact = demonstrations(env_id, 0, 20, demonstrator="exact")
    np.testing.assert_allclose(np.diff(exact.observations, axis=0), exact.actions[:-1], atol=1e-6)


@pytest.mark.parametrize(("max_envs", "groups"), [(None, [1] * 7), (3, [3, 3, 1]), (99, [7])])
def test_few_environments_are_built_and_all_are_closed(max_envs, groups):
    class Policy(list):
        start_episodes = list.append

        def __call__(self, observations):
            assert len(observations) == self[-1]
            return np.full_like(observations, 0.6)

    side_by_side = lookup(register(max_envs=99))
    expected = episode_returns(side_by_side, 0, Policy(), range(7)), random_returns(side_by_side, 0, range(30))
    assert all(0 < returns.mean() < 1 for returns in expected)
    definition, policy = lookup(register(max_envs=max_envs)), Policy()
    Line.built = Line.closed = 0
    np.testing.assert_array_equal(episode_returns(definition, 0, policy, range(7)), expected[0])
    assert (policy, Line.built, Line.closed) == (groups, groups[0], groups[0])
    demonstrations(definition.id, 0, episodes=7)
    assert Line.built == Line.closed == 2 * groups[0]
    np.testing.assert_array_equal(random_returns(definition, 0, range(30)), expected[1])


@pytest.mark.parametrize("discrete", [False, True])
def test_a_scripted_expert_fits_rewired_actions_and_mixed_sensors(discrete):
    def make(**params):
        return mtil_envs.DiscreteActions(Line(**params), [-0.4, 0.1, 0.4]) if discrete else Line(**params)

    def choose(observation, goal, speed):
        return 0 if observation[0] > goal else 2

    expert = choose if discrete else head_for_goal
    register_family("Line", make, GOALS[:2] * 4, horizon=20, expert=expert, ends_on_success=True)
    env_id = mtil_envs.register_sensors("Both", mtil_envs.register_rewired("Wired", "Line"), shift=3)
    assert len({gym.make(env_id, variant=k).unwrapped.params["wire_1"] for k in range(8)}) > 1
    for variant in range(8):
        assert episode_returns(lookup(env_id), variant, load_expert(env_id, variant), range(3)).all()


@pytest.mark.parametrize(
    ("expert", "cause"),
    [
        (lambda observation, goal, speed: {}["gripper"], "failed: KeyError: 'gripper'"),
        (lambda observation, goal, speed: [0, 0], r"failed: .* shape \(1,\), got shape \(2,\)"),
        (lambda observation, goal, speed: [np.nan], "failed: .*NaN"),
        (lambda observation: [0], "failed: TypeError: .*'goal'"),
        (lambda observation, goal, speed: [0], "succeeded in none of 20 episodes"),
    ],
)
def test_a_faulty_expert_is_named_with_its_variant(expert, cause):
    with pytest.raises(RuntimeError, match=f"expert of variant 2 of mtil/Line-v0 {cause}"):
        demonstrations(register(expert=expert), 2, episodes=1000)


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda: register(parameters=[{"goal": 1}, {"speed": 1}]), "same names; 1 is"),
        (lambda: register(parameters=[1, 2]), "dict of numbers"),
        (lambda: register(parameters=[{"goal": "door"}]), "'goal' must be a number"),
        (lambda: register(expert="policy"), "expert must be a function"),
        (lambda: register(action_noise=-1), "'action_noise' must lie in"),
        (lambda: register(max_envs=0), "max_envs must be"),
        (lambda: demonstrations(register(), 0), "either n"),
        (lambda: demonstrations(register(), 0, 5, episodes=5), "either n"),
        (lambda: demonstrations(register(), 0, episodes=10**6), "episodes must be at most 166,666"),
        (lambda: demonstrations(register(), 0, 5, demonstrator="shaky"), "demonstrator must be"),
        (lambda: demonstrations(register(), 0, 5, demonstrator="unsteady"), "four actions"),
        (lambda: demonstrations(register(), 0, episodes=2).first_episodes(3), "cannot take 3 of 2 episodes"),
        (lambda: load_expert(register(), 0)([1, 2]), "observations of 1 numbers"),
    ],
)
def test_bad_input_is_named(use, cause):
    with pytest.raises(ValueError, match=cause):
        use()


def test_the_commands_say_that_the_experts_are_scripted(mtil, capsys):
    register()
    assert (mtil("list Line"), mtil("experts Line")) == (0, 1)
    printed = capsys.readouterr()
    assert "every variant has a scripted expert" in printed.out
    assert "nothing to train" in printed.err
