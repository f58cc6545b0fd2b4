"""The flight recorder: its file, its player and the post-mortem. docs/formats.md gives the format."""
