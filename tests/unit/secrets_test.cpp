#include "proto/trace/secrets.h"

#include "catch.h"
#include "tools/load/catalog.h"

namespace vramtap::trace {

using Command = std::vector<std::string>;

TEST_CASE("a secret is taken out of a word, however it is written") {
  const std::pair<std::string, std::string> words[] = {
      {"--hf_token=abc", "--hf_token=REDACTED"},
      {"--password=two words", "--password=REDACTED"},
      {"--apiKey=abc", "--apiKey=REDACTED"},
      {"--aws-access-key-id=abc", "--aws-access-key-id=REDACTED"},
      {"WANDB_API_KEY=abc", "WANDB_API_KEY=REDACTED"},
      {"+logger.wandb.api_key=abc", "+logger.wandb.api_key=REDACTED"},
      {"hf_QwErTy1234567890asdfghJKL", "REDACTED"},
      {"--x=sk-proj-AbCd1234EfGh5678", "--x=REDACTED"},
      {"postgres://me:p@ss/word@db:5432/runs", "postgres://me:REDACTED@db:5432/runs"},
      {"redis://:abc@cache", "redis://:REDACTED@cache"},
      {"https://0123456789abcdef0123456789@git/repo", "https://REDACTED@git/repo"},
      {"https://store/file?sig=abc&part=2", "https://store/file?sig=REDACTED&part=2"},
      {R"({"api_key": "a b", "lr": 3})", R"({"api_key": "REDACTED", "lr": 3})"},
      {"Authorization: Bearer abc", "Authorization: Bearer REDACTED"},
      {"Authorization: bearer abc", "Authorization: bearer REDACTED"},
      {"curl -H 'Authorization: Api-Key abc' x", "curl -H 'Authorization: REDACTED' x"},
      {"Cookie: a=1; session=abc", "Cookie: REDACTED"},
      {"--api_keys=abc,def", "--api_keys=REDACTED"},
      {R"({"api_key": ["abc", "def"]})", R"({"api_key": [REDACTED]})"},
      {R"({"password": "ab\"c"})", R"({"password": "REDACTED"})"},
      {"REDIS_PASS=abc", "REDIS_PASS=REDACTED"},
      {"+db.password=ab&c", "+db.password=REDACTED"},
      {"pretrained=x,token=abc,dtype=bf16", "pretrained=x,token=REDACTED,dtype=bf16"},
      {"--hf-token-read=0123456789abcdef0123", "--hf-token-read=REDACTED"},
      {"--source_token=0123456789abcdef0123", "--source_token=REDACTED"},
      {"glpat-ab-cdEFgh_ijKL-mnopq", "REDACTED"},
      {"HF_TOKEN=abc python t.py --secret 'a b' --lr 3",
       "HF_TOKEN=REDACTED python t.py --secret 'REDACTED' --lr 3"},
      {"login(token='abc'); train()", "login(token='REDACTED'); train()"}};
  for (const auto& [word, clean] : words) {
    CHECK(without_secrets(word) == clean);
    CHECK(without_secrets(clean) == clean);
  }
}

TEST_CASE("the word after a secret's option is taken out, and no other") {
  CHECK(without_secrets(Command{"serve", "--api-key", "abc", "--port", "80"}) ==
        Command{"serve", "--api-key", "REDACTED", "--port", "80"});
  CHECK(without_secrets(Command{"-token", "-abc"}) == Command{"-token", "REDACTED"});
}

TEST_CASE("a secret is taken out of a list, a setting and a login") {
  const std::pair<Command, Command> commands[] = {
      {{"x", "--api-keys", "a", "b", "--lr", "3"},
       {"x", "--api-keys", "REDACTED", "REDACTED", "--lr", "3"}},
      {{"x", "--api-key", "a", "train.py"}, {"x", "--api-key", "REDACTED", "train.py"}},
      {{"x", "--set", "HF_TOKEN", "a", "b"}, {"x", "--set", "HF_TOKEN", "REDACTED", "b"}},
      {{"x", "-u", "me:abc"}, {"x", "-u", "me:REDACTED"}},
      {{"x", "--password", "1234"}, {"x", "--password", "REDACTED"}},
      {{"x", "db.password=my long phrase"}, {"x", "db.password=REDACTED"}},
      {{"sh", "-c", "HF_TOKEN=a python t.py"}, {"sh", "-c", "HF_TOKEN=REDACTED python t.py"}}};
  for (const auto& [command, clean] : commands) {
    CHECK(without_secrets(command) == clean);
    CHECK(without_secrets(clean) == clean);
  }
}

TEST_CASE("what only resembles a secret stays") {
  const Command command = {"python",
                           "hf_train_language_model.py",
                           "--max_new_tokens",
                           "64",
                           "--tokenizer",
                           "x",
                           "--pad_token",
                           "<pad>",
                           "--eos_token_id=2",
                           "--use_auth_token",
                           "True",
                           "--token",
                           "--token_file",
                           "secret.txt",
                           "--sort_key=loss",
                           "--keyframes",
                           "3",
                           "--monkey=4",
                           "--second-pass",
                           "5",
                           "https://host:8080/repo@main",
                           "ssh://git@host/repo",
                           "--batch_token",
                           "4096",
                           "--model_key",
                           "resnet50",
                           "--no-auth",
                           "serve.py",
                           "-u",
                           "1000:1000",
                           "abfss://training-data-container@account/x",
                           "http://a:8000,http://b:8000/x@y",
                           "sk-learn"};
  CHECK(without_secrets(command) == command);
}

TEST_CASE("secrets that an old trace holds are taken out as it is read") {
  pb::Definitions old;
  old.mutable_process()->add_command("--api-key");
  old.mutable_process()->add_command("abc");
  old.add_cards()->add_holders()->set_name("serve --token=abc");
  tools::Catalog catalog;
  catalog.add(old);
  CHECK(catalog.process().command(1) == "REDACTED");
  CHECK(catalog.cards().front().holders(0).name() == "serve --token=REDACTED");
}

}  // namespace vramtap::trace
