// Which names introduce a secret, and which words are one. secrets.h finds them in a command line.
#pragma once

#include <cstdint>
#include <string_view>

namespace vramtap::trace {

struct SecretName {
  enum class Hides : uint8_t {
    kNothing,
    kRandomValues,   // --eos_token, --sort_key: hardly ever a secret
    kAllButNumbers,  // --wandb_key, --smtp_pass; but --batch_token 4096
    kAnyValue,       // --hf_token, DB_PASSWORD
  };
  Hides hides = Hides::kNothing;
  bool takes_list = false;  // --api-keys A B
  bool is_header = false;   // its value has spaces in it

  explicit SecretName(std::string_view name);
  [[nodiscard]] bool is_secret(std::string_view value) const;
};

bool has_token_form(std::string_view word);

// True if the text has a long alphanumeric run that contains a digit or a capital.
bool looks_random(std::string_view text);

}  // namespace vramtap::trace
