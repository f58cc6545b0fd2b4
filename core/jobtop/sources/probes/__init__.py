"""Slow reads, which run off the tick and only when a finding may need them."""
