#include "interpose/loader/local_symbols.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "interpose/process/system.h"

namespace vramtap::interpose {
namespace {

// Part of a file, copied: a mapping would raise SIGBUS if the file were cut short meanwhile.
template <class Item>
class Excerpt {
 public:
  Excerpt(const Descriptor& file, uint64_t offset, uint64_t bytes)
      : bytes_(bytes), data_(bytes <= kLargest ? map_pages(bytes) : nullptr) {
    whole_ = data_ != nullptr && system_call(SYS_pread64, file.number(), data_, bytes, offset) ==
                                     static_cast<long>(bytes);
  }
  Excerpt(const Excerpt&) = delete;
  Excerpt& operator=(const Excerpt&) = delete;
  ~Excerpt() {
    if (data_ != nullptr) {
      unmap_pages(data_, bytes_);
    }
  }

  // Empty if the file does not have all of it.
  [[nodiscard]] std::span<const Item> items() const {
    return {static_cast<const Item*>(data_), whole_ ? bytes_ / sizeof(Item) : 0};
  }

 private:
  static constexpr uint64_t kLargest = uint64_t{256} << 20;

  uint64_t bytes_;
  void* data_;
  bool whole_ = false;
};

uintptr_t search(std::span<const Elf64_Sym> symbols, std::span<const char> names,
                 std::string_view part) {
  for (const Elf64_Sym& symbol : symbols) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_name >= names.size()) {
      continue;
    }
    const char* start = &names[symbol.st_name];
    const std::string_view name(start, strnlen(start, names.size() - symbol.st_name));
    // A dot marks a piece or a variant that the compiler made, such as .cold.
    if (name.find(part) != std::string_view::npos && name.find('.') == std::string_view::npos) {
      return symbol.st_value;
    }
  }
  return 0;
}

}  // namespace

uintptr_t find_local_function(const char* path, std::string_view part) {
  const Descriptor file = Descriptor::open(path);
  const Excerpt<Elf64_Ehdr> header(file, 0, sizeof(Elf64_Ehdr));
  if (header.items().empty()) {
    return 0;
  }
  const Excerpt<Elf64_Shdr> table(file, header.items()[0].e_shoff,
                                  header.items()[0].e_shnum * sizeof(Elf64_Shdr));
  const std::span<const Elf64_Shdr> sections = table.items();
  const auto symbols = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (symbols == sections.end() || symbols->sh_link >= sections.size()) {
    return 0;
  }
  const Elf64_Shdr& names = sections[symbols->sh_link];
  return search(Excerpt<Elf64_Sym>(file, symbols->sh_offset, symbols->sh_size).items(),
                Excerpt<char>(file, names.sh_offset, names.sh_size).items(), part);
}

}  // namespace vramtap::interpose
