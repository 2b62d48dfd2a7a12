import json
import re
import shutil
import struct
from pathlib import Path

import pytest
from support import DATA, cli, said


class Folder:
    """A copy of a recorded run, to edit and verify."""

    def __init__(self, name, keep="*"):
        self.path = Path(shutil.copytree(DATA / "runs" / name, "run"))
        for file in self.files("*"):
            if not file.match(keep):
                file.unlink()

    def files(self, pattern):
        return sorted(path for path in self.path.rglob(pattern) if path.is_file())

    def sub(self, pattern, replacement, files="*train*", count=0):
        """Replaces text, which has to be there."""
        total = 0
        for file in self.files(files):
            text, found = re.subn(pattern, replacement, file.read_bytes().decode(), count=count)
            file.write_bytes(text.encode())
            total += found
        assert total

    def scale_events(self, factor, which=slice(None)):
        """Multiplies some of the rate's records in the last event file."""
        file = self.files("*tfevents*")[-1]
        data = bytearray(file.read_bytes())
        for found in list(re.finditer(rb"learning_rate\x15", bytes(data)))[which]:
            (value,) = struct.unpack_from("<f", data, found.end())
            struct.pack_into("<f", data, found.end(), value * factor)
        file.write_bytes(data)

    def run(self, *args, path=None):
        return cli("verify", path or self.path, *args)

    def text(self, *args, path=None):
        return said(self.run(*args, path=path).output)

    def json(self, *args, path=None):
        result = self.run("--format", "json", *args, path=path)
        assert result.exit_code in (0, 1), result.stderr
        answer = json.loads(result.stdout)
        return answer | {"rules": [f["rule"] for f in answer["findings"]], "exit": result.exit_code}


@pytest.fixture
def recorded():
    return Folder
