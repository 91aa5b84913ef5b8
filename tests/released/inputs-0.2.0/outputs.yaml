data: {type: npy, path: games, inputs: [left, right], weight: trust, val: held.npz, follow: {keep: 24}}
model:
  - dense: {units: 4, name: twin, from: left, as: a}
  - dense: {units: 4, share: twin, from: right, as: b}
  - multiply: {from: [a, b]}
  - dense: 4
  - tanh: {as: trunk}
  - dense: {units: 3, as: policy}
  - dense: {units: 1, from: trunk, as: value}
outputs: {policy: {target: visits}, value: {target: result, loss: mse}}
optimizer: {type: muon, lr: 0.02}
batch_size: 6
steps: 12
report: {every: 2 steps}
