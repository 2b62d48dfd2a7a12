# MMRotate 0.3.4 (mmcv 1.x): a linear warm-up, then step decay. The usual "1x" recipe.
#   lrviz plot sample_configs/mmcv_step.py --samples 12800

data = dict(
    samples_per_gpu=2,
    train=dict(type='DOTADataset'))

optimizer = dict(type='SGD', lr=0.0025, momentum=0.9, weight_decay=0.0001)
optimizer_config = dict(grad_clip=dict(max_norm=35, norm_type=2))

lr_config = dict(
    policy='step',
    warmup='linear',
    warmup_iters=500,     # iterations, whatever the policy counts
    warmup_ratio=1 / 3,   # of lr, at the first iteration
    step=[8, 11])         # finished epochs: a list of whole numbers, never a tuple

runner = dict(type='EpochBasedRunner', max_epochs=12)
