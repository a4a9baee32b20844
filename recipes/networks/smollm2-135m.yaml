title: SmolLM2 135M
source: config.json of Hugging Face's HuggingFaceTB/SmolLM2-135M-Instruct
input: [1024]
batch: 4
training:
  optimiser: {type: adamw, rate: 0.0003, beta2: 0.95, weight_decay: 0.1}
  clip_norm: 1
layers:
  - {name: words, type: embedding, vocabulary: 49152, units: 576}
  - name: block
    type: repeat
    times: 30
    layers:
      - name: attend
        type: residual
        layers:
          - {name: norm, type: rms-norm}
          - name: attention
            type: rotary-attention
            heads: 9
            kv_heads: 3
            theta: 100000
      - name: mlp
        type: residual
        layers:
          - {name: norm, type: rms-norm}
          - {name: swiglu, type: swiglu, units: 1536}
  - {name: norm, type: rms-norm}
  - {name: logits, type: dense, units: 49152, tied: true, bias: false}
