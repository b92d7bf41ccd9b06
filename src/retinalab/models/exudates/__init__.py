"""The exudate detector: a disc U-Net and a pixel SVM, built on the stages in `imaging.exudates`."""
