"""Networks that act, and the folders that keep experts."""
