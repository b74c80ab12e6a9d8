#include "proto/ring/text.h"
#include "tools/output/html/parts.h"
#include "tools/output/text/names.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {

uint32_t CallTree::step(uint32_t parent, const std::string& name, Owner owner) {
  const uint32_t number = names_.try_emplace(name, names_.size()).first->second;
  const auto [node, is_new] = nodes_.try_emplace({parent, number}, nodes_.size() + 1);
  if (is_new) {
    flat_.insert(flat_.end(), {parent, number, static_cast<uint32_t>(owner)});
  }
  return node->second;
}

uint32_t CallTree::step(uint32_t parent, const Frame& frame, Owner owner,
                        const std::string& directory) {
  Frame key = frame;
  if (joins_moved_lines_ && frame.digest != 0) {
    key = {.function = frame.function, .file = file_name(frame.file), .digest = frame.digest};
  }
  const auto [name, is_new] = frame_names_.try_emplace(key);
  if (is_new) {
    name->second = excerpt(frame.function, 100) + (frame.function.empty() ? "" : "  ") +
                   file_and_line(frame, directory);
  }
  return step(parent, name->second, owner);
}

uint32_t CallTree::add_folded(const Place& place, const std::string& directory) {
  const Origin& origin = place.origin;
  uint32_t node = 0;
  for (auto frame = origin.path.rbegin(); frame != origin.path.rend(); ++frame) {
    node = step(node, *frame, origin.user ? Owner::kUser : Owner::kLibrary, directory);
  }
  if (origin.user && origin.library) {
    node = step(node, *origin.library, Owner::kLibrary, directory);
  }
  const std::string& leaf = origin.library && origin.asked_by.empty() ? origin.op : origin.called;
  if (!leaf.empty() || node == 0) {
    node = step(node, leaf.empty() ? "(no stack)" : excerpt(leaf, 100), Owner::kNative);
  }
  return node;
}

uint32_t CallTree::add_whole(const Place& place, const std::string& directory) {
  // Native stacks differ in many ways that say little, so they are the first to go.
  constexpr size_t kMostNodes = 150'000;
  uint32_t node = 0;
  for (auto frame = place.stack.frames.rbegin(); frame != place.stack.frames.rend(); ++frame) {
    const bool is_users =
        std::ranges::count(place.origin.path, *frame) != 0 || *frame == place.origin.user;
    if (nodes_.size() < kMostNodes || is_users) {
      node = step(node, *frame,
                  is_users        ? Owner::kUser
                  : frame->python ? Owner::kLibrary
                                  : Owner::kNative,
                  directory);
    }
  }
  return node != 0 ? node : add_folded(place, directory);
}

uint32_t CallTree::add_path(const std::vector<std::string>& steps, const char* if_empty) {
  uint32_t node = 0;
  for (const std::string& name : steps) {
    const size_t start = std::min(name.find_first_not_of(" ."), name.size());
    node = step(node, excerpt(name.substr(start), 100), Owner::kUser);
  }
  return node != 0 ? node : step(0, if_empty, Owner::kNative);
}

Json path_weights_json(const std::vector<PathChange>& modules,
                       const std::vector<PathChange>& retainers, CallTree& tree) {
  const auto weights = [&](const std::vector<PathChange>& changes, const char* if_empty) {
    constexpr size_t kMostPaths = 2000;
    std::map<uint32_t, int64_t> bytes;
    for (const PathChange& change : changes) {
      const uint32_t node = bytes.size() < kMostPaths ? tree.add_path(change.steps, if_empty)
                                                      : tree.add_path({}, "(smaller ones)");
      bytes[node] = sum_of_changes(bytes[node], change.delta());
    }
    return list(bytes, [](const auto& entry) -> Json {
      return {{"folded", entry.first}, {"whole", entry.first}, {"bytes", entry.second}};
    });
  };
  const auto has_path = [](const PathChange& change) { return !change.path.empty(); };
  if (std::ranges::none_of(modules, has_path) && std::ranges::none_of(retainers, has_path)) {
    return {};
  }
  return {{"module", weights(modules, "(outside all modules)")},
          {"retainer", weights(retainers, "(no known retainer)")}};
}

Json CallTree::json() const {
  std::vector<std::string_view> names(names_.size());
  for (const auto& [name, number] : names_) {
    names[number] = name;
  }
  return {{"names", names}, {"nodes", flat_}};
}

Json line_json(const Place& place, const std::string& directory) {
  const std::optional<Frame> frame = line_of(place.origin);
  return {{"where", frame ? file_and_line(*frame, directory) : "(no line)"},
          {"function", frame ? function_text(*frame) : ""},
          {"called", excerpt(label_of(place.origin), 80)}};
}

}  // namespace vramtap::tools
