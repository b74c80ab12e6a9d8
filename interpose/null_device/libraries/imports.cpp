// Makes every CUDA function that the null device lacks fail with a message. Left alone, such a call
// would reach NVIDIA's library with a handle of ours, and crash there.
#include "interpose/null_device/libraries/imports.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "interpose/null_device/libraries/library.h"
#include "interpose/null_device/libraries/stubs.h"
#include "interpose/null_device/refusals.h"

namespace null_device {
namespace {

struct Family {
  std::string_view prefix;  // of its functions
  std::string_view file;    // how its library's name starts
  int not_supported;        // its status for that
};
constexpr Family kFamilies[] = {
    {"cuda", "libcudart", 801},     {"__cuda", "libcudart", 801},    {"cublas", "libcublas", 15},
    {"cudnn", "libcudnn", 3000},    {"cufft", "libcufft", 16},       {"curand", "libcurand", 999},
    {"cusolver", "libcusolver", 9}, {"cusparse", "libcusparse", 10}, {"nccl", "libnccl", 5},
    {"cuFile", "libcufile", 5001},  {"nvshmem", "libnvshmem", 1},
};

const Family* family_of(std::string_view function) {
  const Family* found = std::ranges::find_if(kFamilies, [&](const Family& family) {
    const std::string_view rest = function.substr(std::min(family.prefix.size(), function.size()));
    return function.starts_with(family.prefix) && !rest.empty() &&
           (std::isupper(static_cast<unsigned char>(rest[0])) != 0 || family.prefix == "nvshmem");
  });
  return found != std::end(kFamilies) ? found : nullptr;
}

struct DynamicTables {
  const Elf64_Sym* symbols = nullptr;
  const char* names = nullptr;
  std::span<const Elf64_Rela> relocations[2];  // for calls, and for addresses
};

// glibc has turned the entries into addresses, if the section is writable.
DynamicTables tables_of(const Elf64_Dyn* dynamic) {
  const auto value = [&](int64_t tag) {
    const Elf64_Dyn* entry = dynamic;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) {
      ++entry;
    }
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  };
  const auto list = [&](int64_t start, int64_t bytes) {
    return std::span(reinterpret_cast<const Elf64_Rela*>(value(start)),
                     value(bytes) / sizeof(Elf64_Rela));
  };
  return {reinterpret_cast<const Elf64_Sym*>(value(DT_SYMTAB)),
          reinterpret_cast<const char*>(value(DT_STRTAB)),
          {list(DT_JMPREL, DT_PLTRELSZ), list(DT_RELA, DT_RELASZ).subspan(value(DT_RELACOUNT))}};
}

void* own_handle() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(own_handle), &self);
  return dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

void redirect_unknown(uintptr_t bias, const DynamicTables& tables) {
  static void* const self = own_handle();
  for (const std::span<const Elf64_Rela> relocations : tables.relocations) {
    for (const Elf64_Rela& relocation : relocations) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      const Elf64_Sym& symbol = tables.symbols[ELF64_R_SYM(relocation.r_info)];
      if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
          symbol.st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT) {
        continue;
      }
      const char* name = tables.names + symbol.st_name;
      const Family* family = family_of(name);
      if (family == nullptr || works_without_a_device(name) || dlsym(self, name) != nullptr) {
        continue;
      }
      const uintptr_t slot = bias + relocation.r_offset;
      const auto page = static_cast<uintptr_t>(getpagesize());
      if (mprotect(reinterpret_cast<void*>(slot / page * page), page, PROT_READ | PROT_WRITE) ==
          0) {
        *reinterpret_cast<void**>(slot) = refusal_for(name, family->not_supported);
      }
    }
  }
}

}  // namespace

void refuse_unknown_imports() {
  static std::mutex mutex;
  static auto& done = *new std::set<const Elf64_Dyn*>;
  static uint64_t loads_seen = 0;
  using Found = std::vector<std::pair<uintptr_t, const Elf64_Dyn*>>;
  const auto collect = [](dl_phdr_info* library, size_t /*size*/, void* found) {
    if (library->dlpi_adds == loads_seen) {
      return 1;
    }
    const std::string_view file = vramtap::file_name(library->dlpi_name);
    const auto is_its_file = [&](const Family& family) { return file.starts_with(family.file); };
    if (std::ranges::none_of(kFamilies, is_its_file)) {
      for (const Elf64_Phdr& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
        if (segment.p_type == PT_DYNAMIC && (segment.p_flags & PF_W) != 0) {
          static_cast<Found*>(found)->emplace_back(
              library->dlpi_addr,
              reinterpret_cast<const Elf64_Dyn*>(library->dlpi_addr + segment.p_vaddr));
        }
      }
    }
    return 0;
  };
  const auto count_loads = [](dl_phdr_info* library, size_t /*size*/, void* /*unused*/) {
    loads_seen = library->dlpi_adds;
    return 1;
  };
  const std::lock_guard lock(mutex);
  Found found;
  dl_iterate_phdr(collect, &found);
  dl_iterate_phdr(count_loads, nullptr);
  for (const auto& [bias, dynamic] : found) {
    if (done.insert(dynamic).second) {
      redirect_unknown(bias, tables_of(dynamic));
    }
  }
}

}  // namespace null_device
