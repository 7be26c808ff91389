# A toolchain file for the environment of tools/make-toolchain, which TILEWRIGHT_TOOLCHAIN names. What it builds runs
# wherever manylinux_2_28 does.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TILEWRIGHT_TOOLCHAIN)
set(CMAKE_C_COMPILER ${TILEWRIGHT_TOOLCHAIN}/bin/clang)
set(CMAKE_CXX_COMPILER ${TILEWRIGHT_TOOLCHAIN}/bin/clang++)
set(CMAKE_SYSROOT ${TILEWRIGHT_TOOLCHAIN}/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu/sysroot)

# The system's headers and libraries belong to a newer glibc.
list(APPEND CMAKE_PREFIX_PATH ${TILEWRIGHT_TOOLCHAIN})
set(CMAKE_FIND_ROOT_PATH ${TILEWRIGHT_TOOLCHAIN})
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(ZLIB_USE_STATIC_LIBS ON)
set(TILEWRIGHT_ZSTD_LIBRARY ${TILEWRIGHT_TOOLCHAIN}/lib/libzstd.a CACHE FILEPATH "")

# A process must have one C++ runtime, since users' operations throw through ours. So it stays the system's, and only
# what an old one lacks is copied in from the archive, hidden. Red Hat's newer compilers do the same.
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT "\"${TILEWRIGHT_TOOLCHAIN}/oldest/lib/libstdc++.so.6\" -l:libstdc++.a -pthread")
foreach(kind IN ITEMS EXE SHARED MODULE)
  # Conda's default config would write the environment's path into every binary.
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "--no-default-config -fuse-ld=lld -nostdlib++ -Wl,--exclude-libs,libstdc++.a")
endforeach()
# Until it is installed, the command may load what the environment's compiler has built.
set(CMAKE_BUILD_RPATH ${TILEWRIGHT_TOOLCHAIN}/lib)
