# What the files in families/ share. An activation's name in a config.json is a layer, or one of these blocks.
vars:
  head_lr_scale: 1
blocks:
  gelu_new: [gelu: tanh]
  gelu_fast: [gelu: tanh]
  gelu_pytorch_tanh: [gelu: tanh]
  gelu_python: [gelu]
  swish: [silu]
