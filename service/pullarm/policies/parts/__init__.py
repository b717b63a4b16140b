"""What several policies share. None of it is a policy."""
