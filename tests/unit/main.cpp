// Catch2 v2 is one header, whose implementation some file has to compile. v3 comes as a library.
// None of it is ours, so clang-tidy is spared it.
#if !__has_include(<catch2/catch_test_macros.hpp>) && !defined(__clang_analyzer__)
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#endif
