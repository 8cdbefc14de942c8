"""The warmprefix command: replay runs, explain cache misses, inspect layers."""
