#include "sites.h"

#include <map>
#include <stdexcept>

namespace workload {
namespace {

using binding::Route;
using BlockPointer = std::shared_ptr<binding::Block>;

BlockPointer make_weights(std::size_t bytes) { return allocate(Route::kTensor, bytes); }
BlockPointer make_activations(std::size_t bytes) { return allocate(Route::kTensor, bytes); }
BlockPointer make_gradients(std::size_t bytes) { return allocate(Route::kTensor, bytes); }
BlockPointer make_workspace(std::size_t bytes) { return allocate(Route::kRaw, bytes); }
BlockPointer make_direct(std::size_t bytes) { return allocate(Route::kDirect, bytes); }

}  // namespace

BlockPointer allocate_at(const std::string& site, std::size_t bytes) {
  static const std::map<std::string, BlockPointer (*)(std::size_t)> sites = {
      {"weights", make_weights},     {"activations", make_activations},
      {"gradients", make_gradients}, {"workspace", make_workspace},
      {"direct", make_direct},
  };
  const auto found = sites.find(site);
  if (found == sites.end()) {
    throw std::runtime_error("unknown site: " + site);
  }
  return found->second(bytes);
}

}  // namespace workload
