# A build with no root and no Debian. See docs/install.md.
name: tilewright
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang 22.1.*
  - clangxx 22.1.*
  - lld 22.1.*
  - llvmdev 22.1.*
  - mlir 22.1.*
  - cmake >=3.25
  - ninja
  - catch2 2.13.*
  - cli11 >=2.1
  - fmt 9.1.*
  - nlohmann_json >=3.11
  - xxhash
  - zlib
  - zstd
