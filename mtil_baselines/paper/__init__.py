"""What only the paper's study needs: estimates, bounds, the four questions and the ablations."""
