"""Finds the limits that apply, and forecasts when each is reached."""
