// Recurrent layers, which cuDNN can size only on a device. The weights and what is kept for the
// backward pass follow formulas that an H100 confirmed. The workspace is an estimate.
#include <map>
#include <mutex>

#include "interpose/null_device/libraries/cudnn.h"

namespace null_device {
namespace {

enum Cell : uint8_t { kLstm = 2, kGru = 3 };  // the others are plain

struct RecurrentLayers {
  int cell;
  int data_type;
  uint64_t inputs;
  uint64_t hidden;
  uint64_t outputs;  // fewer than `hidden` if an LSTM projects them
  uint64_t layers;
  uint64_t directions;

  [[nodiscard]] uint64_t gates() const { return cell == kLstm ? 4 : cell == kGru ? 3 : 1; }
  [[nodiscard]] uint64_t item_bytes() const { return data_type == 0 ? 4 : data_type == 1 ? 8 : 2; }
  [[nodiscard]] uint64_t count() const { return layers * directions; }

  // The rows and columns of a layer's matrices: one for each gate from the input, as many from the
  // state, and then any projection.
  [[nodiscard]] std::pair<uint64_t, uint64_t> matrix(uint64_t layer, uint64_t number) const {
    if (number < gates()) {
      return {hidden, layer < directions ? inputs : outputs * directions};
    }
    return number < 2 * gates() ? std::pair(hidden, outputs)
                                : std::pair(outputs != hidden ? outputs : 0, hidden);
  }

  // In items. All matrices come first, and then all biases.
  [[nodiscard]] uint64_t matrix_offset(uint64_t layer, uint64_t number) const {
    const uint64_t per_layer = 2 * gates() + 1;
    uint64_t items = 0;
    for (uint64_t index = 0; index < layer * per_layer + number; ++index) {
      const auto [rows, columns] = matrix(index / per_layer, index % per_layer);
      items += rows * columns;
    }
    return items;
  }
  [[nodiscard]] uint64_t bias_offset(uint64_t layer, uint64_t number) const {
    return matrix_offset(count(), 0) + (layer * 2 * gates() + number) * hidden;
  }
  [[nodiscard]] uint64_t weight_bytes() const { return bias_offset(count(), 0) * item_bytes(); }
};

std::mutex recurrent_mutex;
auto& recurrent_layers = *new std::map<void*, RecurrentLayers>;  // never destroyed
thread_local uint64_t positions = 0;                             // of the latest batch

RecurrentLayers layers_of(void* descriptor) {
  const std::lock_guard lock(recurrent_mutex);
  return recurrent_layers[descriptor];
}

LibraryStatus describe_weights(void* descriptor, int data_type, uint64_t rows, uint64_t columns) {
  const int sizes[] = {1, static_cast<int>(rows), static_cast<int>(columns)};
  const int strides[] = {sizes[1] * sizes[2], sizes[2], 1};
  return descriptor != nullptr
             ? REAL_CUDNN(cudnnSetTensorNdDescriptor, descriptor, data_type, 3, +sizes, +strides)
             : kSucceeded;
}

}  // namespace

extern "C" {

LibraryStatus cudnnSetRNNDescriptor_v8(void* descriptor, int /*algorithm*/, int cell,
                                       int /*biases*/, int is_bidirectional, int /*input_mode*/,
                                       int data_type, int /*precision*/, int /*math*/, int inputs,
                                       int hidden, int outputs, int layers) {
  const auto wide = [](int number) { return static_cast<uint64_t>(number); };
  const std::lock_guard lock(recurrent_mutex);
  recurrent_layers[descriptor] = {cell,
                                  data_type,
                                  wide(inputs),
                                  wide(hidden),
                                  wide(outputs != 0 ? outputs : hidden),
                                  wide(layers),
                                  wide(is_bidirectional + 1)};
  return kSucceeded;
}

LibraryStatus cudnnSetRNNDataDescriptor(void* /*descriptor*/, int /*data_type*/, int /*layout*/,
                                        int length, int batch) {
  positions = static_cast<uint64_t>(length) * batch;
  return kSucceeded;
}

LibraryStatus cudnnGetRNNWeightSpaceSize(void* /*handle*/, void* descriptor, size_t* out) {
  *out = layers_of(descriptor).weight_bytes();
  return kSucceeded;
}

LibraryStatus cudnnGetRNNWeightParams(void* /*handle*/, void* descriptor, int layer,
                                      size_t /*bytes*/, char* weights, int number,
                                      void* matrix_descriptor, void** matrix, void* bias_descriptor,
                                      void** bias) {
  const RecurrentLayers layers = layers_of(descriptor);
  if (matrix != nullptr) {
    *matrix = weights + layers.matrix_offset(layer, number) * layers.item_bytes();
  }
  if (bias != nullptr) {
    *bias = weights + layers.bias_offset(layer, number) * layers.item_bytes();
  }
  const auto [rows, columns] = layers.matrix(layer, number);
  const LibraryStatus status = describe_weights(matrix_descriptor, layers.data_type, rows, columns);
  return status != kSucceeded
             ? status
             : describe_weights(bias_descriptor, layers.data_type, layers.hidden, 1);
}

LibraryStatus cudnnGetRNNTempSpaceSizes(void* /*handle*/, void* descriptor, int is_training,
                                        void* /*inputs*/, size_t* workspace, size_t* reserve) {
  const RecurrentLayers layers = layers_of(descriptor);
  const uint64_t states = positions * layers.hidden * layers.item_bytes();
  const uint64_t kept_per_layer = layers.cell == kLstm ? 6 : layers.cell == kGru ? 7 : 2;
  if (reserve != nullptr) {
    *reserve =
        is_training != 0 ? (kept_per_layer * layers.count() - layers.directions) * states : 0;
  }
  const uint64_t estimate =
      32 * kMiB + (layers.gates() + 1) * layers.directions * states + layers.weight_bytes();
  if (workspace != nullptr) {
    *workspace = estimate;
  }
  note_cudnn_workspace(estimate, estimate);
  return kSucceeded;
}

// PyTorch asserts that dropout has a state.
LibraryStatus cudnnDropoutGetStatesSize(void* /*handle*/, size_t* out) {
  *out = kMiB;
  return kSucceeded;
}

}  // extern "C"
}  // namespace null_device
