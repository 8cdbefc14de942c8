"""From logs to findings: read, link requests into conversations, judge each, and sum up."""
