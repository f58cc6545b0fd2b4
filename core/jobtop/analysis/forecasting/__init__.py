"""The parts of `jobtop.Forecaster`: buckets of readings, then curves, then trends, then one projection."""
