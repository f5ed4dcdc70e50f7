"""Network families. Layers carry timm's parameter names, so one loader serves them all."""
