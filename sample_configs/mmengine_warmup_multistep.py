# MMEngine, the "1x" recipe of MMRotate and MMDetection: a linear warm-up, then two decays.
#   lrviz plot sample_configs/mmengine_warmup_multistep.py --samples 12800

model = dict(type='RetinaNet')

train_dataloader = dict(
    batch_size=2,  # on each GPU
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(type='DOTADataset'))

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=12)

optim_wrapper = dict(
    optimizer=dict(type='SGD', lr=0.0025, momentum=0.9, weight_decay=0.0001),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))  # a second curve

param_scheduler = [
    # Without by_epoch=False, this would last 500 epochs.
    dict(type='LinearLR', start_factor=1 / 3, by_epoch=False, begin=0, end=500),
    # The milestones count from begin, and neither they nor end follow max_epochs.
    dict(type='MultiStepLR', milestones=[8, 11], gamma=0.1, begin=0, end=12),
]
