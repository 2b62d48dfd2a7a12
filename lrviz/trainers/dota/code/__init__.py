"""Reads users' code, and never runs it."""
