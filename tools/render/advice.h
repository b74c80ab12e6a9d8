// The words for each kind of finding: what is so, and what to do about it.
#pragma once

#include <string>

#include "tools/analysis/oom.h"

namespace vramtap::render {

struct Advice {
  std::string_view kind;  // the name in JSON, which never changes
  std::string message;
  std::string remedy;
};

// For a finding that is not the cause of an OOM.
Advice advise(const analysis::Finding& finding);

Advice advise(const analysis::Finding& cause, const analysis::Verdict& verdict);

}  // namespace vramtap::render
