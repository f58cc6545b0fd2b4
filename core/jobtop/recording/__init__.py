"""Stores samples and replays them. docs/dev/formats.md gives the file's format."""
