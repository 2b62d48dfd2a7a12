"""A fork's dataset class is compared with upstream's by what bears on its length."""

import pickle

import pytest
from support import openpcdet, write

from lrviz import checker
from lrviz.trainers.common import Options

# Other names, another layout and other log lines than KittiDataset has.
RADAR = """
from ..dataset import DatasetTemplate

class Radar(DatasetTemplate):
    def __init__(self, dataset_cfg, class_names, training=True, root_path=None, logger=None):
        super().__init__(dataset_cfg, class_names, training, root_path, logger)
        self.channels = dataset_cfg.get('CHANNELS', 7)
        self.sweeps = []
        self.read(self.mode)
        # LATER

    def read(self, part):
        found = []
        for name in self.dataset_cfg.INFO_PATH[part]:
            name = self.root_path / name
            if not name.exists():
                print('skipped', name)
                continue
            with open(name, "rb") as file:
                loaded = pickle.load(file)
                found.extend(loaded)
        self.sweeps.extend(found)

    def __len__(self):
        if self._merge_all_iters_to_one_epoch:
            return len(self.sweeps) * self.total_epochs
        return len(self.sweeps)
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    write("", "tools/train_utils/train_utils.py")
    write("", "tools/train.py")
    write(pickle.dumps([{}] * 100), "data/infos.pkl")
    registry = "from .radar.radar import Radar\n__all__ = {'RadarDataset': Radar}\n"
    write(registry, "pcdet/datasets/__init__.py")
    monkeypatch.chdir("tools")


def check(code, data="INFO_PATH: {train: [infos.pkl]}"):
    write(code, "../pcdet/datasets/radar/radar.py")
    data = f"DATASET: RadarDataset\n  DATA_PATH: ../data\n  {data}"
    write(openpcdet(NUM_EPOCHS=10).replace("DATASET: KittiDataset", data), "cfgs/a.yaml")
    return checker.check(
        "python train.py --cfg_file cfgs/a.yaml", checker.Request(Options(), "2.1")
    )


def list_uncertainties(checked):
    assert checked.simulation.iterations == 100 // 5 * 10
    return [f.message for f in checked.findings if f.rule == "uncertain-schedule"]


@pytest.mark.parametrize(
    "code",
    [
        RADAR,
        RADAR.replace("# LATER", "random.shuffle(self.sweeps)"),
        "class Radar(KittiDataset):\n    def __getitem__(self, index):\n        return index\n",
        RADAR.replace("class Radar(", "class Base(") + "class Radar(Base):\n    pass\n",
    ],
)
def test_a_class_that_sizes_itself_as_upstream_does_is_certain(code):
    assert list_uncertainties(check(code)) == []


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("# LATER", "self.sweeps = self.sweeps[::2]", 10),
        ("# LATER", "thin_out(self.sweeps)", 10),
        ("# LATER", "del self.sweeps[50:]", 10),
        ("found.extend(loaded)", "found.extend(loaded)\n            break", 4),
        ("        self.sweeps.extend(found)", "        self.sweeps.extend(found)\n" * 2, 4),
        ("return len(self.sweeps)\n", "return len(self.sweeps) // 2\n", 27),
        ("training, root_path,", "training, root_path / 'radar',", 6),
    ],
)
def test_a_change_of_the_length_is_named_by_its_line(old, new, line):
    (message,) = list_uncertainties(check(RADAR.replace(old, new)))
    assert f"pcdet/datasets/radar/radar.py:{line}: RadarDataset may have another" in message


def test_a_subclass_of_a_stock_class_can_change_its_length():
    code = "class Radar(KittiDataset):\n    def __len__(self):\n        return 7\n"
    assert "radar.py:3" in list_uncertainties(check(code))[0]


def test_a_class_that_is_not_at_hand_is_counted_by_the_keys_of_its_config():
    write("a.tfrecord\n", "../data/ImageSets/train.txt")
    write(pickle.dumps([{}] * 200), "../data/done/a/a.pkl")
    keys = "PROCESSED_DATA_TAG: done\n  DATA_SPLIT: {train: train}\n  SAMPLED_INTERVAL: {train: 2}"
    assert "as WaymoDataset does" in list_uncertainties(check("", keys))[0]


def test_infos_that_an_unknown_class_may_find_elsewhere_are_no_error():
    assert check("", "INFO_PATH: {train: [other.pkl]}").verdict().startswith("Cannot tell")
