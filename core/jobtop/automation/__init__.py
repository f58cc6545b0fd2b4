"""Whatever acts on snapshots without being asked."""
