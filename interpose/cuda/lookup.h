#pragma once

namespace vramtap::interpose {

// True if the job was given a form of a hooked function that is newer than this library.
bool unknown_form_was_looked_up();

}  // namespace vramtap::interpose
