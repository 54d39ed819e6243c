"""Plans a grid of experiments, runs it, and stores the scores."""
