#include <CLI/CLI.hpp>

#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/output/text/words.h"

namespace vramtap::tools::cli {
namespace {

std::vector<const CLI::Option*> shown_options(const CLI::App& command) {
  return command.get_options(
      [](const CLI::Option* option) { return !option->get_group().empty(); });
}

// From a type such as "all|python|none" or "peak|mark:NAME".
std::string choices_of(const CLI::Option& option) {
  std::string choices = option.get_type_name();
  if (choices.empty() || std::islower(static_cast<unsigned char>(choices[0])) == 0) {
    return "";
  }
  std::erase_if(choices, [](unsigned char letter) { return std::isupper(letter) != 0; });
  std::ranges::replace(choices, '|', ' ');
  return choices;
}

std::string bash_script(const CLI::App& app) {
  std::string names;
  std::string cases;
  for (const CLI::App* command : app.get_subcommands({})) {
    const std::string& name = command->get_name();
    names += name + " ";
    std::string flags;
    for (const CLI::Option* option : shown_options(*command)) {
      const std::string flag =
          option->get_positional() ? name : "--" + option->get_lnames().front();
      flags += option->get_positional() ? "" : flag + " ";
      if (const std::string choices = choices_of(*option); !choices.empty()) {
        cases += format("    '{} {} '*) words='{}' ;;\n", name, flag, choices);
      }
    }
    cases += format("    '{} '*' -'*) words='{}' ;;\n", name, flags);
  }
  return format(R"sh(_vramtap() {{
  local words= word=${{COMP_WORDS[COMP_CWORD]}}
  case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD - 1]}} $word" in
{}  esac
  if [ "$COMP_CWORD" = 1 ]; then words='{}--help --version'; fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _vramtap vramtap
)sh",
                cases, names);
}

std::string fish_script(const CLI::App& app) {
  const auto quoted = [](std::string text) {
    std::erase(text, '\'');
    return "'" + text + "'";
  };
  std::string script;
  for (const CLI::App* command : app.get_subcommands({})) {
    script += format("complete -c vramtap -f -n __fish_use_subcommand -a {} -d {}\n",
                     command->get_name(), quoted(command->get_description()));
    for (const CLI::Option* option : shown_options(*command)) {
      const std::string choices = choices_of(*option);
      script += format("complete -c vramtap -n '__fish_seen_subcommand_from {}'{}{} -d {}\n",
                       command->get_name(),
                       option->get_positional() ? "" : " -l " + option->get_lnames().front(),
                       choices.empty() ? "" : " -x -a " + quoted(choices),
                       quoted(option->get_description()));
    }
  }
  return script;
}

}  // namespace

int completion(const CLI::App& app, const std::string& shell) {
  const std::string zsh_prelude =
      "autoload -Uz +X compinit bashcompinit\n(( $+functions[compdef] )) || "
      "compinit\nbashcompinit\n";
  print_result(shell == "fish" ? fish_script(app)
                               : (shell == "zsh" ? zsh_prelude : "") + bash_script(app));
  return 0;
}

}  // namespace vramtap::tools::cli
