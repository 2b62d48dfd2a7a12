_base_ = 'epochs.py'
runner = dict(_delete_=True, type='IterBasedRunner', max_iters=60)
checkpoint_config = dict(interval=30, by_epoch=False)
