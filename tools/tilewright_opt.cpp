#include "compiler/interface.h"

int main(int argc, char** argv) { return tilewright_opt_main(argc, argv); }
