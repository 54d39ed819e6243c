"""Suite 1: eight tasks on which a method needs both the sources and the target. It never changes."""

from mtil_baselines.suites.suite import Suite, SuiteTask

TASKS = (
    SuiteTask("bodies", "CheetahRunWide", 16, 8000, 100, asks="adapt to another body"),
    SuiteTask("beyond", "CheetahRunWide", 16, 8000, 100, "CheetahRun", asks="leave the sources' ranges"),
    SuiteTask("lake", "FrozenLake", 16, 4000, 50, asks="learn to reach a new goal, which it sees"),
    SuiteTask("goals", "CheetahGoal", 16, 8000, 20, asks="infer a hidden goal"),
    SuiteTask("noisy", "CheetahGoal", 16, 8000, 100, noise=1.0, asks="do better than a poor demonstrator"),
    SuiteTask("many", "ReacherGoal", 256, 400, 10, asks="learn from many small tasks"),
    SuiteTask("rewired", "WalkerRewired", 16, 8000, 200, asks="learn what its actions do"),
    SuiteTask("sensors", "WalkerSensors", 16, 8000, 200, asks="learn what its sensors mean"),
)
SUITE = Suite("1", TASKS, seeds=5, episodes=10, validation_seeds=3)
