// The command line. Each command is in a file of its own; this one only parses.
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <span>

#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/environment.h"
#include "tools/cli/remedy_list.h"
#include "tools/output/export/formats.h"
#include "tools/output/text/words.h"

namespace vramtap::tools::cli {
namespace {

// Each define function adds a command's options, and returns what to do once they are parsed.
using Perform = std::function<int()>;
using Text = std::optional<std::string>;

CLI::Option* add_text(CLI::App& command, const char* name, Text& text, const char* meaning,
                      const char* type = "SIZE") {
  // CLI11 would read an empty value, as from a variable that is not set, as no option at all.
  const auto store = [&text](const std::string& value) { text = value; };
  return command.add_option_function<std::string>(name, store, meaning)->type_name(type);
}

CLI::Option* add_path(CLI::App& command, const char* name, auto& path, const char* meaning,
                      const char* type = "") {
  return command.add_option(name, path, meaning)->transform(with_home)->type_name(type);
}

CLI::Option* add_choice(CLI::App& command, const char* name, auto& choice,
                        const std::string& meaning, const std::vector<std::string>& choices) {
  return command.add_option(name, choice, meaning)
      ->type_name(format("{}", fmt::join(choices, "|")))
      ->check(CLI::IsMember(choices).description(""));
}

CLI::Option* add_html(CLI::App& command, Text& file) {
  return add_text(command, "--html", file, "Write a page that works offline", "FILE")
      ->transform(with_home);
}

void add_top(CLI::App& command, std::optional<size_t>& top) {
  command.add_option("--top", top, "How many sites to list")
      ->type_name("N")
      ->check(CLI::Range(0, 1'000'000).description(""));
}

void add_grouping(CLI::App& command, Grouping& grouping) {
  static const std::vector<std::string> kWords = {"line", "module", "retainer"};
  const auto store = [&grouping](const std::string& word) {
    grouping = static_cast<Grouping>(std::ranges::find(kWords, word) - kWords.begin());
  };
  command
      .add_option_function<std::string>("--by", store, "How to group the blocks (default: line)")
      ->type_name(format("{}", fmt::join(kWords, "|")))
      ->check(CLI::IsMember(kWords).description(""));
}

void add_selection(CLI::App& command, Selection& selection) {
  command.add_option("--rank", selection.rank, "Only this rank")->type_name("N");
  command.add_option("--pid", selection.pid, "Only this process")->type_name("N");
  command.add_option("--device", selection.device, "Only this GPU, as nvidia-smi names it")
      ->type_name("INDEX|UUID");
  command.add_option("--own", selection.own_packages, "Count an installed package as your code")
      ->type_name("PACKAGE")
      ->allow_extra_args(false);
}

constexpr const char* kRunsHelp =
    "Run folders, .vtrace files or PyTorch's snapshots (default: the newest run here)";
constexpr const char* kJsonHelp = "Everything, for a program";
constexpr const char* kInstants = "peak|oom|exit|50s|step:N|mark:NAME|region:NAME";

RunOptions run_options;  // dispatch() fills in its command

Perform define_run(CLI::App& command) {
  RunOptions& options = run_options;
  add_path(command, "-o,--output", options.folder, "The run folder (default: a new one here)",
           "DIR");
  CLI::Option* force = command.add_flag("--force", options.force, "Replace the traces in DIR");
  command.add_flag("--append", options.append, "Join the traces in DIR")->excludes(force);
  add_choice(command, "--stacks", options.stacks, "Which stacks to record (default: all)",
             {"all", "python", "none"});
  add_choice(command, "--retainers", options.retainers,
             "Find each block's variable and module (default: on)", {"on", "off"});
  add_choice(command, "--uses", options.uses, "Find each block's last use (default: on)",
             {"on", "off"});
  command
      .add_option("--max-size", options.max_size,
                  "Past this, leave out the middle of the run (default: 1GiB)")
      ->type_name("SIZE");
  CLI::Option* limit = add_text(command, "--limit", options.limit, "Behave as a card of this size");
  CLI::Option* spill = command.add_flag("--spill", options.spill,
                                        "Go on in host memory past an OOM, to measure the need");
  CLI::Option* dry =
      command.add_flag("--dry", options.dry, "Run a PyTorch job with no GPU, to learn its need")
          ->excludes(limit, spill);
  add_text(command, "--gpu", options.gpu, "The card to stand in for (default: H100)", "NAME|SIZE")
      ->needs(dry);
  add_text(command, "--world-size", options.world_size, "Be rank 0 of this many", "N")->needs(dry);
  add_text(command, "--steps", options.steps, "Stop after this many (default: once steady)",
           "N|all")
      ->needs(dry);
  add_path(command, "--write", options.writable, "Keep what a dry run writes here", "DIR")
      ->allow_extra_args(false)
      ->needs(dry);
  command.add_flag("--quiet", options.quiet, "Print no summary");
  command.add_option("COMMAND", options.command, "The command and its arguments")->type_name("");
  return [] { return run(run_options); };
}

Perform define_report(CLI::App& command) {
  static ReportOptions options;
  add_path(command, "RUN", options.runs, kRunsHelp);
  CLI::Option* brief = command.add_flag("--brief", options.brief, "The summary that ends a job");
  CLI::Option* json = command.add_flag("--json", options.json, kJsonHelp)->excludes(brief);
  CLI::Option* html = add_html(command, options.html)->excludes(brief, json);
  command.add_flag("--verdict", options.verdict)->group("");
  command.add_option("--part", options.part)->group("");
  add_top(command, options.top);
  add_grouping(command, options.by);
  command.add_option("--at", options.at, "The instant for the sites (default: peak)")
      ->type_name(kInstants)
      ->excludes(html);
  add_selection(command, options.selection);
  return [] { return report(options); };
}

Perform define_diff(CLI::App& command) {
  static DiffOptions options;
  add_path(command, "BEFORE", options.before, "The earlier run, or the only one");
  CLI::Option* after = add_path(command, "AFTER", options.after, "The later run");
  CLI::Option* html = add_html(command, options.html);
  html->excludes(command.add_flag("--json", options.json, kJsonHelp));
  CLI::Option* gate = add_text(command, "--fail-above", options.fail_above,
                               "Fail if allocated grew by more: 5%, or a size");
  add_text(command, "--from", options.from,
           "Compare instants of one run, as report --at names them", "INSTANT")
      ->excludes(after, html, gate);
  add_text(command, "--to", options.to, "The later instant (default: exit, or now)", "INSTANT")
      ->excludes(after, html, gate);
  add_grouping(command, options.by);
  add_top(command, options.top);
  add_selection(command, options.selection);
  return [] { return diff(options); };
}

Perform define_check(CLI::App& command) {
  static CheckOptions options;
  add_path(command, "RUN", options.runs, kRunsHelp);
  add_text(command, "--max-allocated", options.max_allocated, "For the peak of what is in use");
  add_text(command, "--max-reserved", options.max_reserved, "For the peak with the pools' caches");
  add_text(command, "--max-footprint", options.max_footprint,
           "For the peak as nvidia-smi shows it");
  command.add_flag("--no-growth", options.no_growth, "Fail if any line leaks");
  command.add_flag("--wait", options.waits, "Follow a running job until it fails this or ends");
  add_top(command, options.top);
  add_selection(command, options.selection);
  return [] { return check(options); };
}

Perform define_top(CLI::App& command) {
  static TopOptions options;
  add_path(command, "RUN", options.runs, kRunsHelp);
  command.add_flag("--once", options.once, "Print one view and end, as when not on a terminal");
  add_grouping(command, options.by);
  add_top(command, options.top);
  add_selection(command, options.selection);
  return [] { return top(options); };
}

Perform define_fit(CLI::App& command) {
  static FitOptions options;
  add_path(command, "RUN", options.runs,
           "A run (default: the newest here), or several as BATCH=RUN");
  CLI::Option* gpu = add_text(command, "--gpu", options.gpu,
                              "Judge it for this card, or one sold as this size", "NAME|SIZE");
  add_text(command, "--free", options.free, "Judge it for this much free memory")->excludes(gpu);
  CLI::Option* batch = add_text(command, "--batch", options.batch, "Predict this batch size", "N");
  command.add_option("--with", options.with, "Predict the need with these: " + remedy_names())
      ->type_name("REMEDY[,REMEDY…]")
      ->allow_extra_args(false)
      ->excludes(batch);
  command.add_flag("--json", options.json, kJsonHelp);
  add_selection(command, options.selection);
  return [] { return fit(options); };
}

Perform define_export(CLI::App& command) {
  static ExportOptions options;
  std::vector<std::string> names;
  std::vector<std::string> helps;
  for (const ExportFormat& one : kExportFormats) {
    names.emplace_back(one.name);
    helps.emplace_back(one.help);
  }
  helps.back().insert(0, "or ");
  add_path(command, "RUN", options.runs, kRunsHelp);
  add_choice(command, "--format", options.format, format("{}", fmt::join(helps, ", ")), names)
      ->required();
  add_path(command, "-o,--output", options.output, "The file to write; - for stdout", "FILE")
      ->required();
  add_text(command, "--at", options.at, "For pprof, the instant (default: peak)", kInstants);
  add_selection(command, options.selection);
  return [] { return export_run(options); };
}

Perform define_status(CLI::App& command) {
  static bool json = false;
  static bool serves = false;
  command.add_flag("--json", json, "For a program");
  command.add_flag("--serve", serves)->group("");
  return [] { return status(json, serves); };
}

Perform define_doctor(CLI::App& command) {
  const CLI::Option* is_probe = command.add_flag("--probe")->group("");
  return [=] { return is_probe->as<bool>() ? probe() : doctor(); };
}

// The Python package's launcher handles this command itself, so only a build without it gets here.
Perform define_kernel(CLI::App& command) {
  command.allow_extras();
  return []() -> int {
    throw std::invalid_argument(
        "a kernel needs the Python package. Install vramtap with pip, beside ipykernel, and run "
        "its vramtap command.");
  };
}

Perform define_completion(CLI::App& command) {
  static std::string shell;
  add_choice(command, "SHELL", shell, "The shell", {"bash", "zsh", "fish"})->required();
  return [&command] { return completion(*command.get_parent(), shell); };
}

struct Command {
  const char* name;
  Perform (*define)(CLI::App&);
  const char* meaning;
  const char* footer;
};
constexpr Command kCommands[] = {
    {"run", define_run, "Run a command and trace its GPU memory",
     "Example: vramtap run -o before python train.py --batch 8"},
    {"report", define_report, "Show a run's figures and who held the memory",
     "Examples: vramtap report before --at oom --top 30\n"
     "          vramtap report --html report.html"},
    {"diff", define_diff, "Show what changed between two runs, or two instants of one",
     "Examples: vramtap diff before after --fail-above 5%\n          vramtap diff before --from "
     "peak --to exit"},
    {"check", define_check, "Fail if a run is above a limit, for CI",
     "Example: vramtap check after --max-allocated 20GiB --no-growth"},
    {"top", define_top, "Watch a running job's figures and largest sites",
     "Example: vramtap top before --rank 3"},
    {"fit", define_fit, "Show how much memory a run needs, and what would make it fit",
     "Examples: vramtap fit before --gpu 24GiB\n          vramtap fit before --with "
     "checkpointing,bf16\n          vramtap fit 8=small 16=large --gpu "
     "24GiB"},
    {"export", define_export, "Write a run for another viewer",
     "Example: vramtap export before --format torch -o snapshot.pickle"},
    {"status", define_status, "Show each card's free memory and holders now",
     "Example: vramtap status --json"},
    {"doctor", define_doctor, "Show what will work here, and the remedy for what will not",
     "Example: vramtap doctor"},
    {"lib", [](CLI::App&) { return Perform(lib); }, "Print the library's path, for LD_PRELOAD",
     "Example: LD_PRELOAD=$(vramtap lib) python train.py"},
    {"kernel", define_kernel, "Register a traced Jupyter kernel", "Example: vramtap kernel"},
    {"completion", define_completion, "Print a script that completes commands",
     "Example: eval \"$(vramtap completion bash)\""}};

// Everything from the command of `run` on is the command's, however much it looks like an option.
// Returns how many words are vramtap's own.
size_t own_words(std::span<char* const> words, const CLI::App& run_command) {
  if (words.size() < 2 || run_command.get_name() != words[1]) {
    return words.size();
  }
  size_t index = 2;
  while (index < words.size() && words[index][0] == '-' && std::string(words[index]) != "--") {
    const CLI::Option* option = run_command.get_option_no_throw(words[index]);
    index += option != nullptr && option->get_items_expected_max() > 0 ? 2 : 1;
  }
  return std::min(index, words.size());
}

void show_reading(const std::filesystem::path& file, double share) {
  show_progress(
      [&] { return format("{}% of {}", static_cast<int>(100 * share), file.filename().string()); });
}

int dispatch(std::span<char* const> words) {
  CLI::App app("vramtap: how much GPU memory a job used, and which lines held it.", "vramtap");
  app.set_version_flag("--version", "vramtap " VRAMTAP_VERSION);
  app.require_subcommand(0, 1);
  std::map<std::string, Perform> performers;
  for (const auto& [name, define, meaning, footer] : kCommands) {
    performers[name] = define(*app.add_subcommand(name, meaning)->footer(footer));
  }
  app.footer("Start with: vramtap run python train.py\nEach command has its own --help.");
  const auto chosen = [&] {
    return app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name();
  };

  const size_t own = own_words(words, *app.get_subcommand("run"));
  try {
    app.parse(static_cast<int>(own), words.data());
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw std::invalid_argument(
        format("{}. See: vramtap {}{}--help", error.what(), chosen(), chosen().empty() ? "" : " "));
  }
  if (chosen().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kBadInput;
  }
  const bool has_dashes = own < words.size() && std::string(words[own]) == "--";
  run_options.command.assign(words.begin() + static_cast<ptrdiff_t>(own + (has_dashes ? 1 : 0)),
                             words.end());
  trace::on_progress = chosen() != "run" && chosen() != "top" ? show_reading : nullptr;
  return performers[chosen()]();
}

}  // namespace
}  // namespace vramtap::tools::cli

int main(int count, char** words) {
  // Each trace of a large run would otherwise get its megabytes from the kernel anew.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  try {
    return vramtap::tools::cli::dispatch({words, static_cast<size_t>(count)});
  } catch (const std::exception& error) {
    vramtap::tools::cli::print_message(error.what());
    return vramtap::tools::cli::kBadInput;
  }
}
