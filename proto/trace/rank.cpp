#include "proto/trace/rank.h"

#include <charconv>
#include <climits>
#include <cstdint>
#include <cstdlib>

namespace vramtap::trace {
namespace {

std::optional<int> count_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? read_count(value) : std::nullopt;
}

struct Launcher {
  const char* rank;
  const char* size;
};
constexpr Launcher kLaunchers[] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                   {"PMIX_RANK", "SLURM_STEP_NUM_TASKS"},
                                   {"PMI_RANK", "PMI_SIZE"},
                                   {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};

}  // namespace

std::optional<int> read_count(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && number >= 0 ? std::optional(number)
                                                                  : std::nullopt;
}

Rank rank_in_environment() {
  // A torchrun under Slurm sets RANK, and inherits SLURM_PROCID.
  if (const std::optional<int> rank = count_in("RANK")) {
    return {rank};
  }
  // Lightning sets these three. Its processes may also all inherit the rank of one launcher task,
  // so that rank is used only if the launcher's size equals WORLD_SIZE.
  const std::optional<int> node = count_in("NODE_RANK");
  const std::optional<int> local = count_in("LOCAL_RANK");
  const std::optional<int> world = count_in("WORLD_SIZE");
  for (const Launcher& launcher : kLaunchers) {
    const std::optional<int> rank = count_in(launcher.rank);
    if (rank && (!node || !local || !world || count_in(launcher.size) == world)) {
      return {rank};
    }
  }
  if (!node || !local) {
    return {};
  }
  const std::optional<int> each = *node == 0 ? 0 : count_in("LOCAL_WORLD_SIZE");
  const int64_t rank = int64_t{*node} * each.value_or(0) + *local;
  return each && rank <= INT_MAX ? Rank{static_cast<int>(rank)} : Rank{.is_left_to_reader = true};
}

}  // namespace vramtap::trace
