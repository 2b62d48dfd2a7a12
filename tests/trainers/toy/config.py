"""What the toy trainer reads from a config such as `toy: {lr: 0.1, batch: 4, epochs: 10}`."""

from lrviz.trainers.toy.curve import Settings

from lrviz.config import Document, Node
from lrviz.trainers.common import Launch, Rate, Reader, Reading, Resume, Tree, value_of
from lrviz.trainers.common.config.length import one_epoch, read_batch, read_epochs


def recognises(root: Node) -> bool:
    return root.find("toy") is not None


def load(document: Document, launch: Launch) -> Tree:
    return Tree(document, document.root)


def read(
    keys: Reader, launch: Launch, traits: None, resume: Resume[Settings] | None
) -> Reading[Settings]:
    gpus = value_of(launch.gpus) or 1
    batch = read_batch(keys, launch, "toy.batch", gpus)
    epochs = read_epochs(keys, launch, "toy.epochs")
    epoch = one_epoch(keys, launch, batch, "pass --samples N")
    lr = keys.number("toy.lr")
    if lr is not None:
        keys.note(Rate("toy.lr", lr))  # also where there is no curve, as in most audits
    if epochs is None or epoch is None or lr is None:
        return Reading(version="1.0")  # the reads have reported why
    return Reading(version="1.0", mode="linear", settings=Settings(lr), length=epoch.times(epochs))
