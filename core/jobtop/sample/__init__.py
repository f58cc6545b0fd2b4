"""Raw readings of one machine at one moment. Sizes are bytes, times are seconds, unknown is None."""
