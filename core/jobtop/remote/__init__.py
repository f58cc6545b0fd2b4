"""Other machines. The viewer starts `jobtop watch` on each, its far side, and talks to it through a pipe."""
