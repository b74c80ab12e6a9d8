#include "tools/attribute/retainers.h"

#include <algorithm>
#include <map>
#include <utility>

#include "proto/trace/limits.h"

namespace vramtap::tools {
namespace {

std::string first_steps(const pb::Retainer& retainer, size_t count) {
  std::string text;
  for (int index = 0; index < retainer.steps_size() && std::cmp_less(index, count); ++index) {
    text += retainer.steps(index);
  }
  return text;
}

// The key with the most bytes. Of equals, the first.
template <class Key>
Key largest_in(const std::map<Key, uint64_t>& bytes) {
  return std::ranges::max_element(bytes, {}, [](const auto& entry) { return entry.second; })->first;
}

// What one retainer has.
struct RetainerSum {
  const pb::Retainer* retainer = nullptr;
  uint64_t bytes = 0;
  uint64_t count = 0;
  uint64_t inferred = 0;
  uint64_t dead = 0;
  uint64_t idle = 0;
  std::map<Category, uint64_t> categories;
};

void describe_views(const std::vector<const RetainerSum*>& sums, KeptGroup& group) {
  std::map<uint64_t, uint64_t> bytes_by_ratio;
  uint64_t viewed = 0;
  for (const RetainerSum* sum : sums) {
    if (sum->retainer->view_ratio() != 0 && !sum->retainer->through_graph()) {
      bytes_by_ratio[sum->retainer->view_ratio()] += sum->bytes;
      viewed += sum->bytes;
    }
  }
  if (viewed != 0 && viewed >= group.bytes - viewed) {
    group.view_ratio = bytes_by_ratio.begin()->first;
    group.views_are_alike = bytes_by_ratio.size() == 1 && viewed == group.bytes;
  }
}

KeptGroup group_of(const std::vector<const RetainerSum*>& sums) {
  KeptGroup group{.main = (*std::ranges::max_element(sums, {}, &RetainerSum::bytes))->retainer};
  size_t shared = group.main->steps_size();
  std::map<Category, uint64_t> categories;
  std::map<std::string_view, uint64_t> others;
  for (const RetainerSum* sum : sums) {
    const auto& steps = sum->retainer->steps();
    shared = std::min<size_t>(
        shared, std::ranges::mismatch(steps, group.main->steps()).in1 - steps.begin());
    group.bytes += sum->bytes;
    group.count += sum->count;
    group.dead += sum->dead;
    group.idle += sum->idle;
    group.inferred += sum->inferred;
    group.in_graphs += sum->retainer->through_graph() ? sum->bytes : 0;
    for (const auto& [category, bytes] : sum->categories) {
      categories[category] += bytes;
    }
    for (const std::string& other : sum->retainer->also()) {
      others[other] += sum->bytes;
    }
  }
  while (shared > 1 && group.main->steps(static_cast<int>(shared) - 1) == ".*") {
    --shared;
  }
  group.path = first_steps(*group.main, shared);
  group.category = largest_in(categories);
  for (const auto& [other, bytes] : others) {
    if (bytes >= group.bytes / 2 && group.also.size() < trace::kMaxAlso) {
      group.also.emplace_back(other);
      group.also_have_all &= bytes == group.bytes;
    }
  }
  describe_views(sums, group);
  return group;
}

}  // namespace

std::string path_of(const pb::Retainer& retainer) { return first_steps(retainer, SIZE_MAX); }

std::string variable_of(const pb::Retainer& retainer) {
  return first_steps(retainer, retainer.variable_steps());
}

std::string model_of(const pb::Retainer& retainer) {
  const auto& steps = retainer.steps();
  const auto is_inside = [](const std::string& step) {
    return step.starts_with('.') || step.starts_with('[');
  };
  return first_steps(retainer, std::ranges::find_if(steps, is_inside) - steps.begin());
}

bool is_same_variable(const pb::Retainer& one, const pb::Retainer& other) {
  const auto own_name = [](const pb::Retainer& retainer) {
    const std::string variable = variable_of(retainer);
    return variable.substr(variable.find_last_of(". ") + 1);
  };
  return own_name(one) == own_name(other);
}

std::vector<KeptGroup> kept_groups(std::span<const Block> blocks, GroupBy by) {
  std::map<uint32_t, RetainerSum> sums;
  for (const Block& block : blocks) {
    if (block.retainer != nullptr) {
      RetainerSum& sum = sums[block.retainer->id()];
      sum.retainer = block.retainer;
      sum.bytes += block.size;
      sum.count += 1;
      sum.dead += block.usage == Usage::kDead ? block.size : 0;
      sum.idle += block.usage == Usage::kIdle ? block.size : 0;
      sum.inferred += block.retainer_is_inferred ? block.size : 0;
      sum.categories[block.category] += block.size;
    }
  }
  std::map<std::string, std::vector<const RetainerSum*>> alike;
  for (const auto& [id, sum] : sums) {
    const auto name_of = by == GroupBy::kPath       ? path_of
                         : by == GroupBy::kVariable ? variable_of
                                                    : model_of;
    alike[name_of(*sum.retainer)].push_back(&sum);
  }
  std::vector<KeptGroup> groups;
  groups.reserve(alike.size());
  for (const auto& [name, members] : alike) {
    groups.push_back(group_of(members));
  }
  std::ranges::stable_sort(groups, std::greater(), &KeptGroup::bytes);
  return groups;
}

std::optional<KeptGroup> kept_together(std::span<const Block> blocks) {
  uint64_t total = 0;
  for (const Block& block : blocks) {
    total += block.size;
  }
  const std::vector<KeptGroup> groups = kept_groups(blocks, GroupBy::kModel);
  return !groups.empty() && groups[0].bytes >= total / 2 ? std::optional(groups[0]) : std::nullopt;
}

const pb::Retainer* main_retainer(std::span<const Block* const> blocks) {
  std::map<uint32_t, uint64_t> bytes;
  uint64_t total = 0;
  for (const Block* block : blocks) {
    bytes[block->retainer != nullptr ? block->retainer->id() : 0] += block->size;
    total += block->size;
  }
  if (const auto unknown = bytes.extract(0);
      bytes.empty() || (unknown && unknown.mapped() > total / 2)) {
    return nullptr;
  }
  const uint32_t id = largest_in(bytes);
  return (*std::ranges::find_if(blocks,
                                [&](const Block* block) {
                                  return block->retainer != nullptr && block->retainer->id() == id;
                                }))
      ->retainer;
}

}  // namespace vramtap::tools
