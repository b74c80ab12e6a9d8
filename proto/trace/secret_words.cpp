#include "proto/trace/secret_words.h"

#include <algorithm>
#include <cctype>
#include <span>
#include <string>
#include <vector>

namespace vramtap::trace {
namespace {

using Words = std::span<const std::string_view>;

// A name whose last word ends in one of these is a secret's: apikey, DB_PASSWORD.
constexpr std::string_view kSecretEndings[] = {
    "apikey", "accesskey",  "secretkey",  "privatekey",    "password", "passwd",
    "secret", "passphrase", "credential", "authorization", "cookie",   "bearer"};
// Whether one of these words names a secret depends on the word before it.
constexpr std::string_view kAmbiguousWords[] = {"token", "key", "pass", "auth",      "pwd",
                                                "pw",    "pat", "sig",  "signature", "dsn"};
constexpr std::string_view kSecretQualifiers[] = {"api",    "access",  "auth", "hf",  "hub",
                                                  "secret", "private", "db",   "user"};
// After one of these, an ambiguous word refers to a vocabulary, a table's column or a pass over
// data, as in eos_token.
constexpr std::string_view kHarmlessQualifiers[] = {
    "bos",    "eos",    "pad",    "unk",        "sep",      "cls",         "mask",   "start",
    "end",    "stop",   "per",    "special",    "max",      "min",         "new",    "next",
    "image",  "audio",  "video",  "think",      "instance", "placeholder", "class",  "modifier",
    "sort",   "metric", "text",   "input",      "output",   "label",       "cache",  "column",
    "prompt", "target", "source", "checkpoint", "group",    "initializer", "answer", "model",
    "json",   "dict",   "first",  "second",     "forward",  "backward"};
constexpr std::string_view kNegations[] = {"no", "disable", "skip", "without"};

// Tokens begin with these, but so do ordinary names such as hf_model_checkpoint.
constexpr std::string_view kAmbiguousPrefixes[] = {"hf_",  "sk-", "sk_",   "AKIA", "ASIA", "eyJ",
                                                   "gsk_", "r8_", "pypi-", "dapi", "xai-"};
constexpr std::string_view kUnambiguousPrefixes[] = {
    "ghp_",  "gho_",  "ghs_", "ghu_",   "ghr_",      "github_pat_", "glpat-",   "xoxb-",
    "xoxp-", "xoxa-", "AIza", "nvapi-", "wandb_v1_", "ya29.",       "sk-proj-", "sk-ant-"};

bool is_among(std::string_view word, Words words) { return std::ranges::count(words, word) != 0; }

// Splits a name into lower-case words. "hfToken", "hf_token" and "HF-TOKEN" give the same two.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  int previous = ' ';
  for (const unsigned char letter : name) {
    if (std::isalpha(letter) != 0) {
      if (std::isalpha(previous) == 0 ||
          (std::islower(previous) != 0 && std::isupper(letter) != 0)) {
        words.emplace_back();
      }
      words.back() += static_cast<char>(std::tolower(letter));
    }
    previous = letter;
  }
  return words;
}

// Whether any run of letters and digits passes test(length, has_digit, has_capital).
template <class Test>
bool has_alphanumeric_run(std::string_view text, Test test) {
  size_t length = 0;
  bool has_digit = false;
  bool has_capital = false;
  for (const unsigned char letter : text) {
    length = std::isalnum(letter) != 0 ? length + 1 : 0;
    has_digit = length != 0 && (has_digit || std::isdigit(letter) != 0);
    has_capital = length != 0 && (has_capital || std::isupper(letter) != 0);
    if (test(length, has_digit, has_capital)) {
      return true;
    }
  }
  return false;
}

}  // namespace

SecretName::SecretName(std::string_view name) {
  std::vector<std::string> words = words_of(name);
  if (words.size() > 1 && (words.back() == "id" || words.back() == "value")) {
    words.pop_back();
  }
  if (words.empty()) {
    return;
  }
  std::string_view last = words.back();
  const bool is_plural = last.ends_with('s') && !last.ends_with("ss");
  last.remove_suffix(is_plural ? 1 : 0);
  const std::string_view before = words.size() > 1 ? std::string_view(words.end()[-2]) : "";
  const bool is_ambiguous = is_among(last, kAmbiguousWords) || last.ends_with("token");
  const bool is_surely_secret =
      std::ranges::any_of(kSecretEndings, [&](auto ending) { return last.ends_with(ending); }) ||
      (is_ambiguous && is_among(before, kSecretQualifiers)) ||
      (last == "token" && before.empty() && !is_plural);
  const bool may_be_secret =
      is_ambiguous || std::ranges::any_of(words, [](const std::string& word) {
        return word.ends_with("key") || word == "token" || word == "secret";
      });
  if (is_surely_secret && !is_among(words.front(), kNegations)) {
    hides = Hides::kAnyValue;
  } else if (is_ambiguous && !is_plural && !is_among(before, kHarmlessQualifiers) &&
             !is_among(words.front(), kNegations)) {
    hides = Hides::kAllButNumbers;
  } else if (may_be_secret) {
    hides = Hides::kRandomValues;
  }
  takes_list = is_plural || (before == "api" && last == "key");
  is_header = last == "authorization" || last == "cookie";
}

bool SecretName::is_secret(std::string_view value) const {
  constexpr size_t kLongestCount = 6;
  constexpr std::string_view kNoValues[] = {"", "True", "False", "true", "false", "None"};
  if (is_among(value, kNoValues) || value.starts_with("--")) {
    return false;
  }
  switch (hides) {
    case Hides::kRandomValues:
      return looks_random(value) && value.find('/') == std::string_view::npos;
    case Hides::kAllButNumbers:
      return value.size() > kLongestCount ||
             value.find_first_not_of("0123456789") != std::string_view::npos;
    default:
      return hides == Hides::kAnyValue;
  }
}

bool has_token_form(std::string_view word) {
  constexpr size_t kShortest = 12;
  const auto rest_after = [&](Words prefixes) {
    const auto prefix =
        std::ranges::find_if(prefixes, [&](auto one) { return word.starts_with(one); });
    return prefix != prefixes.end() ? word.substr(prefix->size()) : "";
  };
  return rest_after(kUnambiguousPrefixes).size() >= kShortest ||
         has_alphanumeric_run(rest_after(kAmbiguousPrefixes),
                              [](size_t length, bool digit, bool capital) {
                                return length >= (digit || capital ? kShortest : 2 * kShortest);
                              });
}

bool looks_random(std::string_view text) {
  constexpr size_t kShortest = 20;
  return has_alphanumeric_run(text, [](size_t length, bool digit, bool capital) {
    return length >= kShortest && (digit || capital);
  });
}

}  // namespace vramtap::trace
