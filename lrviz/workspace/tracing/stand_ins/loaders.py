"""torch.utils.data, as far as it bears on the length of an epoch."""

from typing import Any

from lrviz.workspace.tracing.stand_ins.primitives import given, record, size_of, unknown


def _divide(count: Any, size: Any, drop_last: Any) -> Any:
    # Count the batches of `size` in `count` samples. `drop_last` leaves out a partial one.
    return count // size if drop_last else (count + size - 1) // size


class Sampler:
    def __init__(self, data_source: Any = None):
        pass


class SequentialSampler(Sampler):
    def __init__(self, data_source: Any):
        self.data_source = data_source

    def __len__(self) -> Any:
        return size_of(self.data_source)


class RandomSampler(Sampler):
    def __init__(
        self,
        data_source: Any,
        replacement: bool = False,
        num_samples: Any = None,
        generator: Any = None,
    ):
        self.data_source = data_source
        self.num_samples = size_of(data_source) if num_samples is None else num_samples

    def __len__(self) -> Any:
        return self.num_samples


class SubsetRandomSampler(SequentialSampler):
    def __init__(self, indices: Any, generator: Any = None):
        super().__init__(indices)


class WeightedRandomSampler(RandomSampler):
    def __init__(self, weights: Any, num_samples: Any, *others: Any, **named: Any):
        self.num_samples = num_samples


class DistributedSampler(Sampler):
    # Gives each process an equal share of the dataset. There is one process per GPU.

    def __init__(
        self,
        dataset: Any,
        num_replicas: Any = None,
        rank: Any = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ):
        self.dataset = dataset
        self.num_replicas = given("gpus") if num_replicas is None else num_replicas
        self.rank = 0
        self.num_samples = _divide(size_of(dataset), self.num_replicas, drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def __len__(self) -> Any:
        return self.num_samples

    def set_epoch(self, epoch: Any) -> None:
        pass


class BatchSampler(Sampler):
    def __init__(self, sampler: Any, batch_size: Any, drop_last: bool):
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __len__(self) -> Any:
        return _divide(len(self.sampler), self.batch_size, self.drop_last)


class DataLoader:
    # Counts its batches as torch does, and records them as a "loader" event.

    def __init__(
        self,
        dataset: Any,
        batch_size: Any = 1,
        shuffle: Any = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: Any = 0,
        collate_fn: Any = None,
        pin_memory: Any = False,
        drop_last: Any = False,
        *others: Any,
        **named: Any,
    ):
        self.dataset = dataset
        self.batch_size = batch_size if batch_sampler is None else None
        self.drop_last = drop_last
        self.sampler = SequentialSampler(dataset) if sampler is None else sampler
        if batch_sampler is None:
            # Without a batch size, each sample is a batch.
            size = 1 if batch_size is None else batch_size
            batch_sampler = BatchSampler(self.sampler, size, drop_last)
        self.batch_sampler = batch_sampler
        self.batches = len(batch_sampler)
        record(
            "loader",
            batches=self.batches,
            batch_size=getattr(batch_sampler, "batch_size", unknown("the size of a batch")),
            drops_last=getattr(batch_sampler, "drop_last", False),
        )

    def __len__(self) -> Any:
        return self.batches
