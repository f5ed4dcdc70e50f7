description: Fine-tunes an ImageNet backbone with AdamW, a cosine schedule and augmentation
model:
  backbone: resnet18
  input: pretrained
  frozen: false
train:
  epochs: 8
  batch_size: 32
  learning_rate:
    # The transformers and ConvNeXt have no BatchNorm, and are upset by a rate that suits it.
    resnet18: 0.0005
    resnet34: 0.0005
    resnet50: 0.0005
    regnety_032: 0.0005
    efficientnet_b0: 0.0005
    efficientnet_b1: 0.0005
    efficientnet_b2: 0.0005
    efficientnet_b3: 0.0005
    other: 0.0001
  schedule: cosine
  optimizer: adamw
  weight_decay: 0.01
  keep: last
  augment:
    flips: true
    stain: 0.3
    colour: 0.2
