description: Gated attention over frozen ConvNeXt-Tiny features (Gupta et al. 2024)
tile:
  mpp: 0.25
  size: 256
  min_nuclei: 11
model:
  backbone: convnext_tiny
  input: pretrained
  features: last
  frozen: true
  pooling: attention
  attention:
    branches: per_class
    projection: 512
    width: 256
    dropout: 0.1
    instance_loss: 0.0
train:
  epochs: 200
  learning_rate: 0.0002
  optimizer: adamw
  momentum: 0.9
  weight_decay: 0.00004
  keep: best_loss
  patience: 20
  balance: false
  max_tiles_per_case: null
  views: 2
  augment:
    flips: true
    rotation: 180
    scale: 0.1
    stain: 0.2
split:
  folds: 3
  method: holdout
  test: 0.15
  validation: 0.15
