"""The schedules that OpenPCDet, PointRCNN and Det3D share."""
