"""A post-mortem as text and as a page."""
