"""What every trainer uses to read a launch command."""
