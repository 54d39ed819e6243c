"""Plans, runs and stores scores. It knows no method by name or class."""
