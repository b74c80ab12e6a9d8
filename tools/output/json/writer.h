// Writes a document piece by piece, so that a long list is never in memory as a whole. The text is
// that of to_text().
#pragma once

#include <map>

#include "tools/output/json/json.h"
#include "tools/output/json/parts.h"

namespace vramtap::tools {

class JsonWriter {
 public:
  explicit JsonWriter(const JsonSink& sink) : sink_(sink) {}

  void value(const Json& json);

  // For a key in `writers`, its function writes the value, and `json` only gives it its place.
  void object(const Json& json, const std::map<std::string_view, std::function<void()>>& writers);

  // `write` writes one item.
  template <class Range, class Write>
  void array(const Range& items, Write write) {
    open('[');
    bool is_first = true;
    for (const auto& item : items) {
      start_item(std::exchange(is_first, false));
      write(item);
    }
    close(']', is_first);
  }

  void finish();

 private:
  void open(char bracket);
  void start_item(bool is_first);
  void close(char bracket, bool is_empty);
  void new_line();

  const JsonSink& sink_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace vramtap::tools
