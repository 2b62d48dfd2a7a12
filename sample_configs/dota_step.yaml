# Faster R-CNN for DOTA: a flat warm-up, then step decay.
#   lrviz plot sample_configs/dota_step.yaml --samples 1000 --batch-size 4

TRAIN:
  lr: 0.0005
  lr_step: '45,52'     # epochs, as text: a bare 45 crashes the trainer
  lr_factor: 0.1
  warmup: true
  warmup_lr: 0.00005   # held, not ramped
  warmup_step: 1000    # lasts 999 iterations
  begin_epoch: 0
  end_epoch: 60
