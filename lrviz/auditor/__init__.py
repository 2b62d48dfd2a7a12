"""Runs the rules over files and folders, and works out safe fixes."""

from lrviz.auditor.report import Report, audit_paths, unreadable_file
from lrviz.auditor.selection import Selection

__all__ = ["Report", "Selection", "audit_paths", "unreadable_file"]
