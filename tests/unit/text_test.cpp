// Functions from text to text: sizes, the names of run folders and of C++ functions, and the words
// of a report. They share a file because each file that includes Catch2 takes seconds to compile.
#include <ctime>
#include <optional>
#include <stdexcept>

#include "catch.h"
#include "collector/symbols/names.h"
#include "proto/ring/run_folder.h"
#include "proto/trace/size.h"
#include "scratch_folder.h"
#include "tools/output/text/words.h"

namespace vramtap {
namespace {

template <class Input, class Output = std::string>
using Examples = std::initializer_list<std::pair<Input, Output>>;

// ---- Sizes

std::string complaint_about(const char* size) {
  try {
    return "accepted as " + std::to_string(parse_size(size));
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
}

TEST_CASE("every unit of size is a power of 1024 however it is spelled") {
  for (const auto& [text, bytes] : Examples<const char*, uint64_t>{
           {"24GiB", 25'769'803'776},
           {"24 gib", 25'769'803'776},
           {"24G", 25'769'803'776},
           {"24GB", 25'769'803'776},
           {"24Gi", 25'769'803'776},
           {" 24576MiB\n", 25'769'803'776},
           {"1.5g", 1'610'612'736},
           {".5k", 512},
           {"0.1K", 102},
           {"2T", 2'199'023'255'552},
           {"0", 0},
           {"512 B", 512},
           {"9007199254740993", 9'007'199'254'740'993},  // no double holds this
       }) {
    CAPTURE(text);
    CHECK(parse_size(text) == bytes);
  }
}

TEST_CASE("what is not a size is refused with the reason") {
  for (const auto& [text, reason] : Examples<const char*>{
           {"1,500G", "comma"},
           {"1.5", "whole"},
           {"9223372036854775808", "too large"},
           {"99999999999T", "too large"},
           {"", "a number and a unit"},
           {"G", "a number and a unit"},
           {".", "a number and a unit"},
           {"-1G", "a number and a unit"},
           {"1.2.3G", "a number and a unit"},
           {"1e9", "a number and a unit"},
           {"0x10", "a number and a unit"},
           {"5%", "a number and a unit"},
           {"1 000 MiB", "a number and a unit"},
           {"8 Gbit", "a number and a unit"},
       }) {
    const std::string complaint = complaint_about(text);
    CAPTURE(text, complaint);
    CHECK(complaint.find(reason) != std::string::npos);
    CHECK(complaint.find(text) != std::string::npos);
  }
}

// ---- Run folders

// Sets or removes an environment variable for a while.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) {
    if (const char* before = std::getenv(name)) {
      before_ = before;
    }
    set(value);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { set(before_ ? before_->c_str() : nullptr); }

  void set(const char* value) const {
    value != nullptr ? setenv(name_, value, 1) : unsetenv(name_);
  }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

std::string folder_for(const char* program, const std::string& parent = "/no/such/place") {
  return default_run_folder(parent, std::span(&program, 1)).c_str();
}

std::string utc_now() {
  const time_t now = time(nullptr);
  tm parts{};
  char text[32];
  return {text, strftime(text, sizeof text, "%Y%m%d-%H%M%S", gmtime_r(&now, &parts))};
}

TEST_CASE("a run is named after its program and Python's after the script or module") {
  for (const auto& [command, name] : Examples<std::vector<const char*>>{
           {{"/usr/bin/blender", "scene.py"}, "blender"},
           {{"python", "train.py", "data.py"}, "train"},
           {{"/opt/bin/python3.12", "-u", "src/train.py"}, "train"},
           {{"python", "-W", "ignore", "-X", "dev", "train.py"}, "train"},
           {{"python", "-m", "torch.distributed.run"}, "torch.distributed.run"},
           {{"python3", "-c", "import torch"}, "python3"},
           {{"python3", "-", "argument"}, "python3"},
           {{"python", "-W"}, "python"},
           {{}, "job"},
       }) {
    CHECK(std::string(program_name(command)) == name);
  }
}

TEST_CASE("a run folder's name ends with the date and time in UTC") {
  const Variable job("SLURM_JOB_ID", nullptr);
  const Variable zone("TZ", "XXX-9");
  const std::string before = "/no/such/place/vramtap-train-" + utc_now();
  const std::string name = folder_for("train");
  const std::string after = "/no/such/place/vramtap-train-" + utc_now();
  CHECK(name.size() == before.size());
  CHECK(before <= name);
  CHECK(name <= after);
}

TEST_CASE("a new run never gets a folder that exists") {
  const Variable job("SLURM_JOB_ID", nullptr);
  const test::ScratchFolder parent;
  for (int run = 0; run < 12; ++run) {
    CHECK(std::filesystem::create_directory(folder_for("train", parent.path())));
  }
}

TEST_CASE("all nodes of a Slurm step share a folder but commands in an interactive one do not") {
  const Variable job("SLURM_JOB_ID", "77");
  const Variable step("SLURM_STEP_ID", "3");
  const Variable terminal("SLURM_PTY_PORT", nullptr);
  const test::ScratchFolder parent;
  std::filesystem::create_directory(parent.path() / "vramtap-train-slurm-77-3");
  CHECK(folder_for("train", parent.path()) == parent.path() / "vramtap-train-slurm-77-3");

  terminal.set("4000");
  CHECK(folder_for("train").find("slurm") == std::string::npos);
  terminal.set(nullptr);
  step.set(nullptr);
  CHECK(folder_for("train").find("slurm") == std::string::npos);
}

TEST_CASE("a run folder's name is short and needs no quoting") {
  const Variable job("SLURM_JOB_ID", "../7");
  const Variable step("SLURM_STEP_ID", "0");
  const Variable terminal("SLURM_PTY_PORT", nullptr);
  CHECK(folder_for("My job@$(é)[`]", "/") == "/vramtap-My_job_________-slurm-.._7-0");
  CHECK(folder_for(std::string(300, 'x').c_str(), "/").size() < 80);
}

TEST_CASE("a folder whose path would be too long is marked as cut") {
  CHECK(default_run_folder(std::string(5000, 'x'), {}).cut());
}

// ---- C++ names. The symbols are GCC's; the comments are from c++filt.

void check_names(Examples<const char*> examples) {
  for (const auto& [symbol, name] : examples) {
    CAPTURE(symbol);
    CHECK(collector::function_name(symbol) == name);
  }
}

TEST_CASE("a function's name has no return type nor template arguments nor parameters") {
  check_names({
      {"_ZN2ns3useEv", "ns::use"},
      {"_ZN2ns1AD2Ev", "ns::A::~A"},
      {"_ZNSt6vectorIiSaIiEE17_M_realloc_insertIJRKiEEEvN9__gnu_cxx17__normal_iteratorIPiS1_"
       "EEDpOT_",
       "std::vector::_M_realloc_insert"},
      // int const& ns::ref<int>(int const&)
      {"_ZN2ns3refIiEERKT_S3_", "ns::ref"},
      // decltype (({parm#1}->f)()) ns::call<ns::A>(ns::A*)
      {"_ZN2ns4callINS_1AEEEDTclptfp_1fEEPT_", "ns::call"},
  });
}

TEST_CASE("a comparison in a template argument is not taken for a bracket") {
  check_names({
      // ns::I<((2)>(1))> ns::pick<2>(ns::I<2>)
      {"_ZN2ns4pickILi2EEENS_1IIXgtT_Li1EEEENS1_IXT_EEE", "ns::pick"},
      // ns::I<(2)<(1)> ns::less<2>(ns::I<2>)
      {"_ZN2ns4lessILi2EEENS_1IIXltT_Li1EEEENS1_IXT_EEE", "ns::less"},
  });
}

TEST_CASE("a template that returns a function pointer keeps its name") {
  // void (*ns::getter<int>(int))(int)
  check_names({{"_ZN2ns6getterIiEEPFviET_", "ns::getter"}});
}

TEST_CASE("a member function's qualifiers are not part of its name") {
  check_names({
      {"_ZNK2ns1A1fEv", "ns::A::f"},   // const
      {"_ZNO2ns1A1gEv", "ns::A::g"},   // &&
      {"_ZNKR2ns1A1hEv", "ns::A::h"},  // const &
      {"_ZNV2ns1A1vEv", "ns::A::v"},   // volatile
  });
}

TEST_CASE("an operator keeps its sign") {
  check_names({
      {"_ZNK2ns1AltERKS0_", "ns::A::operator<"},
      {"_ZN2ns1ArSEi", "ns::A::operator>>="},
      {"_ZN2ns1AptEv", "ns::A::operator->"},
      {"_ZN2ns1AixEi", "ns::A::operator[]"},
      {"_ZN2ns1AanEi", "ns::A::operator&"},
      {"_ZN2ns1AnaEm", "ns::A::operator new[]"},
      {"_Znwm", "operator new"},
      {"_ZNK2ns1AcvbEv", "ns::A::operator bool"},
      {"_ZNK2ns1AcvPKcEv", "ns::A::operator char const*"},
      {"_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", "std::operator<<"},
      {"_ZN9operators12run_operatorEv", "operators::run_operator"},
  });
}

TEST_CASE("a lambda or an unnamed type is named by where it is") {
  check_names({
      {"_ZZ4mainENKUlvE_clEv", "main::{lambda#1}::operator()"},
      // auto ns::use()::{lambda(auto:1)#1}::operator()<int>(int) const
      {"_ZZN2ns3useEvENKUlT_E_clIiEEDaS0_", "ns::use::{lambda#1}::operator()"},
      // ns::A::f() const::{lambda()#2}::operator()() const
      {"_ZZNK2ns1A1fEvENKUlvE0_clEv", "ns::A::f::{lambda#2}::operator()"},
      {"_ZN2ns1AUt_3runEv", "ns::A::{unnamed type#1}::run"},
  });
}

TEST_CASE("what the compiler and the linker add to a name is left out") {
  check_names({
      {"_ZN2ns12_GLOBAL__N_16Hidden2goEv", "ns::Hidden::go"},
      {"_ZN2ns4nameB5cxx11Ev", "ns::name"},
      {"_ZN2ns3useEv.cold", "ns::use"},
      {"_ZNK2ns1A1fEv.isra.0.constprop.1", "ns::A::f"},
      {"_ZThn8_N2ns1A1fEv", "ns::A::f"},  // non-virtual thunk to ns::A::f()
      {"main.cold", "main"},
      {"cudaMalloc@@libcudart.so.12", "cudaMalloc"},
  });
}

TEST_CASE("a symbol that is not a mangled function is left as it is") {
  check_names({{"cuMemAlloc_v2", "cuMemAlloc_v2"}, {"f", "f"}, {"_Zzz", "_Zzz"}, {"", ""}});
}

TEST_CASE("an autograd node is named as PyTorch names it") {
  CHECK(collector::node_name("N5torch8autograd9generated11MmBackward0E") == "MmBackward0");
  CHECK(collector::node_name("N5torch8autograd14AccumulateGradE") == "AccumulateGrad");
  // torch::autograd::CppNode<vision::(anonymous namespace)::ROIAlign>
  CHECK(collector::node_name("N5torch8autograd7CppNodeIN6vision12_GLOBAL__N_18ROIAlignEEE") ==
        "ROIAlignBackward");
}

// ---- Words

TEST_CASE("sizes are rounded before their unit and their decimals are chosen") {
  for (const auto& [bytes, text] : Examples<uint64_t>{
           {0, "0 B"},
           {1023, "1023 B"},
           {1024, "1.00 KiB"},
           {10'239, "10.0 KiB"},
           {102'399, "100 KiB"},
           {1'048'575, "1.00 MiB"},
           {60'817'408, "58.0 MiB"},
           {6'496'138'035, "6.05 GiB"},
           {UINT64_MAX, "16.0 EiB"},
       }) {
    CHECK(tools::bytes_text(bytes) == text);
  }
}

TEST_CASE("durations are given in the units that a person would use") {
  for (const auto& [microseconds, text] : Examples<uint64_t>{
           {420'000, "0.42 s"},
           {9'999'000, "10.0 s"},
           {12'340'000, "12.3 s"},
           {59'990'000, "1 min 0 s"},
           {134'000'000, "2 min 14 s"},
           {3'600'000'000, "1 h 0 min"},
           {108'300'000'000, "30 h 5 min"},
       }) {
    CHECK(tools::duration_text(microseconds) == text);
  }
}

TEST_CASE("text from a trace cannot control the terminal") {
  for (const auto& [raw, shown] : Examples<std::string>{
           {"modèle 模型 😀.py", "modèle 模型 😀.py"},
           {"\x1b[2J\n\x7f", R"(\x1b[2J\x0a\x7f)"},
           {std::string(1, '\0'), R"(\x00)"},
           {"\xc2\x9b", R"(\xc2\x9b)"},                    // the one-character form of ESC [
           {{'\xe2', '\x80', '\xae'}, R"(\xe2\x80\xae)"},  // right-to-left override
           {"\xe2\x82", R"(\xe2\x82)"},                    // cut short
           {"\xc0\xaf", R"(\xc0\xaf)"},                    // longer than it need be
           {"\xed\xa0\x80", R"(\xed\xa0\x80)"},            // a surrogate
           {"\xf4\x90\x80\x80", R"(\xf4\x90\x80\x80)"},    // beyond Unicode
           {"\xff!", R"(\xff!)"},
       }) {
    CHECK(tools::printable(raw) == shown);
  }
}

TEST_CASE("a word is quoted only if a shell would change it") {
  for (const auto& [word, quoted] : Examples<const char*>{
           {"--out=runs/a-1.json", "--out=runs/a-1.json"},
           {"", "''"},
           {"two words", "'two words'"},
           {"$HOME", "'$HOME'"},
           {"*.py", "'*.py'"},
           {"~", "'~'"},
           {"it's", R"('it'\''s')"},
       }) {
    CHECK(tools::shell_word(word) == quoted);
  }
}

TEST_CASE("text is measured and cut by characters") {
  CHECK(tools::width_of("größe") == 5);
  CHECK(tools::cut_to("größe", 5) == "größe");
  CHECK(tools::cut_to("größe", 4) == "grö…");
  CHECK(tools::cut_to("größe", 1) == "…");
}

TEST_CASE("lines are filled to the width and a longer word is not broken") {
  CHECK(tools::wrapped("één two three", "  ", 9) == "  één two\n  three\n");
  CHECK(tools::wrapped("one two", "  ", 8) == "  one\n  two\n");
  CHECK(tools::wrapped("a incomprehensible b", "", 5) == "a\nincomprehensible\nb\n");
}

TEST_CASE("columns line up and a last cell on the left may run on") {
  CHECK(tools::table({{"3.10 GiB", "größe", "conv2d"}, {"8 B", "f", ""}, {"1 B", "14 more sites"}},
                     "rll", "> ") ==
        "> 3.10 GiB  größe  conv2d\n"
        ">      8 B  f\n"
        ">      1 B  14 more sites\n");
}

}  // namespace
}  // namespace vramtap
