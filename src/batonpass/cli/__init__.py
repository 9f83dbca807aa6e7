"""The `batonpass` command: one module for each subcommand."""
