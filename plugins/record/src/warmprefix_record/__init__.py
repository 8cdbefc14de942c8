"""Event logs for warmprefix conversations and plain SDK clients."""
