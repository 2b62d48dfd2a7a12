"""What tools/train.py logs before it trains: its options, its config, its data and checkpoint."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config import Document, Node, located, parse_value
from lrviz.errors import LrvizError
from lrviz.source import Source, Span
from lrviz.trainers.common.logs import CUT, NumberedLine, excerpt
from lrviz.trainers.openpcdet.vocabulary import BASE, MERGED, SECTION

_OPTION = re.compile(
    rf"(?:^|\s)((?:total_)?batch_size|epochs|extra_tag|launcher|logger_iter_interval|{MERGED}"
    r"|use_tqdm_to_record):? +(\S+)\s*$"
)
_SAMPLES = re.compile(r"Total (?:sampled )?samples\b[^:]*: (\d{1,15})\b")
_KEY = re.compile(rf"\bcfg\.({SECTION}\.[\w.]+|TAG|CLASS_NAMES): (.*?)\s*$")
_ANY_KEY = re.compile(r"(?:^|\s)cfg\.([^:]+):(?: |$)(.*)")
_LOADING = re.compile(r"==> Loading parameters from checkpoint (.*) to [CG]PU")
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:[,.]\d{3})?")


class Opening(NamedTuple):
    options: Mapping[str, str] = {}
    document: Document | None = None
    tag: str = ""  # the config's name
    time: float | None = None  # of its config, as though the clock showed UTC
    samples: int | None = None
    loaded: str = ""  # the checkpoint that it goes on from
    lost: Span | None = None  # the line that names the newest checkpoint, if none would load
    processes: int = 1  # that share the file
    config: Mapping[str, str] = {}  # the printed value of every key, in all sections

    def number(self, option: str) -> int | None:
        text = self.options.get(option, "")
        return int(text) if re.fullmatch(r"[1-9]\d{0,14}", text) else None


def read_opening(file: str, lines: Iterable[NumberedLine]) -> Opening:
    options: dict[str, str] = {}
    keys: dict[int, re.Match[str]] = {}  # by line
    config: dict[str, str] = {}
    tried: dict[str, NumberedLine] = {}  # when a checkpoint fails, the trainer tries the next older
    pretrained: set[str] = set()
    tag = latest = loaded = ""
    time, samples, processes = None, None, 0
    for number, line in lines:
        if line.endswith(CUT):
            break
        if printed := _ANY_KEY.search(line):
            config[printed[1]] = printed[2].strip()
        if found := _KEY.search(line):
            time = time_of(line) or time
            if found[1] == "TAG":
                tag = found[2]
            else:
                keys[number] = found
        elif found := _SAMPLES.search(line):
            samples = int(found[1]) or None
        elif found := _LOADING.search(line):
            latest = found[1]
            tried.setdefault(latest, (number, line))
        elif "==> Done (loaded" in line:
            pretrained.add(latest)
        elif "==> Done" in line:
            loaded = latest
        elif "*Start logging" in line:
            processes += 1
        elif found := _OPTION.search(line):
            options[found[1]] = found[2]
    failed = [line for path, line in tried.items() if path not in pretrained]
    lost = _message(file, failed[0]) if failed and not loaded else None
    document = _document(excerpt(file, {n: key.string for n, key in keys.items()}), keys)
    return Opening(options, document, tag, time, samples, loaded, lost, max(1, processes), config)


def _message(file: str, line: NumberedLine) -> Span:
    number, text = line
    whole = excerpt(file, {number: text}).line(number)
    return whole._replace(start=whole.start + text.index("==>"))


def _document(source: Source, keys: Mapping[int, re.Match[str]]) -> Document | None:
    """The logged section. It is merged already, so a base that it names is not followed."""
    root: dict[str, Node] = {}
    for number, found in keys.items():
        at, (*sections, name) = source.line(number).start, found[1].split(".")[: limits.NESTING]
        span = Span(source, at + found.start(2), at + found.end(2))
        place, entries = Span(source, at + found.start(), span.start), root
        for section in sections:
            if not (section in entries and isinstance(entries[section].value, dict)):
                entries[section] = Node({}, place)
            entries = entries[section].value
        if name != BASE:
            entries[name] = Node(located(_value(found[2]), span).value, span, place)
    if SECTION not in root:
        return None
    place = root[SECTION].place
    return Document(source, Node({**root, "MODEL": Node({}, place)}, place))


def _value(text: str) -> Any:
    """Values are logged by str(), so text has no quotes."""
    try:
        return parse_value(text)
    except LrvizError:
        return text


def time_of(line: str) -> float | None:
    if not (found := _TIME.search(line)):
        return None
    try:
        return datetime.fromisoformat(f"{found[0].replace(',', '.')}+00:00").timestamp()
    except ValueError:
        return None
