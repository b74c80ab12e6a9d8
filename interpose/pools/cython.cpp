#include "interpose/pools/cython.h"

#include <cstring>

namespace vramtap::interpose {
namespace {

bool is_string_at(const Library& module, uintptr_t address, std::string_view text) {
  const auto* letters = reinterpret_cast<const char*>(address);
  return module.has(address, text.size() + 1, PF_R) &&
         std::memcmp(letters, text.data(), text.size()) == 0 && letters[text.size()] == '\0';
}

// Searches a table whose rows start with a name and a function. A row with no name ends the table.
std::span<const uintptr_t> find_row(const Library& module, uintptr_t table, size_t words,
                                    std::string_view name) {
  for (; module.has(table, words * sizeof table, PF_R); table += words * sizeof table) {
    const std::span row(reinterpret_cast<const uintptr_t*>(table), words);
    if (row[0] == 0) {
      break;
    }
    if (is_string_at(module, row[0], name) && module.has(row[1], 1, PF_X)) {
      return row;
    }
  }
  return {};
}

}  // namespace

PythonType* find_type(const Library& module, std::string_view name) {
  constexpr size_t kLargestObject = 4096;
  for (uintptr_t& word : module.data()) {
    if (is_string_at(module, word, name) &&
        module.has(reinterpret_cast<uintptr_t>(&word), sizeof(PythonType), PF_W)) {
      auto* type = reinterpret_cast<PythonType*>(&word);
      if (type->size <= kLargestObject && type->item_size == 0 &&
          module.has(type->dealloc, 1, PF_X)) {
        return type;
      }
    }
  }
  return nullptr;
}

Getter* find_getter(const Library& module, const PythonType* type, std::string_view name) {
  constexpr size_t kWords = 5;  // of a PyGetSetDef
  const auto row = find_row(module, type != nullptr ? type->properties : 0, kWords, name);
  return row.empty() ? nullptr : reinterpret_cast<Getter*>(row[1]);
}

PythonMethod find_method(const Library& module, const PythonType* type, std::string_view name) {
  constexpr size_t kWords = 4;  // of a PyMethodDef
  constexpr uint32_t kFastCall = 0x80;
  constexpr uint32_t kTakesClass = 0x200;  // a fifth argument
  const auto row = find_row(module, type != nullptr ? type->methods : 0, kWords, name);
  return row.empty() || (row[2] & kTakesClass) != 0
             ? PythonMethod{}
             : PythonMethod{row[1], (row[2] & kFastCall) != 0};
}

}  // namespace vramtap::interpose
