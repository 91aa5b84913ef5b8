# Fine-tunes DistilGPT-2 to write Shakespeare.
# Afterwards:
#     trainer generate runs/shakespeare_distilgpt2-1 --prompt ROMEO: --top-p 0.9
data: {type: text, source: shakespeare, context: 128, val: 0.02}
model: auto
weights: hf:distilbert/distilgpt2
optimizer: {type: adamw, lr: 2e-4, weight_decay: 0.01, decay: weights, clip_norm: 1}
schedule: {type: linear, warmup: 5%}
batch_size: 8
epochs: 1
validate_every: 25%
