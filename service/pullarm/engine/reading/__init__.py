"""What people and Prometheus read of a bandit."""
