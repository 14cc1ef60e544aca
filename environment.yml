# Everything that builds, tests and lints onnxsat. ./dev installs it into .env/.
name: onnxsat
channels:
  - conda-forge
dependencies:
  - cxx-compiler
  - cmake >=3.28
  - ninja
  - ccache
  - libonnx >=1.21,<2
  - libprotobuf
  - onnxruntime-cpp >=1.24,<2 *cpu*
  - z3-solver >=4.13,<6
  - highs >=1.10,<2
  - libboost-headers >=1.84
  - gtest
  - cli11 >=2.4,<3
  - nlohmann_json >=3.11,<4
  - fmt >=10
  - xxhash >=0.8
  - zlib
  - clang-tools
  - python 3.11.*
