# Step decay, with sgd or adam. Both crash on OpenPCDet since May 2023, so name an older one:
#   lrviz plot sample_configs/openpcdet_step.yaml --samples 3712 --trainer-version 0.5.2

OPTIMIZATION:
    BATCH_SIZE_PER_GPU: 4
    NUM_EPOCHS: 50

    OPTIMIZER: sgd
    LR: 0.01
    MOMENTUM: 0.9
    DECAY_STEP_LIST: [35, 45]  # epochs
    LR_DECAY: 0.1
    LR_CLIP: 0.0000001         # a floor
    LR_WARMUP: False           # True crashes the trainer
    WEIGHT_DECAY: 0.0001
    GRAD_NORM_CLIP: 10
