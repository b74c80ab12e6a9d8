namespace vramtap::interpose {

// GCC's AddressSanitizer ends the job unless it is the first library loaded, in case another one
// has replaced malloc. This library replaces nothing that the sanitizer needs, so the check is
// turned off.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}

}  // namespace vramtap::interpose
