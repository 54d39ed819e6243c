"""The `mtil` command. Each module parses one subcommand and calls the library."""
