"""What the script reader reads in place of a library. lrviz never imports these files."""
