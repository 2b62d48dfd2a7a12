from torch.utils.data import DataLoader, DistributedSampler

from .kitti.kitti_dataset import KittiDataset

DATASETS = {"KittiDataset": KittiDataset}


def build_dataloader(dataset_cfg, batch_size, is_distributed, training=True):
    infos = dataset_cfg.INFO_PATH["train" if training else "test"]
    frames = DATASETS[dataset_cfg.DATASET](dataset_cfg.DATA_PATH, infos)
    sampler = DistributedSampler(frames) if is_distributed else None
    return DataLoader(frames, batch_size, sampler=sampler, drop_last=False)
