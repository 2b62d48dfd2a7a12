"""Makes the schedule."""
