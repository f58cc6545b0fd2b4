"""Remote hosts. The client starts `jobtop watch --serve` on each, and talks to it through a pipe."""
