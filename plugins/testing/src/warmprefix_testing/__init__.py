"""Provider emulator, pytest plugin and adapter contract suite for warmprefix."""
