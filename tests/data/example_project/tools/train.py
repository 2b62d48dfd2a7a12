"""A small stand-in for OpenPCDet's training script. lrviz reads it, and nothing runs it."""

import argparse
import glob
import os
from pathlib import Path

import torch
from pcdet.config import cfg, cfg_from_list, cfg_from_yaml_file
from pcdet.datasets import build_dataloader
from pcdet.models import build_network
from train_utils.optimization import build_optimizer, build_scheduler
from train_utils.train_utils import train_model


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cfg_file")
    parser.add_argument("--batch_size", type=int)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--extra_tag", default="default")
    parser.add_argument("--ckpt")
    parser.add_argument("--pretrained_model")
    parser.add_argument("--launcher", default="none")
    parser.add_argument("--set", dest="set_cfgs", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    cfg_from_yaml_file(args.cfg_file, cfg)
    if args.set_cfgs:
        cfg_from_list(args.set_cfgs, cfg)

    gpus = 1 if args.launcher == "none" else torch.cuda.device_count()
    batch = args.batch_size // gpus if args.batch_size else cfg.OPTIMIZATION.BATCH_SIZE_PER_GPU
    epochs = args.epochs or cfg.OPTIMIZATION.NUM_EPOCHS
    group = "/".join(args.cfg_file.split("/")[1:-1])
    ckpt_dir = cfg.ROOT_DIR / "output" / group / Path(args.cfg_file).stem / args.extra_tag / "ckpt"

    loader = build_dataloader(cfg.DATA_CONFIG, batch, gpus > 1)
    model = build_network(cfg.MODEL, cfg)
    optimizer = build_optimizer(model, cfg.OPTIMIZATION)
    if args.pretrained_model:
        model.load_params_from_file(args.pretrained_model)
    it = 0
    start_epoch = 0
    if args.ckpt:
        it, start_epoch = model.load_params_with_optimizer(args.ckpt, optimizer=optimizer)
    else:
        saved = glob.glob(str(ckpt_dir / "*.pth"))
        if saved:
            saved.sort(key=os.path.getmtime)
            it, start_epoch = model.load_params_with_optimizer(saved[-1], optimizer=optimizer)
    scheduler = build_scheduler(optimizer, len(loader), epochs, cfg.OPTIMIZATION)
    train_model(model, optimizer, loader, scheduler, start_epoch, epochs, it)


if __name__ == "__main__":
    main()
