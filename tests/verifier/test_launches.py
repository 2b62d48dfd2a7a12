"""Sequences of OpenPCDet launches, logged from formulas written out by hand."""

import json
import math
import re
from pathlib import Path

from support import DATA, cli, openpcdet, said, write


def launch(minute, rate, start=0, stop=None, epoch=0, batch=4, epochs=6, **keys):
    """Writes a log as the loop of train_utils.py does, for a formula of (iteration, total)."""
    template = next((DATA / "runs/openpcdet/head-resumed").glob("*50.log")).read_text()
    text = template.partition("Train: ")[0].rpartition("\n")[0].replace("07:00", f"07:{minute:02}")
    text = re.sub(
        r"epochs  +6", f"epochs  {epochs}", text.replace("size       4", f"size  {batch}")
    )
    text = (
        re.sub(r"checkpoint_epoch_\d", "latest_model", text)
        if start
        else re.sub(".*==>.*", "", text)
    )
    for name, value in keys.items():
        text = re.sub(rf"(OPTIMIZATION\.{name}: ).*", rf"\g<1>{value}", text)
    length = math.ceil(250 / batch)
    t = start
    for e in range(epoch, epochs):
        for i in range(first := t % length, length):
            if t == stop:
                return write(text + "\n", f"run/train_{minute}.log")
            if (t + 1) % 50 == 0 or i in (first, length - 1):
                text += f"\nTrain: {e + 1}/{epochs} (0%) [{i}/{length} (0%)]  Loss: 1  "
                text += f"LR: {rate(t, length * epochs):.3e}  Time cost: 0  Acc_iter {t + 1}  "
            t += 1
    return write(text + "\n**End training\n", f"run/train_{minute}.log")


def one_cycle(t, total):
    peak = int(0.4 * total)
    if t < peak:
        return anneal(3e-4, 3e-3, t / peak)
    return anneal(3e-3, 3e-8, (t - peak) / (total - peak))


def anneal(first, last, progress):
    return last + (first - last) * (1 + math.cos(math.pi * progress)) / 2


def test_four_launches_are_followed_through_checkpoints_inside_an_epoch():
    launch(1, one_cycle, stop=45)
    launch(2, one_cycle, start=30, stop=160)
    launch(3, one_cycle, start=155, epoch=2, stop=210, batch=8)
    launch(4, one_cycle, start=200, epoch=4, batch=8)
    text = said(cli("verify", "run").stdout)
    assert "match: " in text
    assert "iterations 200 to 255, finished" in text
    assert re.findall(r"\[(resume-.*?)\]: in launch (\d)", text) == [
        ("resume-changes-schedule", "3")
    ]
    before, after = (f"{one_cycle(155, total):.3e}".replace("e-0", "e-") for total in (378, 192))
    assert f"jumps from {before} to {after}; the run stops 64 iterations past" in text


def test_a_scheduler_stepped_at_another_moment_is_named():
    launch(1, lambda t, total: one_cycle(t + 1, total))
    assert "the logged rates are 1 iteration ahead of the schedule" in said(
        cli("verify", "run").stdout
    )


def test_a_fork_that_keeps_its_schedule_over_a_resume_is_named():
    launch(1, one_cycle, stop=130)
    launch(2, lambda t, total: one_cycle(t, 378), start=126, epoch=2, batch=8)
    assert "went on with the schedule of the launch before" in said(cli("verify", "run").stdout)


def test_sgd_on_a_patched_trainer_keeps_the_checkpoints_rate():
    def steps(t, total):
        return 0.003 * 0.1 ** (t >= 4 * 63)

    keys = {"OPTIMIZER": "sgd", "DECAY_STEP_LIST": "[4]"}
    launch(1, steps, stop=130, **keys)
    launch(2, steps, start=126, epoch=2, stop=200, LR=0.01, **keys)
    launch(3, steps, start=189, epoch=3, LR=0.01, **keys)
    result = cli("verify", "run")
    assert (result.exit_code, "crash" in result.output) == (0, False)
    assert "the checkpoint resets LR to 0.003" in said(result.stdout)


def bars(start, stop):
    """What tqdm shows of these iterations of 63 × 6."""
    return "".join(
        f"\rtrain: 2%| | {t % 63 + 1}/63 [00:01<00:01, 2.1it/s, total_it={t + 1}]"
        f"\repochs: 0%| | 0/6 [00:01<?, ?it/s, loss=1, lr={one_cycle(t, 378):.3g}, d_time=0]"
        for t in range(start, stop)
    )


def verdict(*args):
    return json.loads(cli("verify", *args, "--format", "json").stdout)


def test_a_checkpoint_saved_on_an_epochs_last_iteration_repeats_that_epoch():
    """latest_model.pth then holds epoch 1 and iteration 126, so five epochs are still to come."""
    log = Path(launch(1, one_cycle, start=126, epoch=1, stop=126))
    log.write_text(f"{log.read_text()}{bars(126, 441)}\n**End training\n")
    answer = verdict("run")
    (only,) = answer["launches"]
    assert (answer["verdict"], answer["checked"]) == ("match", 315)
    assert (only["resumed_at_epoch"], only["last_iteration"]) == (1, 440)


def test_an_epoch_repeated_by_a_resume_is_reported_beside_the_first_launch_too():
    launch(1, one_cycle, stop=127)
    launch(2, one_cycle, start=126, epoch=1)
    assert "stops 63 iterations past the end" in said(cli("verify", "run").stdout)


def pasted_lines():
    lines = Path(launch(1, one_cycle)).read_text().splitlines(keepends=True)
    Path("run/train_1.log").unlink()
    return "".join([line for line in lines if "Acc_iter" in line][8:12])


def test_pasted_lines_show_no_resume():
    write(pasted_lines(), "paste.txt")
    refusal = cli("verify", "paste.txt")
    assert (refusal.exit_code, "put the config's YAML" in said(refusal.stderr)) == (2, True)
    write(openpcdet(NUM_EPOCHS=6, PCT_START=0.4))
    answer = verdict("paste.txt")
    (only,) = answer["launches"]
    assert (answer["verdict"], answer["checked"], answer["findings"]) == ("match", 4, [])
    assert (only["resumed_at_epoch"], only["iterations_per_epoch"]) == (None, 63)
    write(openpcdet(NUM_EPOCHS=6, PCT_START=0.3))
    assert verdict("paste.txt")["verdict"] == "mismatch"


def test_pasted_progress_bars_are_checked_against_the_config_beside_them():
    write(openpcdet(NUM_EPOCHS=6, PCT_START=0.4))
    answer = verdict(write(f"{bars(200, 205)}\n", "paste.txt"))
    assert (answer["verdict"], answer["checked"]) == ("match", 5)


def test_processes_that_share_a_file_are_one_launch():
    log = Path(launch(1, one_cycle, start=126, epoch=2))
    lines = log.read_text().splitlines(keepends=True)
    late = ["", "", "", *lines]
    log.write_text("".join(a + b for a, b in zip([*lines, "", "", ""], late, strict=True)))
    answer = verdict("run")
    (only,) = answer["launches"]
    assert (answer["verdict"], answer["findings"]) == ("match", [])
    assert (only["resumed_at_epoch"], only["finished"]) == (2, True)


def test_rates_in_an_unknown_form_are_not_called_no_data():
    log = Path(launch(1, one_cycle))
    log.write_text(log.read_text().replace("Acc_iter", "step"))
    result = cli("verify", "run")
    assert result.exit_code == 2
    assert "has a rate in a form that lrviz does not know" in said(result.stderr)
