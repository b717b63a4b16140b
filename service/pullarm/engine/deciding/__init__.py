"""One batch of choices, or of rewards and exposures: from requests to an entry in the log."""
