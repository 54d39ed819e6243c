"""What only the paper's study needs: its grid, estimates, bounds, the four questions and the ablations."""
