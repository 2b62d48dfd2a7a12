# Four edits that people really make. None does what it seems to.
#   lrviz audit sample_configs/typical_mistakes.yaml

CLASS_NAMES: ['Car']
DATA_CONFIG:
    DATASET: 'KittiDataset'
MODEL:
    NAME: PointPillar

OPTIMIZATION:
    BATCH_SIZE_PER_GPU: 4
    NUM_EPOCHS: 80
    OPTIMIZER: adam_onecycle
    LR: 3e-3
    DIV_FACTOR: 10
    PCT_START: 0.4
    PCT_STRAT: 0.1
    MOMS: [0.95, 0.85]
    WEIGHT_DECAY: 0.01
    GRAD_NORM_CLIP: 10
    DECAY_STEP_LIST: [50, 70]
    LR_WARMUP: True
    MOMENTUM: 0.9
    LR_DECAY: 0.1
