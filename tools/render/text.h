// A report for a person.
#pragma once

#include <string>

#include "tools/analysis/report.h"

namespace vramtap::render {

struct TextOptions {
  bool brief = false;
  bool verdict_only = false;
  size_t top = 10;  // how many sites to list
  bool colour = false;
};

std::string report_text(const analysis::Report& report, const TextOptions& options);

}  // namespace vramtap::render
