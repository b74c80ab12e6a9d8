#include "tools/cli/dry_environment.h"

#include <system_error>

#include "proto/trace/rank.h"
#include "tools/cli/cards.h"
#include "tools/cli/environment.h"
#include "tools/compare/fit.h"
#include "tools/output/text/words.h"

namespace vramtap::tools::cli {
namespace {

constexpr uint64_t kSmallestCard = uint64_t{1} << 30;
constexpr uint64_t kLargestCard = uint64_t{4} << 40;
constexpr int kMostRanks = 1 << 16;
constexpr int kCardsInANode = 8;

constexpr std::pair<const char*, const char*> kFixedVariables[] = {
    {"WANDB_MODE", "disabled"},
    {"COMET_MODE", "DISABLED"},
    {"COMET_START_ONLINE", "0"},
    {"NEPTUNE_MODE", "debug"},
    {"CLEARML_OFFLINE_MODE", "1"},
    {"SWANLAB_MODE", "disabled"},
    {"DISABLE_MLFLOW_INTEGRATION", "TRUE"},
    {"MLFLOW_ALLOW_FILE_STORE", "true"},
    // Made-up timings must not reach a cache that a team shares.
    {"TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE", "0"},
    {"TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE", "0"},
    {"TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE", "0"},
    {"TORCHINDUCTOR_BUNDLED_AUTOTUNE_REMOTE_CACHE", "0"},
    // With more than one root, rank 0 would wait for the others.
    {"TORCH_NCCL_RANKS_PER_ROOT", "1000000"},
};

// A warm cache would also skip autotuning, and the memory that it takes.
constexpr std::pair<const char*, const char*> kPrivateFolders[] = {
    {"TRITON_CACHE_DIR", "triton"},
    {"TORCHINDUCTOR_CACHE_DIR", "torchinductor_dry"},  // a report knows its code by this prefix
    {"PYTORCH_KERNEL_CACHE_PATH", "kernels"},
    {"CUDA_CACHE_PATH", "cuda"},
    {"MLFLOW_TRACKING_URI", "mlflow"},
    {"VRAMTAP_DRY_STATE", "devices"},
};

void set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

void put_first(const char* name, const std::filesystem::path& folder) {
  set(name, joined(folder, variable(name)));
}

int parse_count(std::string_view text, int most) {
  const std::optional<int> count = trace::read_count(text);
  if (!count || *count < 1 || *count > most) {
    throw std::invalid_argument(format("'{}' is not a whole number from 1 to {}.", text, most));
  }
  return *count;
}

void choose_card(const RunOptions& options) {
  const ChosenCard card = parse_option("--gpu", options.gpu, parse_card)
                              .value_or(ChosenCard{&kDefaultDryCard, kDefaultDryCard.bytes});
  if (card.bytes < kSmallestCard || card.bytes > kLargestCard) {
    throw std::invalid_argument("--gpu: a card must have between 1GiB and 4TiB.");
  }
  const bool is_named = card.row != nullptr;
  set("VRAMTAP_DRY_CARD",
      is_named ? std::string(card.row->name) : "a card of " + bytes_text(card.bytes));
  set("VRAMTAP_DRY_BYTES",
      std::to_string(is_named ? card.bytes : Target::card_of(card.bytes).free));
}

// The variables are those of torchrun.
void choose_ranks(const RunOptions& options) {
  const auto parse = [](std::string_view text) { return parse_count(text, kMostRanks); };
  const std::optional<int> ranks = parse_option("--world-size", options.world_size, parse);
  const std::string cards = std::to_string(std::min(ranks.value_or(1), kCardsInANode));
  set("VRAMTAP_USES", "off");  // most kernels are never launched, so their uses would be missed
  set("VRAMTAP_DRY_DEVICES", cards);
  set("VRAMTAP_DRY_RANKS", ranks ? std::to_string(*ranks) : "");
  if (ranks) {
    for (const char* name : {"RANK", "LOCAL_RANK", "GROUP_RANK"}) {
      set(name, "0");
    }
    set("WORLD_SIZE", std::to_string(*ranks));
    set("LOCAL_WORLD_SIZE", cards);
    set("MASTER_ADDR", "127.0.0.1");
    set("MASTER_PORT", "29500");
    set("TORCHELASTIC_RUN_ID", "dry");
  }
}

void choose_steps(const RunOptions& options) {
  const auto parse = [](std::string_view text) {
    return text == "all" ? "all" : std::to_string(parse_count(text, 1'000'000'000));
  };
  set("VRAMTAP_DRY_STEPS", parse_option("--steps", options.steps, parse).value_or(""));
}

// Where huggingface_hub and torch.hub keep the models that they download.
std::vector<std::string> download_caches() {
  const auto folder = [](const char* name, const std::string& otherwise) {
    return variable(name).empty() ? otherwise : with_home(variable(name));
  };
  const std::string caches = folder("XDG_CACHE_HOME", with_home("~/.cache"));
  const std::string hub = folder("HF_HOME", caches + "/huggingface") + "/hub";
  return {folder("HF_HUB_CACHE", folder("HUGGINGFACE_HUB_CACHE", hub)),
          folder("TORCH_HOME", caches + "/torch") + "/hub"};
}

std::filesystem::path private_folder() { return library_path().parent_path() / "vramtap"; }

}  // namespace

DryEnvironment::DryEnvironment(const RunOptions& options) : options_(options) {
  choose_card(options);
  choose_ranks(options);
  choose_steps(options);
  const std::filesystem::path null_device = private_folder() / "dry";
  put_first("LD_LIBRARY_PATH", null_device);
  put_first("PYTHONPATH", null_device / "python");
  set("TRITON_LIBCUDA_PATH", null_device);
  preload(null_device / "libvramtap-null.so");
  for (const auto& [name, value] : kFixedVariables) {
    set(name, value);
  }

  std::string scratch = std::filesystem::temp_directory_path() / "vramtap-caches-XXXXXX";
  if (mkdtemp(scratch.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot make a folder in TMPDIR");
  }
  scratch_ = std::filesystem::absolute(scratch);
  for (const auto& [name, folder] : kPrivateFolders) {
    std::filesystem::create_directory(scratch_ / folder);
    set(name, scratch_ / folder);
  }
}

DryEnvironment::~DryEnvironment() {
  std::error_code ignored;
  std::filesystem::remove_all(scratch_, ignored);
}

std::vector<std::string> DryEnvironment::command(const std::filesystem::path& run_folder) const {
  std::vector<std::string> words = {private_folder() / "vramtap-guard"};
  const auto add = [&](const char* option, const std::vector<std::string>& folders) {
    for (const std::string& folder : folders) {
      words.insert(words.end(), {option, folder});
    }
  };
  add("--traces", {run_folder});
  add("--write", {scratch_});
  add("--write", options_.writable);
  add("--downloads", download_caches());
  if (options_.quiet) {
    words.emplace_back("--quiet");
  }
  words.emplace_back("--");
  words.insert(words.end(), options_.command.begin(), options_.command.end());
  return words;
}

}  // namespace vramtap::tools::cli
