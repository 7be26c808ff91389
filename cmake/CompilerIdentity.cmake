# Script mode: writes OUTPUT, which defines the hash of everything that decides what the compiler emits.
file(GLOB_RECURSE sources RELATIVE ${SOURCE_DIR} ${SOURCE_DIR}/*.cpp ${SOURCE_DIR}/*.h ${SOURCE_DIR}/*.td)
list(SORT sources)
set(digests "llvm ${LLVM_VERSION}")
foreach(source IN LISTS sources)
  file(SHA256 ${SOURCE_DIR}/${source} digest)
  string(APPEND digests " ${source} ${digest}")
endforeach()
string(SHA256 identity "${digests}")
string(SUBSTRING ${identity} 0 32 identity)
file(WRITE ${OUTPUT} "#include \"compiler/interface.h\"
const char* tilewright::compiler::identity() { return \"${identity}\"; }
")
