"""Holds each run in a folder's expected.json to its verdict and exactly its resume-* rules.

python scripts/check_runs.py RUNS
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path


def fault(run, expected):
    """What is wrong with the command's answer, or None."""
    command = ["lrviz", "verify", str(run), "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    try:
        answer = json.loads(done.stdout)
    except ValueError:
        return f"exit {done.returncode}: {done.stderr.strip()}"
    rules = sorted({f["rule"] for f in answer["findings"] if f["rule"].startswith("resume-")})
    if answer["verdict"] != expected["verdict"]:
        return f"{answer['verdict']}, expected {expected['verdict']}"
    if rules != sorted(expected["resume_findings"]):
        return f"{rules}, expected {expected['resume_findings']}"
    if answer["verdict"] == "match" and not answer["checked"]:
        return "a match with nothing checked"
    has_error = any(finding["severity"] == "error" for finding in answer["findings"])
    if done.returncode != int(has_error or answer["verdict"] == "mismatch"):
        return f"exit {done.returncode} on {answer['verdict']}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("runs", type=Path, help="the folder that holds expected.json")
    folder = parser.parse_args().runs
    expectations = json.loads((folder / "expected.json").read_text())
    failed = 0
    for name, expected in expectations.items():
        if wrong := fault(folder / name, expected):
            failed += 1
            print(f"FAIL {name}: {wrong}")
    print(f"{len(expectations) - failed} passed, {failed} failed")
    return int(failed > 0 or not expectations)


if __name__ == "__main__":
    sys.exit(main())
