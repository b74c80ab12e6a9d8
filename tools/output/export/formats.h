// A run in the formats of other viewers.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tools/report/report.h"

namespace vramtap::tools {

using Sink = std::function<void(std::string_view)>;

// A writer throws std::invalid_argument if its format cannot hold the report.
#define FORMAT(name, writer, is_of_instant, help) \
  void writer(const Report& report, const Sink& write);
#include "tools/output/export/formats.def"
#undef FORMAT

struct ExportFormat {
  std::string_view name;
  void (*write)(const Report&, const Sink&);
  bool is_of_instant;
  std::string_view help;
};
inline constexpr ExportFormat kExportFormats[] = {
#define FORMAT(...) {__VA_ARGS__},
#include "tools/output/export/formats.def"
#undef FORMAT
};

std::string gzipped(std::string_view plain);

}  // namespace vramtap::tools
