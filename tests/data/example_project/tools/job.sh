#!/bin/bash
#SBATCH --gres=gpu:1
for lr in 0.001 0.003; do
    python train.py --cfg_file cfgs/my_models/model.yaml \
        --extra_tag sweep --set OPTIMIZATION.LR $lr
done
