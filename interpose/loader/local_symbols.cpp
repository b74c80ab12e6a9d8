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
class FileExcerpt {
 public:
  FileExcerpt(const Descriptor& file, uint64_t offset, uint64_t bytes)
      : bytes_(bytes), data_(map_pages(bytes)) {
    whole_ = data_ != nullptr && system_call(SYS_pread64, file.number(), data_, bytes, offset) ==
                                     static_cast<long>(bytes);
  }
  FileExcerpt(const FileExcerpt&) = delete;
  FileExcerpt& operator=(const FileExcerpt&) = delete;
  ~FileExcerpt() {
    if (data_ != nullptr) {
      unmap_pages(data_, bytes_);
    }
  }

  // Empty if the file does not have all of it.
  [[nodiscard]] std::span<const Item> items() const {
    return {static_cast<const Item*>(data_), whole_ ? bytes_ / sizeof(Item) : 0};
  }

 private:
  uint64_t bytes_;
  void* data_;
  bool whole_ = false;
};

// The tables of a large library take 100 MB, so they are read in pieces to spare the job's memory.
constexpr uint64_t kPieceBytes = sizeof(Elf64_Sym) << 15;
constexpr uint64_t kLongestName = 1024;

// A place in the string table where a wanted name occurs. Names can share a suffix, so any symbol
// whose name starts between `first` and `last` matches.
struct NameMatch {
  LocalSymbol* wanted;
  uint64_t first;
  uint64_t last;
};
struct NameMatches {
  size_t count = 0;
  NameMatch all[32];
};

void find_name_matches(std::string_view text, uint64_t offset, LocalSymbol& wanted,
                       NameMatches& found) {
  const auto next = [&](size_t from) {
    const void* at =
        memmem(text.data() + from, text.size() - from, wanted.part.data(), wanted.part.size());
    return at != nullptr ? static_cast<size_t>(static_cast<const char*>(at) - text.data())
                         : std::string_view::npos;
  };
  for (size_t at = next(0); at != std::string_view::npos && found.count < std::size(found.all);
       at = next(at + 1)) {
    const size_t before = text.rfind('\0', at);
    const size_t end = text.find('\0', at);
    // A dot marks a variant that the compiler made, such as .cold. _ZZ marks what is inside a
    // function, such as a lambda, and _ZGV the guard of a variable there.
    if (before != std::string_view::npos && end != std::string_view::npos &&
        text.find('.', before) > end &&
        std::strncmp(&text[before + 1], wanted.is_variable ? "_ZG" : "_ZZ", 3) != 0) {
      found.all[found.count++] = {&wanted, offset + before + 1, offset + at};
    }
  }
}

void match_symbols(std::span<const Elf64_Sym> symbols, const NameMatches& matches) {
  for (const Elf64_Sym& symbol : symbols) {
    for (const auto& [wanted, first, last] : std::span(matches.all, matches.count)) {
      if (symbol.st_name >= first && symbol.st_name <= last && wanted->value == 0 &&
          ELF64_ST_TYPE(symbol.st_info) == (wanted->is_variable ? STT_OBJECT : STT_FUNC)) {
        wanted->value = symbol.st_value;
      }
    }
  }
}

}  // namespace

void find_local_symbols(const char* path, std::span<LocalSymbol> wanted) {
  const Descriptor file = Descriptor::open(path);
  const FileExcerpt<Elf64_Ehdr> header(file, 0, sizeof(Elf64_Ehdr));
  if (header.items().empty()) {
    return;
  }
  const FileExcerpt<Elf64_Shdr> table(file, header.items()[0].e_shoff,
                                      header.items()[0].e_shnum * sizeof(Elf64_Shdr));
  const std::span<const Elf64_Shdr> sections = table.items();
  const auto symbols = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (symbols == sections.end() || symbols->sh_link >= sections.size()) {
    return;
  }
  const Elf64_Shdr& names = sections[symbols->sh_link];
  NameMatches matches;
  for (uint64_t at = 0; at < names.sh_size; at += kPieceBytes) {
    const FileExcerpt<char> piece(file, names.sh_offset + at,
                                  std::min(kPieceBytes + kLongestName, names.sh_size - at));
    if (piece.items().empty()) {
      return;
    }
    for (LocalSymbol& one : wanted) {
      find_name_matches({piece.items().data(), piece.items().size()}, at, one, matches);
    }
  }
  for (uint64_t at = 0; at < symbols->sh_size && matches.count != 0; at += kPieceBytes) {
    const FileExcerpt<Elf64_Sym> piece(file, symbols->sh_offset + at,
                                       std::min(kPieceBytes, symbols->sh_size - at));
    if (piece.items().empty()) {
      return;
    }
    match_symbols(piece.items(), matches);
  }
}

}  // namespace vramtap::interpose
