"""The standard prompt layers of an agent, for warmprefix."""
