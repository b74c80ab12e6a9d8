// A job's torch.nn.Modules, and which of them are its repeated layers.
#pragma once

#include <limits>
#include <map>
#include <string_view>
#include <vector>

#include "tools/load/catalog.h"

namespace vramtap::tools {

// As much of a tensor's shape as the remedies read. All zero if it is unknown.
struct Dims {
  uint64_t elements = 0;
  uint64_t lead = 0;    // the first dimension
  uint64_t height = 0;  // the last but one
  uint64_t width = 0;   // the last
  uint32_t rank = 0;

  static Dims matrix(uint64_t rows, uint64_t columns) {
    return {rows * columns, rows, rows, columns, 2};
  }
  [[nodiscard]] uint64_t rows() const { return width != 0 ? elements / width : 0; }
  // A weight's gradient may be made transposed.
  [[nodiscard]] bool is_like(const Dims& other) const {
    return elements != 0 && elements == other.elements && rank == other.rank &&
           (width == other.width || width == other.height);
  }
};
Dims dims_of(const pb::Shape* shape);

inline constexpr int kNoLayer = -1;

struct ModelPart {
  std::string_view path;
  std::string_view type;
  std::string_view optimizer;  // the type of the one that has its weights
  bool gets_gradients = false;
  double first_call = std::numeric_limits<double>::infinity();  // when it first made a block
  int layer = kNoLayer;                                         // that it is in
  Dims weight;                                                  // its largest
  uint32_t weight_item_bytes = 0;
  uint64_t weight_bytes = 0;  // of all its own
  bool is_tied = false;       // `weight` belongs to another module

  [[nodiscard]] std::string_view name() const { return path.substr(path.rfind('.') + 1); }
  [[nodiscard]] std::string_view parent() const { return path.substr(0, path.rfind('.')); }
  [[nodiscard]] bool contains(const ModelPart& other) const {
    return other.path.starts_with(path) &&
           (other.path.size() == path.size() || other.path[path.size()] == '.');
  }
};

struct Layer {
  const ModelPart* module;
  uint64_t weight_bytes;  // with its submodules
  bool gets_gradients = false;
  uint64_t channels = 0;  // the sum of the outputs of its Linears and convolutions
};

class Model {
 public:
  explicit Model(const Catalog& catalog);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  // The empty path gives the part for blocks of no module.
  ModelPart& part(std::string_view path);
  // Call it once all weights have been added to their parts.
  void find_layers_and_ties();

  [[nodiscard]] const std::map<std::string_view, ModelPart>& parts() const { return parts_; }
  // The path of the model that it is a part of.
  [[nodiscard]] std::string_view outermost(const ModelPart& module) const;
  // Each list of layers in the order of its numbers, and the lists as they first ran.
  [[nodiscard]] const std::vector<Layer>& layers() const { return layers_; }
  [[nodiscard]] const ModelPart& outside() const { return parts_.begin()->second; }
  // The Linear that makes a score for each word of an Embedding. Null if there is none.
  [[nodiscard]] const ModelPart* head() const { return head_; }

 private:
  [[nodiscard]] std::vector<ModelPart*> inside(const ModelPart& module);
  [[nodiscard]] uint64_t weight_bytes_in(const ModelPart& module);
  void number_layers();
  void find_head();

  std::map<std::string_view, ModelPart> parts_;
  std::vector<Layer> layers_;
  const ModelPart* head_ = nullptr;
};

}  // namespace vramtap::tools
