# YOLO-OBB on DOTA tiles, for `yolo train cfg=...`. The optimizer is left to the trainer.
#   lrviz plot sample_configs/ultralytics_obb.yaml --samples 15749 --trainer-version 8.4.190

task: obb
model: yolo11n-obb.pt
data: DOTAv1.yaml      # 15 classes; for a data file that lrviz cannot find, pass --classes
imgsz: 1024

epochs: 40             # with 41, auto would pick MuSGD at 19 times the rate
batch: 16              # the total over all GPUs
optimizer: auto
lr0: 0.005             # auto ignores this
lrf: 0.01              # the decay heads for this share of the base rate
cos_lr: true
warmup_epochs: 3
