"""The features that act on snapshots without being asked."""
