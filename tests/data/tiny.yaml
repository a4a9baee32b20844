# Every kind of layer, with uneven padding and an image that is not square.
input: [3, 20, 17]
batch: 4
layers:
  - {type: conv, channels: 8, kernel: 3, stride: 2, padding: [0, 1], activation: relu}
  - {type: max-pool, kernel: 3, stride: 1, padding: [2, 1]}
  - type: concat
    branches:
      - - {type: conv, channels: 4, kernel: 1}
      - - {type: max-pool, kernel: 3, stride: 1, padding: 1}
        - {type: conv, channels: 6, kernel: 5, padding: 2, activation: relu}
  - {type: average-pool, kernel: 3, stride: 2}
  - {type: flatten}
  - {type: dense, units: 32, activation: relu}
  - {type: dense, units: 10}
