"""Finds and reads the checkpoint that a launch resumes."""
