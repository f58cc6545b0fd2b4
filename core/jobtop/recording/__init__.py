"""Stores samples and replays them. docs/formats.md gives the file's format."""
