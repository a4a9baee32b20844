title: Llama 3.1 8B
source: meta-pytorch/torchtune bd2a0fc7c, torchtune/models/llama3_1/_model_builders.py
input: [512]
batch: 1
training:
  optimiser: {type: adamw, rate: 0.0003, beta2: 0.95, weight_decay: 0.1}
  clip_norm: 1
layers:
  - {name: words, type: embedding, vocabulary: 128256, units: 4096}
  - name: block
    type: repeat
    times: 32
    layers:
      - name: attend
        type: residual
        layers:
          - {name: norm, type: rms-norm}
          - name: attention
            type: rotary-attention
            heads: 32
            kv_heads: 8
            theta: 500000
            stretch: 8
      - name: mlp
        type: residual
        layers:
          - {name: norm, type: rms-norm}
          - {name: swiglu, type: swiglu, units: 14336}
  - {name: norm, type: rms-norm}
  - {name: logits, type: dense, units: 128256, bias: false}
