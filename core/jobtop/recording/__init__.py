"""The flight recorder: its file, its player and the post-mortem. docs/recording.md gives the format."""
