#include "collector/symbols/elf_file.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cstdlib>

#include "collector/symbols/names.h"

namespace vramtap::collector {
namespace {

const Dwfl_Callbacks kCallbacks = {.find_elf = dwfl_build_id_find_elf,
                                   .find_debuginfo = dwfl_standard_find_debuginfo,
                                   .section_address = dwfl_offline_section_address};

std::string build_id_of(Dwfl_Module* module) {
  const unsigned char* bytes = nullptr;
  GElf_Addr where = 0;
  const int size = dwfl_module_build_id(module, &bytes, &where);
  return size > 0 ? std::string(reinterpret_cast<const char*>(bytes), size) : "";
}

const char* text_attribute(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
}

Dwarf_Word number_attribute(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value) == 0 ? value : 0;
}

std::string name_of(Dwarf_Die& function) {
  const char* name = text_attribute(function, DW_AT_linkage_name);
  name = name != nullptr ? name : text_attribute(function, DW_AT_name);
  if (name == nullptr) {
    return "";
  }
  const std::string plain = function_name(name);
  return plain.substr(0, plain.find('<', plain.starts_with("operator") ? sizeof "operator<" : 0));
}

std::string path_in(Dwarf_Die& unit, const char* file) {
  const char* folder = text_attribute(unit, DW_AT_comp_dir);
  if (file == nullptr) {
    return "";
  }
  return file[0] == '/' || folder == nullptr ? file : std::string(folder) + "/" + file;
}

// Clang writes no table of address ranges unless asked, and elfutils then finds no unit.
Dwarf_Die* unit_at(Dwfl_Module* module, uint64_t address, Dwarf_Addr& bias) {
  Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
  if (unit != nullptr && dwarf_haspc(unit, address - bias) > 0) {
    return unit;
  }
  unit = nullptr;
  while ((unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr &&
         dwarf_haspc(unit, address - bias) <= 0) {
  }
  return unit;
}

// Appends the inlined calls that hold `address`, outermost first.
void find_inlined_calls(Dwarf_Die& parent, uint64_t address, std::vector<Dwarf_Die>& calls) {
  Dwarf_Die entry;
  for (int end = dwarf_child(&parent, &entry); end == 0; end = dwarf_siblingof(&entry, &entry)) {
    const int tag = dwarf_tag(&entry);
    const bool holds = dwarf_haspc(&entry, address) > 0;
    if (holds && tag == DW_TAG_inlined_subroutine) {
      calls.push_back(entry);
    }
    if (holds || tag == DW_TAG_namespace) {
      find_inlined_calls(entry, address, calls);
    }
    if (holds) {
      return;
    }
  }
}

}  // namespace

ElfFile::ElfFile(const std::string& path, const std::string& build_id)
    : session_(dwfl_begin(&kCallbacks), dwfl_end) {
  // At a base of 0, so that addresses are the file's own.
  module_ = dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), -1, 0, true);
  dwfl_report_end(session_.get(), nullptr, nullptr);
  GElf_Addr bias = 0;
  if (module_ != nullptr && (dwfl_module_getelf(module_, &bias) == nullptr ||
                             (!build_id.empty() && build_id_of(module_) != build_id))) {
    module_ = nullptr;
  }
  if (module_ != nullptr) {
    index_symbols();
  }
}

void ElfFile::index_symbols() {
  const int count = dwfl_module_getsymtab(module_);
  for (int index = 1; index < count; ++index) {
    GElf_Sym symbol;
    GElf_Addr start = 0;
    const char* name =
        dwfl_module_getsym_info(module_, index, &symbol, &start, nullptr, nullptr, nullptr);
    if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size != 0) {
      symbols_.push_back({start, symbol.st_size, name});
    }
  }
  // Stable: of several names for one address, the last is used, and global ones come last.
  std::ranges::stable_sort(symbols_, {}, &Symbol::start);
}

std::string ElfFile::function_at(uint64_t address) const {
  const auto after = std::ranges::upper_bound(symbols_, address, {}, &Symbol::start);
  if (after == symbols_.begin()) {
    return "";
  }
  const Symbol& symbol = *std::prev(after);
  return address - symbol.start < symbol.size ? function_name(symbol.name) : "";
}

std::vector<SourceFrame> ElfFile::resolve(uint64_t address) const {
  if (module_ == nullptr) {
    return {};
  }
  --address;  // inside the call, not after it
  std::vector<SourceFrame> frames(1);
  Dwarf_Addr bias = 0;
  if (Dwarf_Die* unit = unit_at(module_, address, bias)) {
    if (Dwarf_Line* row = dwarf_getsrc_die(unit, address - bias)) {
      int line = 0;
      dwarf_lineno(row, &line);
      frames.back() = {.file = path_in(*unit, dwarf_linesrc(row, nullptr, nullptr)),
                       .line = static_cast<uint32_t>(line)};
    }
    std::vector<Dwarf_Die> calls;
    find_inlined_calls(*unit, address - bias, calls);
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(unit, &files, nullptr);
    for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
      frames.back().function = name_of(*call);
      const Dwarf_Word file = number_attribute(*call, DW_AT_call_file);
      frames.push_back({.file = path_in(*unit, dwarf_filesrc(files, file, nullptr, nullptr)),
                        .line = static_cast<uint32_t>(number_attribute(*call, DW_AT_call_line))});
    }
  }
  frames.back().function = function_at(address);
  return frames;
}

}  // namespace vramtap::collector
