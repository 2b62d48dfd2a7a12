"""Follows a training script with the script reader. Import it only where there is a script."""
