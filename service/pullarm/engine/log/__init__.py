"""A bandit's log as a worker sees it: writing and reading it, and what is folded from it."""
