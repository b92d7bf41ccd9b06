"""The exudate detector: a disc U-Net and a pixel SVM round the stages in `imaging.exudates`."""
