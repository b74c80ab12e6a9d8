#include <algorithm>
#include <deque>

#include "proto/ring/text.h"
#include "tools/compare/diff.h"

namespace vramtap::tools {
namespace {

using Processes = std::vector<const ProcessReport*>;
using Partners = std::map<const ProcessReport*, const ProcessReport*>;
using CommandKey = std::vector<std::string>;

const pb::Process& facts_of(const ProcessReport* process) { return process->trace.process(); }

// The interpreter is named without its folder, since environments move.
CommandKey command_of(const pb::Process& process) {
  CommandKey words(process.command().begin(), process.command().end());
  if (!words.empty()) {
    words.front() = std::string(file_name(words.front()));
  }
  return words;
}

// "train.py" for python -u src/train.py --epochs 3.
CommandKey program_of(const pb::Process& process) {
  const CommandKey words = command_of(process);
  if (words.empty() || !words.front().starts_with("python")) {
    return {words.empty() ? "" : words.front()};
  }
  for (size_t index = 1; index < words.size(); ++index) {
    if (!words[index].starts_with('-') && words[index - 1] != "-W" && words[index - 1] != "-X") {
      return {std::string(file_name(words[index]))};
    }
  }
  return {""};
}

CommandKey nothing_of(const pb::Process& /*process*/) { return {}; }

// What two processes need in order to be paired: equal ranks, at most one rank, or no rank.
enum class RankRule : uint8_t { kEqual, kOneAtMost, kNeither };

Processes users_of_cuda(const Report& report) {
  Processes processes;
  for (const ProcessReport& process : report.processes) {
    if (!process.devices.empty()) {
      processes.push_back(&process);
    }
  }
  return processes;
}

bool allows(RankRule ranks, const pb::Process& one, const pb::Process& other) {
  if (one.has_rank() && other.has_rank()) {
    return ranks == RankRule::kEqual && one.rank() == other.rank();
  }
  return ranks == RankRule::kOneAtMost ||
         (ranks == RankRule::kNeither && !one.has_rank() && !other.has_rank());
}

void pair_by(CommandKey (*key_of)(const pb::Process&), RankRule ranks,
             std::array<Processes, 2>& left, Partners& partners) {
  std::erase_if(left[0], [&](const ProcessReport* one) {
    const CommandKey key = key_of(facts_of(one));
    const auto found = std::ranges::find_if(left[1], [&](const ProcessReport* other) {
      return allows(ranks, facts_of(one), facts_of(other)) && key_of(facts_of(other)) == key;
    });
    if (found == left[1].end()) {
      return false;
    }
    partners[one] = *found;
    left[1].erase(found);
    return true;
  });
}

Partners pair_processes(const Report& first, const Report& second) {
  std::array left = {users_of_cuda(first), users_of_cuda(second)};
  Partners partners;
  for (const auto key_of : {command_of, nothing_of}) {
    pair_by(key_of, RankRule::kEqual, left, partners);
  }
  for (const auto key_of : {command_of, program_of}) {
    pair_by(key_of, RankRule::kOneAtMost, left, partners);
  }
  const auto without_rank = [](const Processes& processes) {
    return std::ranges::count_if(processes,
                                 [](const auto* one) { return !facts_of(one).has_rank(); });
  };
  if (without_rank(left[0]) == without_rank(left[1])) {
    pair_by(nothing_of, RankRule::kNeither, left, partners);
  }
  // The user has asked for these two runs to be compared.
  if (partners.empty() && !left[0].empty() && !left[1].empty()) {
    partners[left[0].front()] = left[1].front();
  }
  return partners;
}

// By CUDA's number, then in order.
void pair_devices(const ProcessReport& first, const ProcessReport& second, Pairing& pairing) {
  const auto with_number_of = [](const ProcessReport& process, const DeviceReport& like) {
    const auto found = std::ranges::find(process.devices, like.figures.ordinal(),
                                         [](const auto& one) { return one.figures.ordinal(); });
    return found != process.devices.end() ? &*found : nullptr;
  };
  std::deque<const DeviceReport*> spare;
  for (const DeviceReport& device : second.devices) {
    if (with_number_of(first, device) == nullptr) {
      spare.push_back(&device);
    }
  }
  for (const DeviceReport& device : first.devices) {
    const DeviceReport* partner = with_number_of(second, device);
    if (partner == nullptr && !spare.empty()) {
      partner = spare.front();
      spare.pop_front();
    }
    if (partner != nullptr) {
      pairing.pairs.emplace_back(&device, partner);
      std::erase(pairing.only_first, &device);
      std::erase(pairing.only_second, partner);
    }
  }
}

}  // namespace

Pairing pair_up(const Report& first, const Report& second) {
  const Partners partners = pair_processes(first, second);
  Pairing pairing{.only_first = devices_of(first), .only_second = devices_of(second)};
  for (const ProcessReport& process : first.processes) {
    if (partners.contains(&process)) {
      pair_devices(process, *partners.at(&process), pairing);
    }
  }
  return pairing;
}

}  // namespace vramtap::tools
