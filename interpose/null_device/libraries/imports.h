#pragma once

namespace null_device {

// Looks at the libraries that were loaded since the last call. Call it from a constructor, when the
// loader has finished with them.
void refuse_unknown_imports();

}  // namespace null_device
