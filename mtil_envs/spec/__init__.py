"""What an id is: its family, actions, recipes and random streams."""
