# `models` are the names that nvidia-smi prints. A GPU that is present is planned for by the
# compute capability that it reports; the one here serves for a GPU that is absent.
gpus:
  - name: k80
    capability: "3.7"
    models: [Tesla K80]
    assumed_driver: 450.80.02
  - name: m40
    capability: "5.2"
    models: [Tesla M40, Tesla M40 24GB]
  - name: p100
    capability: "6.0"
    models: [Tesla P100-PCIE-12GB, Tesla P100-PCIE-16GB, Tesla P100-SXM2-16GB]
  - name: v100
    capability: "7.0"
    models: [Tesla V100-PCIE-16GB, Tesla V100-PCIE-32GB, Tesla V100-SXM2-16GB, Tesla V100-SXM2-32GB]
  - name: t4
    capability: "7.5"
    models: [Tesla T4]
  - name: a100
    capability: "8.0"
    models: [NVIDIA A100-PCIE-40GB, NVIDIA A100-SXM4-40GB, NVIDIA A100 80GB PCIe, NVIDIA A100-SXM4-80GB]
  - name: h100
    capability: "9.0"
    models: [NVIDIA H100 PCIe, NVIDIA H100 80GB HBM3]
  - name: h200
    capability: "9.0"
    models: [NVIDIA H200]
