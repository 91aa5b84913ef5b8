# The Vision Transformer.
include: parts/family.yaml
prefix: vit
vars: {drop_path: 0}
settings:
  hidden_size: 768
  intermediate_size: 3072
  num_hidden_layers: 12
  num_attention_heads: 12
  patch_size: 16
  hidden_act: gelu
  layer_norm_eps: 1e-12
  hidden_dropout_prob: 0
  attention_probs_dropout_prob: 0
  initializer_range: 0.02
requires: {qkv_bias: true}
blocks:
  embeddings:
    - conv: {name: patch_embeddings.projection, filters: $hidden_size, kernel: $patch_size, stride: $patch_size}
    - to_sequence
    - class_token: {name: cls_token}
    - position_embedding: {name: position_embeddings}
    - dropout: $hidden_dropout_prob
  encoder:
    - residual:
        - layer_norm: {name: layernorm_before, eps: $layer_norm_eps}
        - attention: {name: attention, heads: $num_attention_heads, dropout: $attention_probs_dropout_prob}
        - dropout: $hidden_dropout_prob
        - drop_path: $drop_path
    - residual:
        - layer_norm: {name: layernorm_after, eps: $layer_norm_eps}
        - dense: {name: intermediate.dense, units: $intermediate_size}
        - $hidden_act
        - dense: {name: output.dense, units: $hidden_size}
        - dropout: $hidden_dropout_prob
        - drop_path: $drop_path
tasks:
  image-classification:
    class: ViTForImageClassification
    head: classifier
    model:
      - embeddings: {name: vit.embeddings}
      - encoder: {name: vit.encoder.layer.0, repeat: $num_hidden_layers}
      - first
      - layer_norm: {name: vit.layernorm, eps: $layer_norm_eps}
      - dense: {name: classifier, units: $classes, init: $initializer_range, lr_scale: $head_lr_scale}
tensors:
  cls_token.weight: {from: cls_token, leading_axes: 2}
  position_embeddings.weight: {from: position_embeddings, leading_axes: 1, resample: true}
  in_proj_weight: [attention.query.weight, attention.key.weight, attention.value.weight]
  in_proj_bias: [attention.query.bias, attention.key.bias, attention.value.bias]
  out_proj.weight: output.dense.weight
  out_proj.bias: output.dense.bias
unused: [pooler.dense.weight, pooler.dense.bias, mask_token]
