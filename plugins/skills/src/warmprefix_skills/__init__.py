"""Skill lists, bundles and native skill folders, for warmprefix."""
