"""Network families. Layers carry timm's parameter names, so one loader serves them all.

Each builder takes normalised pixels and returns the feature map of every stage, then the
pooled feature vector.
"""
