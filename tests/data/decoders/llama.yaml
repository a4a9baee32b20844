# Llama's block, small.
input: [12]
batch: 4
training:
  optimiser: {type: adamw, rate: 0.01, weight_decay: 0.1}
  clip_norm: 1
layers:
  - {name: words, type: embedding, vocabulary: 50, units: 48}
  - name: block
    type: repeat
    times: 2
    layers:
      - name: attend
        type: residual
        layers:
          - {name: norm, type: rms-norm}
          - {name: attention, type: rotary-attention, heads: 6, kv_heads: 2, theta: 50000, stretch: 8}
      - name: mlp
        type: residual
        layers:
          - {name: norm, type: rms-norm}
          - {name: swiglu, type: swiglu, units: 64}
  - {name: norm, type: rms-norm}
  - {name: logits, type: dense, units: 50, tied: true, bias: false}
