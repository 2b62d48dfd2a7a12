"""What the script reader reads in place of a library. lrviz never imports these files.

The reader spends steps on a docstring at each call, so most functions here have a comment instead.
"""
