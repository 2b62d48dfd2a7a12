"""What tools/train.py logs before it trains: its options, its config, its data and checkpoint."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config import Document, Node, locate_value, parse_value
from lrviz.errors import LrvizError
from lrviz.source import Span
from lrviz.trainers.common.logs import CUT_MARK, NumberedLine, make_excerpt
from lrviz.trainers.openpcdet.vocabulary import BASE, MERGED, SECTION

_OPTION = re.compile(
    rf"(?:^|\s)((?:total_)?batch_size|epochs|extra_tag|launcher|logger_iter_interval|{MERGED}"
    r"|use_tqdm_to_record):? +(\S+)\s*$"
)
_SAMPLES = re.compile(r"Total (?:sampled )?samples\b[^:]*: (\d{1,15})\b")
_NEEDED_KEY = re.compile(rf"\bcfg\.({SECTION}\.[\w.]+|TAG|CLASS_NAMES): (.*?)\s*$")
_ANY_KEY = re.compile(r"(?:^|\s)cfg\.([^:]+):(?: |$)(.*)")
_LOADING = re.compile(r"==> Loading parameters from checkpoint (.*) to [CG]PU")
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:[,.]\d{3})?")


class Opening(NamedTuple):
    """What a launch logs before it trains."""

    options: Mapping[str, str] = {}  # of the command line, as they are printed
    document: Document | None = None  # the part of the config that the schedule needs
    tag: str = ""  # the config's name
    time: float | None = None  # of its config, as though the clock showed UTC
    samples: int | None = None
    checkpoint_path: str = ""  # that it goes on from
    failed_resume: Span | None = None  # the line that names the newest checkpoint, if none loaded
    processes: int = 1  # that share the file
    config: Mapping[str, str] = {}  # the printed value of every key, in all sections

    def get_count(self, option: str) -> int | None:
        """Return the value of a logged option, or None unless it is a positive integer."""
        text = self.options.get(option, "")
        return int(text) if re.fullmatch(r"[1-9]\d{0,14}", text) else None


class _CheckpointLoads:
    """Follows the attempts to load a checkpoint. When one fails, the trainer tries an older."""

    def __init__(self) -> None:
        self.resumed_path = ""
        self._latest_path = ""
        self._first_lines: dict[str, NumberedLine] = {}  # of the attempts, by path
        self._pretrained_paths: set[str] = set()

    def read_line(self, number: int, line: str) -> bool:
        """Note the start or the success of an attempt. Return False if the line shows neither."""
        if match := _LOADING.search(line):
            self._latest_path = match[1]
            self._first_lines.setdefault(self._latest_path, (number, line))
        elif "==> Done (loaded" in line:  # only the weights were loaded
            self._pretrained_paths.add(self._latest_path)
        elif "==> Done" in line:
            self.resumed_path = self._latest_path
        else:
            return False
        return True

    def locate_failure(self, file: str) -> Span | None:
        """Point at the first attempt to resume in this log file, if all of them have failed."""
        if self.resumed_path:
            return None
        for path, (number, text) in self._first_lines.items():
            if path not in self._pretrained_paths:
                line = make_excerpt(file, {number: text}).line(number)
                return line._replace(start=line.start + text.index("==>"))
        return None


def read_opening(file: str, lines: Iterable[NumberedLine]) -> Opening:
    """Read the lines that one launch wrote into the file of this name before it began to train."""
    options: dict[str, str] = {}
    config: dict[str, str] = {}
    key_lines: dict[int, re.Match[str]] = {}  # by line number
    loads = _CheckpointLoads()
    tag = ""
    time = None
    samples = None
    processes = 0
    for number, line in lines:
        if line.endswith(CUT_MARK):
            break
        if match := _ANY_KEY.search(line):
            config[match[1]] = match[2].strip()
        if match := _NEEDED_KEY.search(line):
            time = read_time(line) or time
            key, value = match.groups()
            if key == "TAG":
                tag = value
            else:
                key_lines[number] = match
        elif match := _SAMPLES.search(line):
            samples = int(match[1]) or None
        elif loads.read_line(number, line):
            continue
        elif "*Start logging" in line:
            processes += 1
        elif match := _OPTION.search(line):
            options[match[1]] = match[2]
    return Opening(
        options=options,
        document=_build_document(file, key_lines),
        tag=tag,
        time=time,
        samples=samples,
        checkpoint_path=loads.resumed_path,
        failed_resume=loads.locate_failure(file),
        processes=max(1, processes),
        config=config,
    )


def _build_document(file: str, key_lines: Mapping[int, re.Match[str]]) -> Document | None:
    """Rebuild a config from lines such as "cfg.OPTIMIZATION.LR: 0.01". None without that section.

    `key_lines` has a match of dotted key and value for each line number. The logged config is
    merged already, so a base that it names is left out.
    """
    source = make_excerpt(file, {number: match.string for number, match in key_lines.items()})
    root: dict[str, Node] = {}
    for number, match in key_lines.items():
        key, text = match.groups()
        *sections, name = key.split(".")[: limits.NESTING]
        line = source.line(number)
        value_span = line.part(*match.span(2))
        key_span = Span(source, line.start + match.start(), value_span.start)
        entries = root
        for section in sections:
            if not (section in entries and isinstance(entries[section].value, dict)):
                entries[section] = Node({}, key_span)
            entries = entries[section].value
        if name != BASE:
            value = locate_value(_parse_logged_value(text), value_span).value
            entries[name] = Node(value, value_span, key_span)
    if SECTION not in root:
        return None
    place = root[SECTION].place
    # An empty MODEL makes it a whole config, and not an excerpt.
    return Document(source, Node({**root, "MODEL": Node({}, place)}, place))


def _parse_logged_value(text: str) -> Any:
    """Parse a value that str() has printed. What does not parse was a text, without its quotes."""
    try:
        return parse_value(text)
    except LrvizError:
        return text


def read_time(line: str) -> float | None:
    """Return a line's time stamp in seconds since 1970, taken as UTC. None if it has none."""
    match = _TIME.search(line)
    if not match:
        return None
    try:
        return datetime.fromisoformat(f"{match[0].replace(',', '.')}+00:00").timestamp()
    except ValueError:
        return None
