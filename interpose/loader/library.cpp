#include "interpose/loader/library.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstring>

#include "interpose/process/system.h"

namespace vramtap::interpose {
namespace {

std::span<uintptr_t> words_between(uintptr_t start, uintptr_t end) {
  start = (start + sizeof start - 1) / sizeof start * sizeof start;
  return {reinterpret_cast<uintptr_t*>(start), (std::max(start, end) - start) / sizeof start};
}

uintptr_t page_of(const void* address) {
  return reinterpret_cast<uintptr_t>(address) / kPageSize * kPageSize;
}

}  // namespace

std::optional<Library> find_running_library(std::string_view part) {
  struct LibrarySearch {
    std::string_view part;
    std::optional<Library> found;
  } wanted{part};
  dl_iterate_phdr(
      [](dl_phdr_info* one, size_t /*size*/, void* argument) {
        auto& [name, found] = *static_cast<LibrarySearch*>(argument);
        if (std::string_view(one->dlpi_name).find(name) != std::string_view::npos) {
          found = {one->dlpi_name, one->dlpi_addr, {one->dlpi_phdr, one->dlpi_phnum}};
        }
        return found ? 1 : 0;
      },
      &wanted);
  return wanted.found;
}

bool Library::has(uintptr_t address, size_t bytes, uint32_t permission) const {
  return std::ranges::any_of(segments, [&](const Elf64_Phdr& segment) {
    const uintptr_t offset = address - (bias + segment.p_vaddr);
    return segment.p_type == PT_LOAD && (segment.p_flags & permission) != 0 &&
           offset < segment.p_memsz && bytes <= segment.p_memsz - offset;
  });
}

std::span<uintptr_t> Library::data() const {
  const std::span<uintptr_t> constant = relocated();
  const auto constant_end = reinterpret_cast<uintptr_t>(constant.data() + constant.size());
  std::span<uintptr_t> largest;
  for (const Elf64_Phdr& segment : segments) {
    const uintptr_t start = bias + segment.p_vaddr;
    const uintptr_t end = start + segment.p_filesz;
    const std::span<uintptr_t> words =
        words_between(constant_end > start && constant_end <= end ? constant_end : start, end);
    // patchelf adds a writable segment for the tables that it moves.
    const bool is_linker_data_segment =
        constant.empty() || (start < constant_end + 2 * kPageSize && end > constant_end);
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0 && is_linker_data_segment &&
        words.size() > largest.size()) {
      largest = words;
    }
  }
  return largest;
}

std::span<uintptr_t> Library::relocated() const {
  const auto found = std::ranges::find(segments, Elf64_Word{PT_GNU_RELRO}, &Elf64_Phdr::p_type);
  return found != segments.end()
             ? words_between(bias + found->p_vaddr, bias + found->p_vaddr + found->p_memsz)
             : std::span<uintptr_t>();
}

uintptr_t* Library::import_slot(std::string_view name) const {
  const auto table = std::ranges::find(segments, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
  if (table == segments.end()) {
    return nullptr;
  }
  const auto value_of = [&](Elf64_Sxword tag) {
    const auto* entry = reinterpret_cast<const Elf64_Dyn*>(bias + table->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) {
      ++entry;
    }
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  };
  // The loader has added the bias to these addresses.
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(value_of(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(value_of(DT_STRTAB));
  const std::span imports(reinterpret_cast<const Elf64_Rela*>(value_of(DT_JMPREL)),
                          value_of(DT_PLTRELSZ) / sizeof(Elf64_Rela));
  if (!has(value_of(DT_JMPREL), imports.size_bytes(), PF_R)) {
    return nullptr;
  }
  for (const Elf64_Rela& one : imports) {
    if (names + symbols[ELF64_R_SYM(one.r_info)].st_name == name) {
      return reinterpret_cast<uintptr_t*>(bias + one.r_offset);
    }
  }
  return nullptr;
}

bool Library::overwrite(uintptr_t& word, uintptr_t value) const {
  // The loader leaves a last page writable if it is shared with variables.
  const std::span<uintptr_t> constant = relocated();
  const uintptr_t page = page_of(&word);
  const bool is_protected =
      page >= page_of(constant.data()) && page < page_of(constant.data() + constant.size());
  if (is_protected && system_call(SYS_mprotect, page, kPageSize, PROT_READ | PROT_WRITE) < 0) {
    return false;
  }
  std::atomic_ref(word).store(value, std::memory_order_release);
  if (is_protected) {
    system_call(SYS_mprotect, page, kPageSize, PROT_READ);
  }
  return true;
}

// A library is listed before it is relocated. Opening it waits for the thread that is loading it.
std::optional<Library> find_library(std::string_view part) {
  const std::optional<Library> listed = find_running_library(part);
  if (!listed) {
    return std::nullopt;
  }
  char path[PATH_MAX] = {};  // copied, because the loader frees its own if that load fails
  std::strncpy(path, listed->path, sizeof path - 1);
  void* handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) {
    dlerror();
    return std::nullopt;
  }
  const std::optional<Library> loaded = find_running_library(path);
  dlclose(handle);
  return loaded;
}

}  // namespace vramtap::interpose
