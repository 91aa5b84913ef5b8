# DINOv2, but for the giant model, whose MLP is gated.
include: parts/family.yaml
prefix: dinov2
settings:
  hidden_size: 768
  mlp_ratio: 4
  inner_size: {product: [$hidden_size, $mlp_ratio]}
  num_hidden_layers: 12
  num_attention_heads: 12
  patch_size: 14
  hidden_act: gelu
  layer_norm_eps: 1e-6
  hidden_dropout_prob: 0
  attention_probs_dropout_prob: 0
  drop_path_rate: 0
  initializer_range: 0.02
requires: {qkv_bias: true, use_swiglu_ffn: false}
blocks:
  embeddings:
    - conv: {name: patch_embeddings.projection, filters: $hidden_size, kernel: $patch_size, stride: $patch_size}
    - to_sequence
    - class_token: {name: cls_token}
    - position_embedding: {name: position_embeddings}
    - dropout: $hidden_dropout_prob
  encoder:
    - residual:
        - layer_norm: {name: norm1, eps: $layer_norm_eps}
        - attention: {name: attention, heads: $num_attention_heads, dropout: $attention_probs_dropout_prob}
        - layer_scale: {name: layer_scale1}
        - drop_path: $drop_path_rate
    - residual:
        - layer_norm: {name: norm2, eps: $layer_norm_eps}
        - dense: {name: mlp.fc1, units: $inner_size}
        - $hidden_act
        - dense: {name: mlp.fc2, units: $hidden_size}
        - layer_scale: {name: layer_scale2}
        - drop_path: $drop_path_rate
tasks:
  image-classification:
    class: Dinov2ForImageClassification
    head: classifier
    model:
      - embeddings: {name: dinov2.embeddings}
      - encoder: {name: dinov2.encoder.layer.0, repeat: $num_hidden_layers}
      - layer_norm: {name: dinov2.layernorm, eps: $layer_norm_eps}
      - concat: [[first], [global_avg_pool: {without_first: true}]]
      - dense: {name: classifier, units: $classes, init: $initializer_range, lr_scale: $head_lr_scale}
tensors:
  cls_token.weight: {from: cls_token, leading_axes: 2}
  position_embeddings.weight: {from: position_embeddings, leading_axes: 1, resample: true}
  in_proj_weight: [attention.query.weight, attention.key.weight, attention.value.weight]
  in_proj_bias: [attention.query.bias, attention.key.bias, attention.value.bias]
  out_proj.weight: output.dense.weight
  out_proj.bias: output.dense.bias
  gamma: lambda1
unused: [mask_token]
exported: {use_mask_token: false}
