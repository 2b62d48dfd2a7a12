"""The faults that only this trainer has."""
