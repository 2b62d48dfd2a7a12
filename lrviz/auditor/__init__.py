"""Runs the rules over files and folders, and works out safe edits."""

from lrviz.auditor.report import Report, audit_paths
from lrviz.auditor.rules import RULES
from lrviz.auditor.selection import Selection

__all__ = ["RULES", "Report", "Selection", "audit_paths"]
