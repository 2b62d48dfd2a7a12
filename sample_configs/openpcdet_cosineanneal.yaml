# A linear warm-up, then a cosine that steps down once an epoch.
#   lrviz plot sample_configs/openpcdet_cosineanneal.yaml --samples 3712

OPTIMIZATION:
    BATCH_SIZE_PER_GPU: 4
    NUM_EPOCHS: 12

    OPTIMIZER: adam_cosineanneal
    LR: 0.0001
    WARMUP_ITER: 500       # rises from LR / 3
    MOMS: [0.9, 0.8]
    PCT_START: 0.4         # here it shapes only the momentum
    WEIGHT_DECAY: 0.01
    GRAD_NORM_CLIP: 35
    DECAY_STEP_LIST: []    # no effect, but the trainer crashes without it
