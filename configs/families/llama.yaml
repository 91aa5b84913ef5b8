# Llama, and models of its shape such as SmolLM2. Scaled rotary positions are refused.
include: parts/family.yaml
prefix: model
settings:
  hidden_size: 4096
  intermediate_size: 11008
  num_hidden_layers: 32
  num_attention_heads: 32
  num_key_value_heads: $num_attention_heads
  head_dim: null
  max_position_embeddings: 2048
  rope_theta: {default: 10000, keys: [rope_parameters.rope_theta, rope_theta]}
  hidden_act: silu
  rms_norm_eps: 1e-6
  attention_bias: false
  mlp_bias: false
  attention_dropout: 0
  initializer_range: 0.02
  tie_word_embeddings:
    default: false
    choices:
      true: [dense: {name: lm_head, units: $classes, bias: false, tie: model.embed_tokens}]
      false: [dense: {name: lm_head, units: $classes, bias: false}]
requires:
  rope_parameters.rope_type: default
  rope_parameters.partial_rotary_factor: 1
  rope_scaling.rope_type: default
  rope_scaling.type: default
longest_text: max_position_embeddings
blocks:
  decoder:
    - residual:
        - rms_norm: {name: input_layernorm, eps: $rms_norm_eps}
        - attention:
            name: self_attn
            heads: $num_attention_heads
            key_heads: $num_key_value_heads
            head_size: $head_dim
            bias: $attention_bias
            causal: true
            position: rotary
            rotary_base: $rope_theta
            dropout: $attention_dropout
    - residual:
        - rms_norm: {name: post_attention_layernorm, eps: $rms_norm_eps}
        - multiply:
            - [dense: {name: mlp.gate_proj, units: $intermediate_size, bias: $mlp_bias}, $hidden_act]
            - [dense: {name: mlp.up_proj, units: $intermediate_size, bias: $mlp_bias}]
        - dense: {name: mlp.down_proj, units: $hidden_size, bias: $mlp_bias}
  body:
    - embedding: {name: embed_tokens, size: $hidden_size}
    - decoder: {name: layers.0, repeat: $num_hidden_layers}
    - rms_norm: {name: norm, eps: $rms_norm_eps}
tasks:
  text-generation:
    class: LlamaForCausalLM
    model: [body: {name: model}, $tie_word_embeddings]
  text-classification:
    class: LlamaForSequenceClassification
    head: score
    model:
      - body: {name: model}
      - last
      - dense: {name: score, units: $classes, bias: false, init: $initializer_range, lr_scale: $head_lr_scale}
tensors:
  in_proj_weight:
    from: [q_proj.weight, k_proj.weight, v_proj.weight]
    shares: &heads [$num_attention_heads, $num_key_value_heads, $num_key_value_heads]
  in_proj_bias: {from: [q_proj.bias, k_proj.bias, v_proj.bias], shares: *heads}
  out_proj.weight: o_proj.weight
  out_proj.bias: o_proj.bias
unused: [rotary_emb.inv_freq]
