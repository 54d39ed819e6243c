"""Training experts with Stable-Baselines3's PPO. Needs the `experts` extra."""
