# What tools/run builds with where the system has no LLVM 22, and tools/package always. See docs/install.md.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang 22.1.*
  - clangxx 22.1.*
  - lld 22.1.*
  - llvmdev 22.1.0
  # On Arm, tools/make-toolchain puts linux-aarch64 in these three names.
  - libstdcxx-devel_linux-64 14.*
  - libgcc-devel_linux-64 14.*
  - sysroot_linux-64 2.28.*
  - cmake >=3.25
  - ninja
  - catch2 2.13.*
  - cli11 >=2.1
  - fmt 9.1.*
  - nlohmann_json >=3.11
  - xxhash
  - zlib
  - zstd-static
  # For the linters, the tests and the wheel.
  - clang-format 22.1.*
  - clang-tools 22.1.*
  - gxx 14.*
  - git
  - python 3.11.*
