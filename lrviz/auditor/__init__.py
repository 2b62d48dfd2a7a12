"""Runs the rules over files and folders, and works out safe edits."""

from lrviz.auditor.report import Report, audit_paths
from lrviz.auditor.rules import RULES
from lrviz.auditor.selection import RuleSelection

__all__ = ["RULES", "Report", "RuleSelection", "audit_paths"]
