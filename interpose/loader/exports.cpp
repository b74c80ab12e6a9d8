#include "interpose/loader/exports.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>

#include <cstdint>

#include "interpose/process/system.h"

// The linker defines these.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[];
extern "C" [[gnu::visibility("hidden")]] const char _etext[];
// NOLINTEND(bugprone-reserved-identifier)

namespace vramtap::interpose {
namespace {

class SymbolTable {
 public:
  SymbolTable(uintptr_t bias, const Elf64_Dyn* dynamic) : bias_(bias) {
    for (; dynamic != nullptr && dynamic->d_tag != DT_NULL; ++dynamic) {
      // The loader relocates these entries, except where they are read-only, as in the vDSO.
      const uintptr_t address = dynamic->d_un.d_ptr + (dynamic->d_un.d_ptr < bias ? bias : 0);
      switch (dynamic->d_tag) {
        case DT_SYMTAB:
          symbols_ = reinterpret_cast<const Elf64_Sym*>(address);
          break;
        case DT_STRTAB:
          names_ = reinterpret_cast<const char*>(address);
          break;
        case DT_VERSYM:
          versions_ = reinterpret_cast<const Elf64_Half*>(address);
          break;
        case DT_GNU_HASH:
          gnu_hash_ = reinterpret_cast<const uint32_t*>(address);
          break;
        case DT_HASH:
          classic_hash_ = reinterpret_cast<const uint32_t*>(address);
          break;
        default:
          break;
      }
    }
  }

  void* find(const char* name) const {
    if (symbols_ == nullptr || names_ == nullptr) {
      return nullptr;
    }
    if (gnu_hash_ != nullptr) {
      return find_by_gnu_hash(name);
    }
    return classic_hash_ != nullptr ? find_by_classic_hash(name) : nullptr;
  }

 private:
  // The table holds the bucket count, the first hashed symbol, the filter's size in words and its
  // shift; then the filter, the buckets and the chains.
  void* find_by_gnu_hash(const char* name) const {
    uint32_t hash = 5381;
    for (const char* letter = name; *letter != '\0'; ++letter) {
      hash = hash * 33 + static_cast<unsigned char>(*letter);
    }
    const uint32_t bucket_count = gnu_hash_[0];
    const uint32_t first = gnu_hash_[1];
    const uint32_t* buckets = gnu_hash_ + 4 + size_t{2} * gnu_hash_[2];
    const uint32_t* chains = buckets + bucket_count;
    uint32_t index = bucket_count == 0 ? 0 : buckets[hash % bucket_count];
    for (; index != 0 && index >= first; ++index) {
      const uint32_t link = chains[index - first];
      if ((link | 1) == (hash | 1) && defines(index, name)) {
        return address_of(index);
      }
      if ((link & 1) != 0) {
        break;
      }
    }
    return nullptr;
  }

  // The table holds the bucket count and the symbol count; then the buckets and the chains.
  void* find_by_classic_hash(const char* name) const {
    uint32_t hash = 0;
    for (const char* letter = name; *letter != '\0'; ++letter) {
      hash = (hash << 4) + static_cast<unsigned char>(*letter);
      hash = (hash ^ ((hash & 0xf0000000) >> 24)) & 0x0fffffff;
    }
    const uint32_t bucket_count = classic_hash_[0];
    const uint32_t* chains = classic_hash_ + 2 + bucket_count;
    uint32_t index = bucket_count == 0 ? 0 : classic_hash_[2 + hash % bucket_count];
    for (; index != 0; index = chains[index]) {
      if (defines(index, name)) {
        return address_of(index);
      }
    }
    return nullptr;
  }

  bool defines(uint32_t index, const char* name) const {
    constexpr Elf64_Half kHiddenVersion = 0x8000;
    const Elf64_Sym& symbol = symbols_[index];
    const int type = ELF64_ST_TYPE(symbol.st_info);
    if (symbol.st_shndx == SHN_UNDEF || type == STT_TLS || type == STT_GNU_IFUNC ||
        (versions_ != nullptr && (versions_[index] & kHiddenVersion) != 0)) {
      return false;
    }
    const char* other = names_ + symbol.st_name;
    while (*name != '\0' && *name == *other) {
      ++name;
      ++other;
    }
    return *name == *other;
  }

  [[nodiscard]] void* address_of(uint32_t index) const {
    return reinterpret_cast<void*>(bias_ + symbols_[index].st_value);
  }

  uintptr_t bias_;
  const Elf64_Sym* symbols_ = nullptr;
  const char* names_ = nullptr;
  const Elf64_Half* versions_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* classic_hash_ = nullptr;
};

// The loader only appends to its list, and never unloads the libraries loaded at startup. So that
// part of the list can be read without its lock.
const link_map* own_link_map() {
  const link_map* map = _r_debug.r_map;
  while (map != nullptr && map->l_ld != _DYNAMIC) {
    map = map->l_next;
  }
  return map;
}

struct SymbolSearch {
  const char* name;
  bool may_match;
  void* found;
};

int search_library(dl_phdr_info* library, size_t /*size*/, void* argument) {
  SymbolSearch& search = *static_cast<SymbolSearch*>(argument);
  for (size_t index = 0; index < library->dlpi_phnum; ++index) {
    if (library->dlpi_phdr[index].p_type == PT_DYNAMIC) {
      const auto* dynamic = reinterpret_cast<const Elf64_Dyn*>(library->dlpi_addr +
                                                               library->dlpi_phdr[index].p_vaddr);
      if (dynamic == _DYNAMIC) {
        search.may_match = true;
      } else if (search.may_match) {
        search.found = SymbolTable(library->dlpi_addr, dynamic).find(search.name);
      }
    }
  }
  return search.found != nullptr ? 1 : 0;
}

void* run_search(SymbolSearch search) {
  dl_iterate_phdr(search_library, &search);
  return search.found;
}

constinit std::atomic<Original*> originals = nullptr;

}  // namespace

const char* own_path() {
  const link_map* map = own_link_map();
  return map != nullptr ? map->l_name : "";
}

bool is_own_address(const void* address) { return address >= __ehdr_start && address < _etext; }

bool is_loaded_before_us(const void* address) {
  Dl_info ignored{};
  void* library = nullptr;
  dladdr1(address, &ignored, &library, RTLD_DL_LINKMAP);
  const link_map* map = own_link_map();
  while (map != nullptr && map != library) {
    map = map->l_prev;
  }
  return map != nullptr;
}

void* find_next_in_startup_set(const char* name) {
  const link_map* own = own_link_map();
  for (const link_map* map = own != nullptr ? own->l_next : nullptr; map != nullptr;
       map = map->l_next) {
    if (void* found = SymbolTable(map->l_addr, map->l_ld).find(name)) {
      return found;
    }
  }
  // This library was linked or opened after libc, and not preloaded. The nearest definition before
  // it is then libc's.
  for (const link_map* map = own != nullptr ? own->l_prev : nullptr; map != nullptr;
       map = map->l_prev) {
    if (void* found = SymbolTable(map->l_addr, map->l_ld).find(name)) {
      return found;
    }
  }
  return nullptr;
}

void* find_next(const char* name) { return run_search({.name = name, .may_match = false}); }

void* find_anywhere(const char* name) { return run_search({.name = name, .may_match = true}); }

void* find_export(const Library& library, const char* name) {
  for (const Elf64_Phdr& segment : library.segments) {
    if (segment.p_type == PT_DYNAMIC) {
      const auto* dynamic = reinterpret_cast<const Elf64_Dyn*>(library.bias + segment.p_vaddr);
      return SymbolTable(library.bias, dynamic).find(name);
    }
  }
  return nullptr;
}

void* Original::find() {
  void* found = search_(name_);
  if (found != nullptr && !listed_.exchange(true)) {
    next_ = originals.load();
    while (!originals.compare_exchange_weak(next_, this)) {
    }
  }
  address_.store(found, std::memory_order_release);
  return found;
}

void Original::forget_unloaded() {
  for (Original* original = originals; original != nullptr; original = original->next_) {
    void* address = original->address_;
    if (address != nullptr && !is_mapped(address)) {
      original->address_ = nullptr;
    }
  }
}

}  // namespace vramtap::interpose
