"""One subcommand a module. Each has a click `command` that returns its exit status."""
