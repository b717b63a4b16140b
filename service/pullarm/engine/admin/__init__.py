"""Definitions, keys, imports and start-up."""
