#include "tools/output/json/writer.h"

namespace vramtap::tools {

void JsonWriter::value(const Json& json) {
  const std::string text = to_text(json);
  // A string has its newlines escaped, so each of these ends a line.
  std::string_view rest = text;
  for (size_t end = 0; (end = rest.find('\n')) + 1 < rest.size(); rest.remove_prefix(end + 1)) {
    text_ += rest.substr(0, end);
    new_line();
  }
  text_ += rest.substr(0, rest.size() - 1);
}

void JsonWriter::object(const Json& json,
                        const std::map<std::string_view, std::function<void()>>& writers) {
  open('{');
  bool is_first = true;
  for (const auto& [key, member] : json.items()) {
    start_item(std::exchange(is_first, false));
    value(key);
    text_ += ": ";
    const auto writer = writers.find(key);
    writer != writers.end() ? writer->second() : value(member);
  }
  close('}', is_first);
}

void JsonWriter::finish() { sink_(std::exchange(text_, "") + "\n"); }

void JsonWriter::open(char bracket) {
  text_ += bracket;
  ++depth_;
}

void JsonWriter::start_item(bool is_first) {
  constexpr size_t kMostHeld = size_t{1} << 16;
  if (text_.size() > kMostHeld) {
    sink_(text_);
    text_.clear();
  }
  text_ += is_first ? "" : ",";
  new_line();
}

void JsonWriter::close(char bracket, bool is_empty) {
  --depth_;
  if (!is_empty) {
    new_line();
  }
  text_ += bracket;
}

void JsonWriter::new_line() { text_.append("\n").append(depth_, ' '); }

}  // namespace vramtap::tools
