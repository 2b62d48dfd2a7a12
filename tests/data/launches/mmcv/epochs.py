model = dict(type='RetinaNet', backbone=dict())
data = dict(
    samples_per_gpu=4,
    workers_per_gpu=0,
    train=dict(type='CocoDataset', data_root='data', ann_file='train.json',
               classes=('forklift', 'person'), pipeline=[]),
    val=dict(),
    test=dict())
optimizer = dict(type='SGD', lr=0.02, momentum=0.9)
optimizer_config = dict(grad_clip=None)
lr_config = dict(policy='CosineAnnealing', by_epoch=False, min_lr=0,
                 warmup='linear', warmup_iters=10, warmup_ratio=0.1)
runner = dict(type='EpochBasedRunner', max_epochs=6)
auto_scale_lr = dict(enable=False, base_batch_size=4)
checkpoint_config = dict(interval=3)
log_config = dict(interval=1000, hooks=[])
dist_params = dict()
log_level = 'ERROR'
load_from = None
resume_from = None
workflow = [('train', 1)]
