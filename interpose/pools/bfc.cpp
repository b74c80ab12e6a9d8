// All requests go through two virtual functions, so their places in the vtables are overwritten.
// XLA's are local symbols, which cannot be interposed.
#include "interpose/pools/bfc.h"

#include <algorithm>
#include <array>

#include "interpose/loader/exports.h"
#include "interpose/loader/local_symbols.h"
#include "interpose/pools/guest.h"

namespace vramtap::interpose {
namespace {

// Seen in JAX 0.11 and TensorFlow 2.22: allocate, deallocate, and the size of a block.
constexpr std::array kBfcNames = {
    "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE",
    "_ZN3tsl12BFCAllocator13DeallocateRawEPv", "_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv"};
using BfcAddresses = std::array<uintptr_t, kBfcNames.size()>;

// The start of tsl::AllocationAttributes.
struct BfcAttributes {
  bool retry_on_failure;  // if not, the caller has another way
};

BfcAddresses find_bfc_functions(const Library& library) {
  BfcAddresses found{};
  std::array<LocalSymbol, kBfcNames.size()> local;
  for (size_t index = 0; index < found.size(); ++index) {
    found[index] = reinterpret_cast<uintptr_t>(find_export(library, kBfcNames[index]));
    local[index].part = kBfcNames[index];
  }
  if (found[0] == 0) {
    find_local_symbols(library.path, local);
    std::ranges::transform(local, found.begin(), [&](const LocalSymbol& function) {
      return function.value != 0 ? library.bias + function.value : 0;
    });
  }
  return found;
}

// The symbols come from a file that may have been replaced since it was loaded. Finding all three
// close together in a vtable confirms that it was not.
bool is_in_a_vtable(std::span<const uintptr_t> words, const BfcAddresses& functions) {
  constexpr ptrdiff_t kMostSlots = 24;
  for (auto at = std::ranges::find(words, functions[0]); at != words.end();
       at = std::find(at + 1, words.end(), functions[0])) {
    const auto end = at + std::min(kMostSlots, words.end() - at);
    if (std::find(at, end, functions[1]) != end && std::find(at, end, functions[2]) != end) {
      return true;
    }
  }
  return false;
}

template <GuestPool& Pool>
class BfcHook {
 public:
  static bool attach(const Library& library) {
    originals = find_bfc_functions(library);
    if (std::ranges::count(originals, 0) != 0 || !is_in_a_vtable(library.relocated(), originals)) {
      return false;
    }
    // Frees are hooked first. If the second hook then fails, no block is recorded whose free would
    // be missed.
    return redirect(library, originals[1], reinterpret_cast<uintptr_t>(&deallocate)) &&
           redirect(library, originals[0], reinterpret_cast<uintptr_t>(&allocate));
  }

 private:
  static bool redirect(const Library& library, uintptr_t from, uintptr_t to) {
    return std::ranges::all_of(library.relocated(), [&](uintptr_t& word) {
      return word != from || library.overwrite(word, to);
    });
  }

  static void* allocate(void* self, size_t alignment, size_t bytes,
                        const BfcAttributes* attributes) {
    void* block = nullptr;
    serve_request(Pool, self, [&] {
      block =
          reinterpret_cast<decltype(&allocate)>(originals[0])(self, alignment, bytes, attributes);
    });
    const DeviceOrdinal device = device_of_allocator(self);
    if (device != kNoDevice && block != nullptr) {
      const auto size_of = reinterpret_cast<size_t (*)(const void*, const void*)>(originals[2]);
      publish_as_guest(Pool, {.address = reinterpret_cast<uintptr_t>(block),
                              .size = size_of(self, block),
                              .extra = bytes,
                              .kind = Kind::kBlockAllocate});
    } else if (bytes != 0) {
      publish_guest_failure(Pool, bytes, device, !attributes->retry_on_failure);
    }
    return block;
  }

  static void deallocate(void* self, void* block) {
    if (block != nullptr && device_of_allocator(self) != kNoDevice) {
      publish_as_guest(Pool,
                       {.address = reinterpret_cast<uintptr_t>(block), .kind = Kind::kBlockFree});
    }
    reinterpret_cast<decltype(&deallocate)>(originals[1])(self, block);
  }

  static inline constinit BfcAddresses originals{};
};

}  // namespace

bool attach_to_xla_allocator(const Library& library) { return BfcHook<xla_pool>::attach(library); }

bool attach_to_tensorflow_allocator(const Library& library) {
  return BfcHook<tensorflow_pool>::attach(library);
}

}  // namespace vramtap::interpose
