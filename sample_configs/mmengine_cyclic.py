# MMEngine, the cyclic recipe of MMDetection3D: the rate goes up and down, and Adam's β1 opposite.
#   lrviz plot sample_configs/mmengine_cyclic.py --samples 3712

model = dict(type='VoxelNet')

train_dataloader = dict(
    batch_size=6,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(type='RepeatDataset', times=2, dataset=dict(type='KittiDataset')))

lr = 0.0018  # a child that sets lr again changes nothing below
turn, max_epochs = 16, 40

train_cfg = dict(by_epoch=True, max_epochs=max_epochs)
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=lr, betas=(0.95, 0.99)))

# Written in epochs, and stepped on every iteration.
up = dict(begin=0, end=turn, convert_to_iter_based=True)
down = dict(begin=turn, end=max_epochs, convert_to_iter_based=True)

param_scheduler = [
    dict(type='CosineAnnealingLR', eta_min=lr * 10, **up),  # eta_min is the target, be it higher
    dict(type='CosineAnnealingLR', eta_min=lr * 1e-4, **down),
    dict(type='CosineAnnealingMomentum', eta_min=0.85, **up),  # a value, not a ratio
    dict(type='CosineAnnealingMomentum', eta_min=0.95, **down),
]
