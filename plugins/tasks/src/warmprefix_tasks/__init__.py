"""Cache-stable task briefs, continuity notices and a workspace marker, for warmprefix."""
