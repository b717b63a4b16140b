"""What the linear policies share: ridge statistics for each arm, and the ways from scores to a choice."""
