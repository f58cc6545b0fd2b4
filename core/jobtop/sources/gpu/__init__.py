"""Reads GPUs from their driver."""
