"""Loads a config, and reads its keys."""
