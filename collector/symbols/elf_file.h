// Names and source lines for the addresses of one program or library, through elfutils.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct Dwfl;
struct Dwfl_Module;

namespace vramtap::collector {

struct SourceFrame {
  std::string function;  // empty if unknown, as is the file
  std::string file;
  uint32_t line = 0;
  uint16_t digest = 0;
};

class ElfFile {
 public:
  // Resolves nothing if the file is gone, or no longer has this build id.
  ElfFile(const std::string& path, const std::string& build_id);

  // The frames of the call that returns to `address`: inlined functions first.
  [[nodiscard]] std::vector<SourceFrame> resolve(uint64_t address) const;

 private:
  struct Symbol {
    uint64_t start;
    uint64_t size;
    const char* name;
  };

  void index_symbols();
  [[nodiscard]] std::string function_at(uint64_t address) const;

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwfl_Module* module_ = nullptr;
  // Sorted. elfutils searches its table from end to end, and libtorch has half a million symbols.
  std::vector<Symbol> symbols_;
};

}  // namespace vramtap::collector
