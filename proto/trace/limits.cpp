#include "proto/trace/limits.h"

#include <algorithm>
#include <functional>

namespace vramtap::trace {
namespace {

template <class Messages, class Count>
bool has_at_most(const Messages& messages, Count count, int most) {
  return std::ranges::all_of(
      messages, [&](const auto& message) { return std::invoke(count, message) <= most; });
}

template <class Messages, class Text>
bool has_short(const Messages& messages, Text text) {
  return std::ranges::all_of(messages, [&](const auto& message) {
    return std::invoke(text, message).size() <= kMaxTextBytes;
  });
}

bool has_few_keepers(const pb::DeviceSummary& device) {
  const auto is_small = [](const pb::Ages& ages) {
    return ages.stacks_size() <= kMaxKeepers &&
           has_at_most(ages.stacks(), &pb::StackAges::stretches_size, kMaxStretches);
  };
  return is_small(device.ages()) && is_small(device.at_oom().ages()) &&
         std::ranges::all_of(device.at_earlier_ooms(), is_small, &pb::Snapshot::ages);
}

bool is_short_path(const pb::Retainer& retainer) {
  return retainer.steps_size() <= kMaxRetainerSteps && retainer.also_size() <= kMaxAlso &&
         has_short(retainer.steps(), std::identity{}) &&
         has_short(retainer.also(), std::identity{});
}

}  // namespace

bool is_within_limits(const pb::Definitions& definitions) {
  return has_at_most(definitions.chains(), &pb::Chain::locations_size, kMaxLocationsInChain) &&
         has_at_most(definitions.locations(), &pb::Location::frames_size, kMaxFramesInLocation) &&
         has_at_most(definitions.shapes(), &pb::Shape::sizes_size, kMaxDimensions) &&
         has_short(definitions.strings(), &pb::String::text) &&
         has_short(definitions.mark_names(), &pb::String::text) &&
         has_short(definitions.allocator_settings(), &pb::String::text) &&
         has_short(definitions.shapes(), &pb::Shape::dtype) &&
         has_short(definitions.pools(), &pb::Pool::name) &&
         has_short(definitions.devices(), &pb::Device::name) &&
         has_short(definitions.dry_facts(), &pb::DryFact::name) &&
         has_short(definitions.nn_modules(), &pb::NnModule::path) &&
         has_short(definitions.nn_modules(), &pb::NnModule::type) &&
         has_short(definitions.nn_modules(), &pb::NnModule::optimizer) &&
         std::ranges::all_of(definitions.retainers(), is_short_path) &&
         has_short(definitions.notes(), std::identity{});
}

bool is_within_limits(const pb::Summary& summary) {
  return summary.devices_size() <= kMaxDevices && summary.failures_size() <= kMaxFailures &&
         summary.marks_size() <= kMaxMarks && summary.regions_size() <= kMaxRegions &&
         has_at_most(summary.regions(), &pb::Region::devices_size, kMaxDevices) &&
         has_at_most(summary.marks(), &pb::Mark::allocated_size, kMaxDevices) &&
         has_at_most(summary.devices(), &pb::DeviceSummary::pools_size, kMaxPools) &&
         std::ranges::all_of(summary.devices(), has_few_keepers);
}

}  // namespace vramtap::trace
