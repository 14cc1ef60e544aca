# Everything that builds, tests and lints onnxsat. ./dev installs it into .env/.
name: onnxsat
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - sysroot_linux-64 2.28.*  # The oldest glibc that the wheel runs on.
  - cmake >=3.28
  - ninja
  - ccache
  - libonnx >=1.21,<2
  - libprotobuf
  - onnxruntime-cpp 1.24.* *cpu*
  - z3-solver >=4.13,<6
  - highs >=1.10,<2
  - libboost-headers >=1.84
  - gtest
  - cli11 >=2.4,<3
  - nlohmann_json >=3.11,<4
  - fmt >=10
  - xxhash >=0.8
  - libzip >=1.10
  # One major version, because each formats and warns a little differently.
  - clang-tools 22.*
  - clang-22  # The compiler headers that clang-tidy reads.
  - python 3.11.*
  - pip
  # Wheels carry their own protobuf, so they put no constraint on the C++ libraries above.
  - pip:
      - onnx==1.21.*
      - onnxruntime==1.24.*
      - onnxscript>=0.7.2,<0.8
      - numpy>=2,<3
      - distributed>=2024.1
      - pytest>=8,<10
      - pytest-xdist>=3.5,<4
      - ruff==0.17.*
      - mypy==2.5.*
      - patchelf>=0.17
      - auditwheel>=6,<7
