"""Reads the user's copy of PointRCNN, and never runs it."""
