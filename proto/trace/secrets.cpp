#include "proto/trace/secrets.h"

#include <strings.h>

#include <algorithm>
#include <cctype>

#include "proto/trace/secret_words.h"

namespace vramtap::trace {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

bool is_in_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '-' ||
         letter == '.';
}

struct TextRange {
  size_t start = 0;
  size_t end = 0;

  [[nodiscard]] std::string_view in(std::string_view text) const {
    return text.substr(start, end - start);
  }
};

size_t find_or_end(std::string_view text, std::string_view letters, size_t from) {
  return std::min(text.find_first_of(letters, from), text.size());
}

size_t skip(std::string_view text, std::string_view letters, size_t from) {
  return std::min(text.find_first_not_of(letters, from), text.size());
}

size_t end_of_name(std::string_view text, size_t from) {
  return std::find_if_not(text.begin() + from, text.end(), is_in_name) - text.begin();
}

// If the opening quote was escaped, so is the closing one.
TextRange quoted_at(std::string_view text, size_t quote) {
  size_t end = quote + 1;
  while (end < text.size() && text[end] != text[quote]) {
    end += text[end] == '\\' && text[quote - 1] != '\\' ? 2 : 1;
  }
  return {quote + 1, std::min(end, text.size())};
}

// The value ends at one of `stops`, or at the next setting of a list, as in token=VALUE,dtype=bf16.
TextRange unquoted_at(std::string_view text, size_t start, std::string_view stops) {
  size_t end = start;
  for (; end < text.size() && stops.find(text[end]) == kNotFound; ++end) {
    if (const size_t next = text[end] == ',' ? end_of_name(text, end + 1) : 0;
        next > end + 1 && next + 1 < text.size() && text[next] == '=' && text[next + 1] != '=') {
      break;
    }
  }
  return {start, end};
}

size_t skip_scheme(std::string_view text, size_t at) {
  for (const std::string_view scheme : {"Bearer ", "Basic ", "Token "}) {
    if (text.size() - at >= scheme.size() &&
        strncasecmp(&text[at], scheme.data(), scheme.size()) == 0) {
      return at + scheme.size();
    }
  }
  return at;
}

// Finds VALUE in NAME=VALUE, "NAME": "VALUE", --NAME VALUE and Bearer VALUE.
TextRange value_after(std::string_view text, TextRange name, bool is_header, bool is_script) {
  const bool is_option = text[name.start] == '-';
  if (is_option && name.start == 0 && text.substr(name.end).starts_with('=')) {
    return {name.end + 1, text.size()};  // the shell has already said where it ends
  }
  size_t at = skip(text, " \t", skip(text, "\\\"']", name.end));
  if (at < text.size() && (text[at] == '=' || text[at] == ':')) {
    at = skip(text, " \t\\", at + 1);
  } else if ((!is_option && name.in(text) != "Bearer") || at == name.end) {
    return {};
  }
  if (at < text.size() && (text[at] == '"' || text[at] == '\'')) {
    return quoted_at(text, at);
  }
  if (at < text.size() && text[at] == '[') {
    return {at + 1, find_or_end(text, "]", at)};
  }
  // Hydra puts + or ++ before a name.
  const bool is_whole_word =
      name.start == skip(text, "+", 0) && (!is_script || text.find(' ') == kNotFound);
  return unquoted_at(text, skip_scheme(text, at),
                     is_whole_word ? ""
                     : is_header   ? "\n\"'"
                                   : " \t\n&\"'");
}

// Finds the secret in SCHEME://USER:PASSWORD@HOST or SCHEME://TOKEN@HOST.
TextRange password_after(std::string_view text, TextRange scheme) {
  constexpr size_t kLongestLogin = 4096;
  if (!text.substr(scheme.end).starts_with("://")) {
    return {};
  }
  const size_t start = scheme.end + 3;
  std::string_view login = text.substr(start, kLongestLogin);
  login = login.substr(0, std::min(login.find_first_of(" \t\n"), login.find("://")));
  login = login.substr(0, login.rfind('@') + 1);
  const size_t colon = login.find_first_of(":/");
  if (colon == kNotFound) {
    return looks_random(login) ? TextRange{start, start + login.size() - 1} : TextRange{};
  }
  // A password may contain an unescaped slash. But digits and then a slash are the port of
  // HOST:PORT/PATH@REVISION, which has no password.
  const size_t after_port = login.find_first_not_of("0123456789", colon + 1);
  const bool is_password =
      login[colon] == ':' && (login[after_port] != '/' || after_port == colon + 1);
  return is_password ? TextRange{start + colon + 1, start + login.size() - 1} : TextRange{};
}

TextRange secret_at(std::string_view text, TextRange name, bool is_script) {
  if (has_token_form(name.in(text))) {
    return name;
  }
  if (const TextRange password = password_after(text, name); password.end != 0) {
    return password;
  }
  const SecretName kind(name.in(text));
  const TextRange value = kind.hides != SecretName::Hides::kNothing
                              ? value_after(text, name, kind.is_header, is_script)
                              : TextRange{};
  return kind.is_secret(value.in(text)) ? value : TextRange{};
}

std::string redact_word(std::string_view text, bool is_script) {
  std::string clean;
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    const TextRange name{at, end_of_name(text, at)};
    const TextRange secret = name.end != at ? secret_at(text, name, is_script) : TextRange{};
    if (secret.end > secret.start) {
      clean.append(text.substr(copied, secret.start - copied)).append(kRedacted);
      copied = secret.end;
    }
    at = std::max({at + 1, name.end, secret.end});
  }
  return clean.append(text.substr(copied));
}

// Some words name the value in the next word: --api-key, or the middle word of --set HF_TOKEN
// VALUE.
SecretName name_of_next_word(std::string_view word) {
  const bool is_a_name = end_of_name(word, 0) == word.size();
  const SecretName kind(is_a_name ? word : "");
  const bool is_a_setting = kind.hides == SecretName::Hides::kAnyValue &&
                            (word.find_first_of("_.") != kNotFound || kind.is_header);
  return word.starts_with('-') || is_a_setting ? kind : SecretName("");
}

// Finds where the password starts in curl's --user NAME:PASSWORD. Docker's --user 1000:1000 has
// none.
size_t password_in_login(std::string_view word) {
  const size_t colon = word.find(':');
  return colon != kNotFound && word.find_first_not_of("0123456789:") != kNotFound ? colon + 1
                                                                                  : kNotFound;
}

}  // namespace

std::string without_secrets(std::string_view text) { return redact_word(text, true); }

std::vector<std::string> without_secrets(std::vector<std::string> command) {
  SecretName name("");  // the name that the current word is a value of
  bool is_first_value = true;
  std::string previous;
  for (std::string& word : command) {
    const bool is_value = is_first_value || (name.takes_list && !word.starts_with('-') &&
                                             word.find_first_of("/.=") == kNotFound);
    const bool is_secret = is_value && name.is_secret(word);
    const size_t password =
        previous == "-u" || previous == "--user" ? password_in_login(word) : kNotFound;
    // A word is a whole script after sh -c or -lc, and when a process has set its own title.
    const bool is_script = previous.empty() || (previous.starts_with('-') && previous.size() <= 4 &&
                                                previous.ends_with('c'));
    previous = word;
    is_first_value = !is_secret;
    if (is_secret) {
      word = kRedacted;
    } else {
      name = name_of_next_word(word);
      word = password != kNotFound ? word.substr(0, password).append(kRedacted)
                                   : redact_word(word, is_script);
    }
  }
  return command;
}

void remove_secrets(pb::Process& process) {
  const std::vector<std::string> command =
      without_secrets(std::vector<std::string>(process.command().begin(), process.command().end()));
  process.mutable_command()->Assign(command.begin(), command.end());
}

}  // namespace vramtap::trace
