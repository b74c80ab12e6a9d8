// Who keeps some blocks, and how to make them let go.
#include "tools/diagnose/release.h"
#include "tools/output/text/advice.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"

namespace vramtap::tools {
namespace {

std::string view_text(const KeptGroup& kept) {
  return format("1/{}{}", kept.view_ratio, kept.views_are_alike ? "" : " or less");
}

std::string others_text(const KeptGroup& kept) {
  std::vector<std::string> paths;
  std::ranges::transform(kept.also, std::back_inserter(paths), path_text);
  return format("{}", fmt::join(paths, " and "));
}

std::string sentences_for(const KeptGroup& kept, const std::string& subject,
                          const std::string& views) {
  std::string text = format("{} is kept by {}", subject, path_text(kept.path));
  if (release_for(kept) == Release::kCloneView) {
    text += kept.views_are_alike
                ? format(": {}, each of {} of its block", views, view_text(kept))
                : format(", mostly through views that have {} of their block", view_text(kept));
  } else if (kept.in_graphs > kept.bytes / 2 && !kept.path.ends_with("autograd graph")) {
    text += ", mostly through an autograd graph";
  }
  text += kept.inferred > kept.bytes / 2 ? " (inferred from other blocks of its lines)." : ".";
  if (!kept.also.empty()) {
    text += format(" {} is also kept by {}, which must let go of it too.",
                   kept.also_have_all ? "It" : "Half or more", others_text(kept));
  }
  return text;
}

std::string remark_on(const KeptGroup& kept) {
  std::vector<std::string> remarks;
  if (kept.view_ratio != 0) {
    remarks.push_back(format("views of {} of each block", view_text(kept)));
  }
  // That an optimizer has the weights too is no news.
  if (!kept.also.empty() && kept.category != Category::kParameters) {
    remarks.push_back("also kept by " + others_text(kept));
  }
  return format("{}", fmt::join(remarks, "; "));
}

}  // namespace

std::string kept_text(const KeptGroup& kept) {
  return sentences_for(kept, bytes_text(kept.bytes), count_text(kept.count, "view", "views"));
}

std::string kept_by_text(const KeptGroup& kept) { return sentences_for(kept, "It", "views"); }

std::string variable_text(const KeptGroup& kept) {
  std::string variable = variable_of(*kept.main);
  for (const std::string_view ending : {"[*]", ".keys()"}) {
    variable.resize(variable.size() - (variable.ends_with(ending) ? ending.size() : 0));
  }
  return path_text(variable.substr(0, variable.find(" → (")));
}

std::string release_text(const KeptGroup& kept) {
  const std::string variable = variable_text(kept);
  switch (release_for(kept)) {
    case Release::kDrop:
      return "";
    case Release::kDetach:
      return format(
          "What is stored in {} still has its autograd graph. Store .detach() or .item() of it, or "
          "compute it under torch.no_grad().",
          variable);
    case Release::kRemoveHook:
      return "A hook keeps it. Register the hook once, or call .remove() on the handle that "
             "registering returns.";
    case Release::kBoundMemo:
      return "functools' cache keeps each call's arguments and result, and on a method each object "
             "too. Remove it, or give it a maxsize that fits.";
    case Release::kCloneView:
      return format("A view keeps its whole block. Store a .clone() of the slice in {}.", variable);
    case Release::kLeaveHandler:
      return "An exception keeps the variables of the call that failed. Leave the except block "
             "before trying again: set a flag in it, and retry after it.";
    case Release::kDropException:
      return format(
          "An exception keeps the variables of the call that failed. Keep str() of it in {}, and "
          "retry only after the except block.",
          variable);
    case Release::kClearLastException:
      return "Python keeps the last error for debugging, with the variables of the call that "
             "failed. Cause another error, such as 1/0, and then call gc.collect().";
    case Release::kClearOutputs:
      return "A notebook keeps the value that each cell ends with. Run %reset -f out, and end such "
             "cells with a semicolon.";
    case Release::kNoAutocastCache:
      return "Autocast keeps a 16-bit copy of each weight until its block ends. Give it "
             "cache_enabled=False, or call model.requires_grad_(False) for inference.";
    case Release::kUseAutogradGrad:
      return "backward(create_graph=True) stores in .grad a graph that leads back to the tensor, "
             "which gc.collect() cannot free. Use torch.autograd.grad(), or set that .grad to None "
             "afterwards.";
    case Release::kBreakGraphCycle:
      return "A tensor's graph refers back to it, as when a hook's closure or a Function's ctx has "
             "it. Remove the hook, or use ctx.save_for_backward().";
    case Release::kBreakCycle:
      return "Nothing else refers to these objects, but they refer to each other, so only Python's "
             "cycle collector frees them. Break the cycle, or call gc.collect().";
  }
  return "";
}

std::string retainers_text(const DeviceReport& device, size_t top) {
  const std::vector<KeptGroup>& all = device.retainers;
  const uint64_t total = device.categories.total();
  const size_t shown = rows_to_show(all.size(), top);
  Rows rows;
  uint64_t known = 0;
  uint64_t rest = 0;
  bool has_inferred = false;
  for (const KeptGroup& kept : all) {
    known += kept.bytes;
    if (&kept >= all.data() + shown) {
      rest += kept.bytes;
      continue;
    }
    const bool is_inferred = kept.inferred > kept.bytes / 2;
    has_inferred |= is_inferred;
    rows.push_back({bytes_text(kept.bytes), percent_text(kept.bytes, total),
                    format("{}×", kept.count), (is_inferred ? "~ " : "") + path_text(kept.path)});
    if (const std::string remark = remark_on(kept); !remark.empty()) {
      rows.push_back({"", "", "", "  " + remark});
    }
  }
  if (shown < all.size()) {
    rows.push_back({bytes_text(rest), percent_text(rest, total), "",
                    format("{} more retainers", all.size() - shown)});
  }
  if (known < total) {
    rows.push_back({bytes_text(total - known), percent_text(total - known, total), "",
                    "none known: workspaces, and blocks that no census saw"});
  }
  return table(rows, "rrrl") +
         (has_inferred ? "  ~ is inferred from other blocks of the same lines.\n" : "");
}

std::string no_census_text(const DeviceReport& device) {
  if (device.trace.is_snapshot()) {
    return paragraph("A snapshot has no retainers and no modules. --by line lists its blocks.");
  }
  return paragraph(
      device.has_census()
          ? "No census found a retainer or a module for these blocks. --by line lists them."
          : "This trace has no census, so retainers and modules are unknown. A census takes a "
            "Python "
            "job that uses PyTorch, CuPy or JAX, traced without --retainers off.");
}

}  // namespace vramtap::tools
