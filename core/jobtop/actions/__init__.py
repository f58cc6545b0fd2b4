"""Kill, GC and reset. Each is a request, a plan and an outcome, and each passes the gate."""
