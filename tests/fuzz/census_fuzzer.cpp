// A census that the job may have written anything into, read against a few live blocks.
//
// Blind changes would break its counts, so the input is a shorthand: four bytes for each node, and
// then five for each edge.
#include <random>

#include "collector/census/retainer_finder.h"
#include "harness.h"
#include "proto/ring/census.h"
#include "proto/trace/limits.h"

namespace vramtap::fuzz {
namespace {

constexpr uint32_t kCensusNodes = 24;
constexpr uint64_t kCensusBlocks = 8;
constexpr uint64_t kCensusBlockBytes = 1024;
constexpr std::string_view kCensusNames[] = {
    "",     "__main__", "sys",      "last_exc", "_modules", "_parameters", "param_groups",
    "Out",  "_oh",      "params",   "state",    "0",        "_orig_mod",   "main_grad",
    "keys", "KVCache",  "__func__", "self",     "\xff\n",   "_hooks",      "opt_state"};

std::string census_from(std::string_view input) {
  const auto next = [&](size_t limit) {
    const auto byte = static_cast<uint8_t>(input.empty() ? 0 : input.front());
    input.remove_prefix(input.empty() ? 0 : 1);
    return static_cast<uint32_t>(byte % limit);
  };
  std::string names;
  std::vector<uint32_t> starts;
  for (const std::string_view name : kCensusNames) {
    starts.push_back(names.size());
    names.append(name) += '\0';
  }
  ring::CensusHead head{kCensusNodes, 0, static_cast<uint32_t>(names.size()),
                        static_cast<ring::Coverage>(next(3)), static_cast<uint16_t>(next(2))};
  std::string records;
  for (uint32_t node = 0; node < kCensusNodes; ++node) {
    const uint32_t bits = next(256);
    records += plain_bytes(ring::CensusNode{
        (1 + next(kCensusBlocks)) * kCensusBlockBytes, uint64_t{bits} * 8,
        starts[next(starts.size())],
        static_cast<ring::NodeKind>(next(static_cast<size_t>(ring::kLastNodeKind) + 1)),
        static_cast<uint8_t>(bits & 1), static_cast<uint8_t>(bits & 2)});
  }
  for (; !input.empty(); ++head.edges) {
    const uint32_t key = next(kCensusNodes);
    ring::CensusEdge edge{
        next(kCensusNodes), next(kCensusNodes), starts[next(starts.size())],
        static_cast<ring::EdgeKind>(next(static_cast<size_t>(ring::kLastEdgeKind) + 1))};
    edge.name = edge.kind == ring::EdgeKind::kValueOf ? key : edge.name;
    records += plain_bytes(edge);
  }
  return plain_bytes(head) + records + names;
}

std::vector<std::string> census_seeds(const std::vector<std::filesystem::path>& /*traces*/) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<std::string> seeds(16);
  size_t size = 100;
  for (std::string& seed : seeds) {
    std::generate_n(std::back_inserter(seed), size += 50, std::ref(random));
  }
  return seeds;
}

void run_census(std::string_view input) {
  pb::Definitions definitions;
  collector::RetainerFinder finder(definitions);
  ledger::Ledger ledger;
  for (uint64_t block = 1; block <= kCensusBlocks; ++block) {
    ledger.apply({.address = block * kCensusBlockBytes,
                  .size = kCensusBlockBytes,
                  .kind = Kind::kAllocate,
                  .device = 0});
  }
  const Event end{.time = 1, .kind = Kind::kCensus};
  for (const std::string& census : {census_from(input), std::string(input)}) {
    finder.add_part(1, census);
    finder.end_parts();
    for (const Event& change : finder.changes_at(end, ledger)) {
      ledger.apply(change);
    }
    ledger.apply(end);
  }
  insist(trace::is_within_limits(definitions) && trace::is_within_limits(ledger.summarize(1)),
         "records that a reader accepts");
}

}  // namespace

const Target kCensus{"census", census_seeds, run_census};

}  // namespace vramtap::fuzz
