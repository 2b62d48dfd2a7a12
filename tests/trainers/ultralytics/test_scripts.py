"""Training scripts as people write them. Lengths are worked out by hand, for 20 images."""

import io
import os
import pickle
import zipfile

import pytest
from PIL import Image
from support import cli, findings, said, write

import lrviz

HEAD = "import os, sys, json, yaml, torch\nfrom pathlib import Path\nfrom ultralytics import YOLO\n"
DATA = {"path": "./yard", "train": "images/train", "val": "images/train", "names": ["a"]}


@pytest.fixture(autouse=True)
def twenty_images(own_folder, monkeypatch):
    monkeypatch.setenv("YOLO_CONFIG_DIR", "settings")
    picture = io.BytesIO()
    Image.linear_gradient("L").resize((32, 32)).save(picture, "JPEG")
    for number in range(20):
        write(picture.getvalue(), f"yard/images/train/{number}.jpg")
        write("0 0.5 0.5 0.2 0.2\n", f"yard/labels/train/{number}.txt")
    write(str(DATA), "yard.yaml")


def script(body):
    """The body starts on line 4. TRAIN( stands for a call that has the data and a batch of 4."""
    call = "YOLO('yolo11n.pt').train(data='yard.yaml', batch=4, "
    return write(HEAD + body.replace("TRAIN(", call) + "\n", "train.py")


def check(body, command="python train.py", **options):
    script(body)
    return lrviz.check(command, trainer_version="8.4.190", torch="2.5", **options)


def messages(result, severity):
    return [each.message for each in result.findings if each.severity == severity]


@pytest.mark.parametrize(
    "body",
    [
        "TRAIN(**yaml.safe_load(open('hyp.yaml')))",
        "TRAIN(**json.loads(Path('hyp.json').read_text()))",
        "from ultralytics.utils import YAML\nTRAIN(**YAML.load('hyp.yaml'))",
        "from settings import EPOCHS\nTRAIN(epochs=EPOCHS)",
        "from dataclasses import dataclass, asdict\n@dataclass\nclass S:\n  epochs: int = 9\n"
        "TRAIN(**asdict(S(epochs=6)))",
        "class Job:\n  def __init__(self):\n    self.n = 6\n"
        "  def go(self):\n    TRAIN(epochs=self.n)\nJob().go()",
        "TRAIN(epochs=6, device=0 if torch.cuda.is_available() else 'cpu')",
        "TRAIN(epochs=6, device=torch.device('cuda' if torch.cuda.is_available() else 'cpu'))",
        "if torch.cuda.is_available():\n  TRAIN(epochs=6, device=0)\nelse:\n  TRAIN(epochs=6)",
        "TRAIN(epochs=6, name=sys.stdin.read(), workers=os.cpu_count())",
        "try:\n  TRAIN(epochs=6)\nexcept RuntimeError:\n  TRAIN(epochs=2)",
        "import glob\nTRAIN(epochs=6, resume=bool(glob.glob('runs/*/weights/last.pt')))",
        "settings = {'lr': 1}\nsettings['lr'] = 2\nTRAIN(epochs=6)",
        "from ultralytics.models.yolo.detect import DetectionTrainer\n"
        "class Mine(DetectionTrainer):\n  def get_model(self): pass\nTRAIN(epochs=6, trainer=Mine)",
    ],
)
def test_what_does_not_matter_leaves_the_curve_certain(body):
    write("epochs: 6\n", "hyp.yaml")
    write('{"epochs": 6}', "hyp.json")
    write("EPOCHS = 2 * 3\n", "settings.py")
    result = check(body)
    assert (result.status(), result.simulation.iterations, result.plan.uncertainties) == (0, 30, [])


def test_a_finding_points_into_the_file_of_settings():
    write("epochs: 6\noptimizer: SGD\nlr0: 1e-3\n", "hyp.yaml")
    found = findings(script("TRAIN(**yaml.safe_load(open('hyp.yaml')))"))
    assert [(f["file"], f["line"]) for f in found if f["crash"]] == [("hyp.yaml", 3)]


def test_a_keyword_that_the_settings_repeat_crashes():
    write("batch: 8\n", "hyp.yaml")
    result = check("TRAIN(**yaml.safe_load(open('hyp.yaml')))")
    assert "gets batch twice" in messages(result, "error")[0]


def test_the_environment_is_the_commands():
    body = "TRAIN(epochs=int(os.environ.get('EPOCHS', 2)))"
    assert check(body).simulation.iterations == 10
    assert check(body, "EPOCHS=6 python train.py").simulation.iterations == 30


def test_without_a_command_only_numbers_are_taken_from_the_environment(monkeypatch):
    monkeypatch.setenv("EPOCHS", "6")
    monkeypatch.setenv("TOKEN", "hunter2")
    file = script("TRAIN(epochs=int(os.getenv('EPOCHS')), optimizer='SGD')")
    assert lrviz.simulate(file, samples=20).iterations == 30
    output = said(cli("plot", script("TRAIN(optimizer=os.getenv('TOKEN'))"), "--no-file").output)
    assert "hunter2" not in output
    assert "the environment variable TOKEN" in output


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("n = int(input())\nTRAIN(epochs=n)", 4),
        ("n = 2\nif torch.cuda.is_available():\n  n = 6\nTRAIN(epochs=n)", 5),
        ("if input():\n  TRAIN(epochs=2)\nelse:\n  TRAIN(epochs=6)", 4),
    ],
)
def test_an_unknown_value_names_its_line_and_its_option(body, line):
    result = check(body)
    assert result.verdict().startswith(f"Cannot tell: train.py:{line}: `epochs` comes from")
    assert result.plan.obstacle.remedy == "pass --epochs N"
    assert check(body, epochs=3).simulation.iterations == 15


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("def slow(t):\n  for group in t.optimizer.param_groups:\n    group['lr'] /= 2", 6),
        ("def slow(t):\n  t.args.lrf = 1", 5),
        ("from hooks import slow", 2),
    ],
)
def test_a_callback_that_changes_the_schedule_is_named_by_its_line(body, line):
    write("def slow(trainer):\n  trainer.lf = None\n", "hooks.py")
    rest = "\nm = YOLO('yolo11n.pt')\nm.add_callback('x', slow)\nm.train(data='yard.yaml')"
    assert [each.span.line for each in check(body + rest).plan.uncertainties] == [line]


def test_every_stage_is_judged():
    result = check("TRAIN(epochs=6)\nTRAIN(epochs=2)\nTRAIN(epochs=2, lr=0.1)")
    assert (result.status(), result.simulation.iterations) == (1, 30)
    assert messages(result, "error")[0].startswith("in stage 3, there is no key 'lr'")


@pytest.mark.parametrize(
    ("model", "data", "status"),
    [
        ("runs/detect/train/weights/best.pt", "yard.yaml", 0),
        ("mine.pt", "yard.yaml", 1),
        ("yolo11n.pt", "other.yaml", 1),
    ],
)
def test_only_what_no_stage_writes_is_missing(model, data, status):
    assert check(f"TRAIN(epochs=6)\nYOLO('{model}').train(data='{data}')").status() == status


@pytest.mark.parametrize(("version", "is_ignored"), [("8.3.204", False), ("8.3.205", True)])
def test_an_older_release_keeps_the_first_stages_optimizer_for_the_second(version, is_ignored):
    script(
        "model = YOLO('yolo11n.pt')\n"
        "model.train(data='yard.yaml', optimizer='SGD')\n"
        "model.train(lr0=0.002)"
    )
    result = lrviz.check("python train.py", trainer_version=version, torch="2.5")
    assert ("lr0 has no effect" in " ".join(messages(result, "warning"))) == is_ignored


def test_each_stage_keeps_its_own_finding_on_a_key():
    result = check("TRAIN(lr0=0.003)\nTRAIN(lr0=0.001)")
    assert [finding.line for finding in result.findings if finding.key == "lr0"] == [4, 5]


def test_a_fault_in_a_fallback_is_a_warning():
    result = check("try:\n  TRAIN(epochs=6)\nexcept Exception:\n  TRAIN(epoch=6)")
    assert result.status() == 0
    assert messages(result, "warning")[0].startswith("in the fallback on line 7")


@pytest.mark.parametrize(
    "writes",
    [
        f"with open('made.yaml', 'w') as file:\n  yaml.dump({DATA}, file)",
        f"Path('made.yaml').write_text(yaml.safe_dump({DATA}, sort_keys=False))",
        f"with open('made.yaml', 'w') as file:\n  file.write({str(DATA)!r})",
    ],
)
def test_a_data_file_is_counted_as_the_script_writes_it(writes):
    write("train: stale\n", "made.yaml")
    body = f"{writes}\nYOLO('yolo11n.pt').train(data='made.yaml', epochs=6, batch=4)"
    assert check(body).simulation.iterations == 30


@pytest.mark.parametrize(
    ("before", "status"),
    [
        ("os.system('unzip data.zip')", 2),
        ("open('made.yaml', 'w').write(input())", 2),
        ("os.makedirs('runs')", 1),
    ],
)
def test_data_that_the_script_may_make_is_not_missing(before, status):
    assert check(f"{before}\nYOLO('yolo11n.pt').train(data='made.yaml')").status() == status


def test_paths_count_from_the_folder_that_the_script_goes_to():
    write(str(DATA | {"path": "."}), "yard/inner.yaml")
    body = "os.chdir('yard')\nYOLO('yolo11n.pt').train(data='%s', epochs=6, batch=4)"
    assert check(body % "inner.yaml").simulation.iterations == 30
    assert check(body % "yard.yaml").status() == 1


def test_a_script_that_gives_up_on_a_missing_file_is_reported():
    body = "if not os.path.exists('labels.zip'):\n  sys.exit(1)\nTRAIN(epochs=6, optimizer='SGD')"
    assert "exits here" in messages(check(body), "error")[0]
    assert check(body, samples=20).status() == 0
    assert lrviz.simulate("train.py", samples=20).iterations == 30


@pytest.mark.parametrize("search", ["glob('runs/*/last.pt')", "rglob('last.pt')"])
def test_the_one_checkpoint_that_a_search_finds_is_resumed(search):
    saved = {"epoch": 1, "optimizer": {}, "train_args": {"data": "yard.yaml", "epochs": 6}}
    with zipfile.ZipFile(write("", "runs/a/last.pt"), "w") as archive:
        archive.writestr("last/data.pkl", pickle.dumps(saved))
    result = check(f"YOLO(max(Path().{search}, key=os.path.getmtime)).train(resume=True)")
    assert (result.resumes_from, result.simulation.iterations) == ("runs/a/last.pt", 8)


def test_a_resume_does_not_hide_a_script_whose_data_is_elsewhere():
    body = "assert os.path.exists('far.yaml')\nif os.path.exists('last.pt'):\n"
    body += "  YOLO('last.pt').train(resume=True)\nelse:\n  TRAIN(epochs=6, optimizer='SGD')"
    assert lrviz.simulate(script(body), samples=20).iterations == 30


def test_weights_that_the_script_saves_are_not_missing():
    body = "YOLO('yolo11n.pt').save('mine.pt')\nYOLO('mine.pt').train(data='yard.yaml')"
    assert check(body).status() == 0


def test_a_loop_that_moves_files_makes_the_count_uncertain():
    body = "import shutil\nfor name in os.listdir('a'):\n  shutil.move(name, 'b')\nTRAIN(epochs=6)"
    assert [each.span.line for each in check(body).plan.uncertainties] == [6]
    assert check(body, samples=20).plan.uncertainties == []


def test_an_exception_before_the_training_is_named():
    body = "try:\n  n = 'hyp.yaml'['epochs']\n  TRAIN(epochs=n)\nexcept Exception:\n  pass"
    assert check(body).verdict().startswith("Cannot tell: train.py:5: this line raises TypeError")


def test_a_command_that_does_not_reach_the_training_gets_no_go():
    body = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--mode')\n"
    body += "def fit():\n  TRAIN(epochs=6)\nif p.parse_args().mode == 'fit':\n  fit()"
    assert check(body, "python train.py --mode fit").status() == 0
    assert check(body, "python train.py --mode show").status() == 2


@pytest.mark.parametrize(
    ("keywords", "known"),
    [
        # 0.02 × (1 − 0.99 × 9 / 10), and the same of auto's 0.01 / (4 + 1).
        (
            "batch=-1, optimizer='SGD', lr0=0.02",
            "SGD, with a rate that decays from 2e-2 to 2.18e-3",
        ),
        ("batch=0.7", "10 epochs of AdamW, with a rate that decays from 2e-3 to 2.18e-4"),
    ],
)
def test_without_the_batch_the_message_says_what_is_known(keywords, known):
    result = check(f"YOLO('yolo11n.pt').train(data='yard.yaml', epochs=10, {keywords})")
    assert result.status() == 2
    assert known in result.verdict()
    assert "--batch-size N" in result.plan.obstacle.remedy


def test_auto_is_not_named_where_the_batch_decides():
    body = "YOLO('yolo11n.pt').train(data='yard.yaml', batch=-1)"
    assert "depends on the number of steps" in check(body, samples=9000).verdict()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("TRAIN(**yaml.safe_load(open('hyp.yaml')))", "epochs is set in hyp.yaml"),
        ("TRAIN(epochs=2 * int(os.getenv('HALF', 30)))", "environment variable"),
    ],
)
def test_adapt_leaves_values_from_outside_alone(body, cause):
    write("epochs: 60\n", "hyp.yaml")
    result = cli("adapt", script(body), "--epochs", 120, "-o", "new.py")
    assert (result.exit_code, os.path.exists("new.py")) == (2, False)
    assert cause in said(result.stderr)


def test_the_settings_may_be_picked_by_the_scale_of_the_model():
    write("epochs: 6\n", "hyp_l.yaml")
    body = (
        "from ultralytics.nn.tasks import guess_model_scale\n"
        "scale = guess_model_scale('models/yoloe-v8l-seg.yaml')\n"
        "TRAIN(**yaml.safe_load(open(f'hyp_{scale}.yaml')))"
    )
    assert check(body).plan.schedule.iterations == 5 * 6


@pytest.mark.parametrize(
    ("base", "method", "is_certain"),
    [
        ("DetectionTrainer", "get_model", True),
        ("DetectionTrainer", "build_optimizer", False),
        ("OtherTrainer", "get_model", False),
    ],
)
def test_a_trainer_that_a_fork_adds_to_the_package_is_read(base, method, is_certain):
    write("", "ultralytics/__init__.py")
    classes = f"class Middle({base}):\n  def {method}(self): pass\nclass OwnTrainer(Middle): pass\n"
    write(classes, "ultralytics/own.py")
    result = check("from ultralytics.own import OwnTrainer\nTRAIN(epochs=6, trainer=OwnTrainer)")
    assert (not result.plan.uncertainties) == is_certain
