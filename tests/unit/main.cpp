// Catch2 v2 is one header, whose implementation some file has to compile. v3 comes as a library.
#if !__has_include(<catch2/catch_test_macros.hpp>)
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#endif
