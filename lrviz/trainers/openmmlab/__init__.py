"""What OpenMMLab's two trainers, MMEngine and mmcv 1.x, have in common."""
