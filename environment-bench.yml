# What only the benchmarks need: the corpus's exporters and the peers. ./dev bench installs it
# into .env-bench/.
name: onnxsat-bench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.11.*
  - pip
  - pytorch-cpu >=2.10,<2.14
  - torchvision * cpu*
  - transformers 5.17.*
  - timm
  - matplotlib-base
  - rust
  - pip:
      - onnx==1.21.*
      - onnxruntime==1.24.*
      - onnxscript>=0.7.2,<0.8
      - onnx-ir>=1.2,<2
      - onnxslim
      - onnxsim
