description: EfficientNet, fine-tuned, with patch and case quality control (Steinbuss et al. 2021)
tile:
  mpp: 0.2532  # 100 microns in 395 pixels
  size: 395
model:
  backbone: efficientnet_b3
  input: pretrained
  features: last
  frozen: false
  pooling: vote
train:
  epochs: 50
  batch_size:
    efficientnet_b0: 256
    efficientnet_b1: 128
    efficientnet_b2: 128
    efficientnet_b3: 64
    efficientnet_b4: 16
    other: 8
  learning_rate:
    efficientnet_b0: 1.0e-6
    efficientnet_b1: 1.0e-5
    efficientnet_b2: 9.0e-6
    efficientnet_b3: 8.0e-6
    efficientnet_b4: 6.0e-6
    other: 6.0e-6
  optimizer: adam
  keep: best_accuracy
  balance: false
  max_tiles_per_case: null
split:
  folds: 1
  test: 0.2
  validation: 0.2
decision:
  # The study trained five classes and reported three:
  # merge: {LN: [LN lung, LN colon, LN pancreas]}
  calibrate: false
  patch_threshold: auto
  case_threshold: auto
