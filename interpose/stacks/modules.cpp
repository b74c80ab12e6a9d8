#include "interpose/stacks/modules.h"

#include <sys/uio.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "interpose/loader/exports.h"
#include "interpose/process/per_process.h"
#include "interpose/stacks/mappings.h"
#include "interpose/stacks/memo.h"
#include "interpose/stacks/walk_cache.h"

namespace vramtap::interpose {
namespace {

struct Modules {
  SpinLock lock;
  std::atomic<uint32_t> count;
  Module entries[kMaxModules];  // entry 0 stays empty
  size_t path_bytes;
  char paths[kMaxModules * 128];
  MappedFile scratch;

  std::span<Module> known() { return {entries + 1, count.load()}; }
};
constinit PerProcess<Modules> modules;

// A hash of the module's headers, which include the build id. They are read through the kernel,
// which returns an error for an unmapped address instead of faulting. Where that call is forbidden,
// all fingerprints are equal.
uint64_t fingerprint_at(const Recording& recording, uintptr_t start) {
  std::byte headers[1024] = {};
  const iovec to{headers, sizeof headers};
  const iovec from{reinterpret_cast<void*>(start), sizeof headers};
  system_call(SYS_process_vm_readv, recording.pid(), &to, 1, &from, 1, 0);
  return Hash().add(headers).key();
}

bool read_layout(Module& module) {
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(module.start);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr) > kPageSize) {
    return false;
  }
  module.segments = {reinterpret_cast<const Elf64_Phdr*>(module.start + header.e_phoff),
                     header.e_phnum};
  module.end = 0;
  for (const Elf64_Phdr& segment : module.segments) {
    if (segment.p_type == PT_LOAD) {
      if (module.end == 0) {
        module.bias = module.start - (segment.p_vaddr - segment.p_offset);
      }
      module.end = module.bias + segment.p_vaddr + segment.p_memsz;
    }
  }
  return module.end != 0;
}

ring::ModuleHead read_build_id(const Module& module) {
  ring::ModuleHead head{};
  const auto padded = [](size_t size) { return (size + 3) & ~size_t{3}; };
  for (const Elf64_Phdr& segment : module.segments) {
    uintptr_t at = module.bias + segment.p_vaddr;
    const uintptr_t end = at + segment.p_filesz;
    if (segment.p_type != PT_NOTE || at < module.start || end > module.end) {
      continue;
    }
    while (at + sizeof(Elf64_Nhdr) <= end) {
      const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(at);
      const uintptr_t value = at + sizeof note + padded(note.n_namesz);
      at = value + padded(note.n_descsz);
      if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" && at <= end &&
          note.n_descsz <= sizeof head.build_id) {
        head.build_id_size = static_cast<uint8_t>(note.n_descsz);
        std::memcpy(head.build_id, reinterpret_cast<const void*>(value), note.n_descsz);
      }
    }
  }
  return head;
}

std::optional<const Module*> add_module(Recording& recording, Modules& all, uintptr_t address) {
  MappedFile& file = *new (&all.scratch) MappedFile;
  const uint32_t id = all.count + 1;
  const std::optional<bool> is_file = find_mapped_file(address, file);
  if (!is_file) {
    return std::nullopt;
  }
  if (id == kMaxModules || !*is_file ||
      file.path.view().size() >= sizeof all.paths - all.path_bytes) {
    return nullptr;
  }
  const std::string_view path = file.path.view();
  Module& module = all.entries[id];
  module.id = id;
  module.start = file.start;
  if (!read_layout(module) || address >= module.end) {
    return nullptr;
  }
  if (!recording.define_as(ring::Definition::kModule, id,
                           {ring::bytes_of(read_build_id(module)), text_bytes(path)})) {
    return std::nullopt;
  }
  module.fingerprint = fingerprint_at(recording, module.start);
  module.is_ours = is_own_address(reinterpret_cast<void*>(address));
  char* kept = all.paths + all.path_bytes;
  std::memcpy(kept, path.data(), path.size());
  all.path_bytes += path.size() + 1;
  module.path = kept;
  module.name = file_name(kept);
  module.loaded = true;
  all.count = id;
  return &module;
}

}  // namespace

const Module* module_table() {
  Modules* all = modules.get();
  return all != nullptr ? all->entries : nullptr;
}

std::optional<const Module*> find_module(Recording& recording, uintptr_t address) {
  Modules* all = modules.get();
  if (all == nullptr) {
    return nullptr;
  }
  const std::lock_guard hold(all->lock);
  for (Module& module : all->known()) {
    if (module.loaded && address >= module.start && address < module.end) {
      // A library opened with RTLD_DEEPBIND can unload another without our dlclose seeing it.
      if (fingerprint_at(recording, module.start) == module.fingerprint) {
        return &module;
      }
      module.loaded = false;
      invalidate_cached_walks();
    }
  }
  return add_module(recording, *all, address);
}

void forget_unloaded_modules() {
  if (Modules* all = modules.peek()) {
    for (Module& module : all->known()) {
      if (module.loaded && !is_mapped(reinterpret_cast<void*>(module.start))) {
        module.loaded = false;
        invalidate_cached_walks();
      }
    }
  }
}

}  // namespace vramtap::interpose
