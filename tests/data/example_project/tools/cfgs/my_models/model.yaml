CLASS_NAMES: [Car, Pedestrian]

DATA_CONFIG:
    DATASET: KittiDataset
    DATA_PATH: ../data/kitti
    INFO_PATH:
        train: [kitti_infos_train.pkl]
        test: [kitti_infos_val.pkl]

MODEL:
    NAME: PointPillar

OPTIMIZATION:
    BATCH_SIZE_PER_GPU: 4
    NUM_EPOCHS: 6

    OPTIMIZER: adam_onecycle
    LR: 0.003
    WEIGHT_DECAY: 0.01
    MOMS: [0.95, 0.85]
    PCT_START: 0.4
    DIV_FACTOR: 10
    DECAY_STEP_LIST: []
    GRAD_NORM_CLIP: 10
