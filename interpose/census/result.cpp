#include "interpose/census/result.h"

#include <utility>

#include "proto/ring/text.h"

namespace vramtap::interpose {
namespace {

// A key that is not like this could be the job's data. A list of modules has numbers for names.
bool looks_like_identifier(const PythonString& text) {
  constexpr size_t kLongestNumber = 4;
  const auto is_digit = [](char32_t letter) { return letter >= '0' && letter <= '9'; };
  const bool is_number = text.size() != 0 && is_digit(text[0]);
  for (size_t index = 0; index < text.size(); ++index) {
    const char32_t letter = text[index];
    const bool is_letter =
        letter == '_' || letter >= 0xaa || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
    if (!is_digit(letter) && (is_number || !is_letter)) {
      return false;
    }
  }
  return text.size() <= (is_number ? kLongestNumber : ring::kMaxIdentifierBytes / 2);
}

template <size_t Capacity>
void append_utf8(Text<Capacity>& text, char32_t letter) {
  const int more = letter < 0x80 ? 0 : letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
  text << static_cast<char>(more == 0 ? letter : 0xff80 >> more | letter >> (6 * more));
  for (int index = more - 1; index >= 0; --index) {
    text << static_cast<char>(0x80 | (letter >> (6 * index) & 0x3f));
  }
}

uintptr_t data_of_buffer(HeapWalk& walk, const ObjectGraph::Node& buffer) {
  if (buffer.is_python) {  // CuPy's memory starts with the address
    return address_of(field_of(object_at(buffer.address), 0));
  }
  return walk.class_at(buffer.address) == CxxClass::kStorageImpl
             ? data_of_storage(walk, buffer.address)
             : walk.memory.word(buffer.address, 1);
}

uintptr_t frame_of(const ObjectGraph::Node& node) {
  return node.kind == NodeKind::kRunningFrame ? node.address
         : node.kind == NodeKind::kFrame      ? frame_in(object_at(node.address))
                                              : 0;
}

}  // namespace

uint32_t CensusResult::remember_name(const void* source, std::string_view text) {
  const uint32_t start = names_.size();
  if (text.empty() || start + text.size() >= ring::kMaxCensusNameBytes ||
      !names_.grow(text.size() + 1)) {
    return 0;
  }
  std::ranges::copy(text, &names_[start]);
  known_names_[reinterpret_cast<uintptr_t>(source) % std::size(known_names_)] = {source, start};
  return start;
}

uint32_t CensusResult::name_for(const char* text) {
  const KnownName& known =
      known_names_[reinterpret_cast<uintptr_t>(text) % std::size(known_names_)];
  return known.source == text
             ? known.start
             : remember_name(text, {text, strnlen(text, ring::kMaxIdentifierBytes)});
}

uint32_t CensusResult::name_for(ObjectPointer str) {
  const KnownName& known = known_names_[address_of(str) % std::size(known_names_)];
  if (str == nullptr || known.source == str || !is_str(str)) {
    return known.source == str ? known.start : 0;
  }
  const PythonString letters = read_str(str);
  Text<ring::kMaxIdentifierBytes + 1> text;
  for (size_t index = 0; index < letters.size() && !text.cut(); ++index) {
    append_utf8(text, letters[index]);
  }
  return remember_name(str, text.view());
}

// If there are too many, those nearest to the roots are kept: they were met first.
bool CensusResult::choose_nodes(ObjectGraph& graph) {
  PageVector<uint32_t> unvisited;
  bool has_memory = marks_.grow(graph.size());
  const auto choose = [&](uint32_t node, EdgeKind /*kind*/ = {}) {
    if (std::exchange(marks_[node].number, 1) == 0) {
      has_memory &= unvisited.push(node);
    }
  };
  for (uint32_t node = 1; node < graph.size() && has_memory; ++node) {
    if (graph[node].kind == NodeKind::kBuffer || graph[node].kind == NodeKind::kNnModule) {
      choose(node);
    }
  }
  while (unvisited.size() != 0) {
    graph.for_each_edge_to(unvisited.pop(), choose);
  }
  uint32_t count = 0;
  for (Mark& mark : marks_.items()) {
    if (mark.number != 0) {
      is_whole_ &= count < ring::kMaxCensusNodes;
      mark.number = count < ring::kMaxCensusNodes ? ++count : 0;
    }
  }
  return has_memory && nodes_.grow(count);
}

ring::CensusNode CensusResult::describe(HeapWalk& walk, uint32_t node) {
  const ObjectGraph::Node own = walk.graph[node];
  const ObjectPointer object = object_at(own.address);
  ring::CensusNode described{.kind = own.kind, .is_users = own.is_users};
  if (own.kind == NodeKind::kGlobals) {
    described.name = name_for(find_entry(object, "__name__", 4));
  } else if (const ObjectPointer code = code_of_frame(walk.memory, frame_of(own))) {
    described.name = name_for(read<ObjectPointer>(code, python.layout->code_name));
    described.is_users = is_users_file(read<ObjectPointer>(code, python.layout->code_file));
  } else if (own.kind == NodeKind::kBuffer) {
    described.address = data_of_buffer(walk, own);
  } else if (own.kind == NodeKind::kTensorImpl) {
    described.number = bytes_of_tensor(walk, own.address);
  } else if (own.is_python) {
    described.name = name_for(type_fields_of(object).name);
  }
  if (own.kind == NodeKind::kDict) {
    described.number = read<uint64_t>(object, python.header_size);
  } else if (own.kind == NodeKind::kNnModule) {
    described.address = own.address;
    described.number = address_of(python_type_of(object));
  }
  if (own.is_python && coverage_ == ring::Coverage::kAllObjects) {
    uint32_t seen = 0;
    walk.graph.for_each_edge_to(node, [&](uint32_t /*from*/, EdgeKind /*kind*/) { ++seen; });
    described.is_held_outside = references_to(object) > seen;
  }
  return described;
}

void CensusResult::add_edge(uint32_t from, uint32_t to, EdgeKind kind, uint32_t name) {
  is_whole_ &= edges_.size() < ring::kMaxCensusEdges &&
               edges_.push({marks_[from].number - 1, marks_[to].number - 1, name, kind});
}

void CensusResult::add_named_edge(HeapWalk& walk, uint32_t from, const NamedReference& reference) {
  const uint32_t to = walk.graph.find(reference.target);
  if (to == 0 || marks_[to].parent != from) {
    return;
  }
  marks_[to].is_named = true;
  EdgeKind kind = reference.kind;
  uint32_t name = reference.c_name != nullptr ? name_for(reference.c_name) : 0;
  if (reference.name != nullptr && is_str(reference.name)) {
    name = looks_like_identifier(read_str(reference.name)) ? name_for(reference.name) : 0;
  } else if (const uint32_t key = marks_[walk.graph.find(address_of(reference.name))].number) {
    kind = EdgeKind::kValueOf;
    name = key - 1;
  }
  add_edge(from, to, kind, name);
}

// `references` all come from one node.
void CensusResult::add_edges_of(HeapWalk& walk, std::span<const Reference> references) {
  const uint32_t from = references.front().from;
  const ObjectGraph::Node own = walk.graph[from];
  const ObjectPointer object = object_at(own.address);
  for (const Reference& reference : references) {
    marks_[reference.to] = {marks_[reference.to].number, from, false};
  }
  const auto add = [&](const NamedReference& reference) { add_named_edge(walk, from, reference); };
  if (const uintptr_t frame = frame_of(own)) {
    for_each_local(walk.memory, frame, add);
  } else if (own.is_python && own.kind != NodeKind::kFrame) {
    for_each_attribute(object, add);
    // These edges skip the tuple in between.
    for_each_in_function(object, [&](const NamedReference& kept) {
      if (const uint32_t to = walk.graph.find(kept.target); marks_[to].number != 0) {
        add_edge(from, to, EdgeKind::kVariable, name_for(kept.name));
      }
    });
  }
  if (own.kind == NodeKind::kDict || own.kind == NodeKind::kGlobals) {
    for_each_entry(object, [&](ObjectPointer key, ObjectPointer value) {
      add({address_of(value), own.kind == NodeKind::kDict ? EdgeKind::kValue : EdgeKind::kVariable,
           key});
      add({address_of(key), EdgeKind::kKey});
    });
  }
  for (const Reference& reference : references) {
    if (reference.kind != EdgeKind::kUnnamed ||
        !std::exchange(marks_[reference.to].is_named, true)) {
      add_edge(from, reference.to, reference.kind, 0);
    }
  }
}

bool CensusResult::gather(HeapWalk& walk) {
  coverage_ = walk.coverage();
  is_whole_ = true;
  if (!names_.grow(1) || !choose_nodes(walk.graph)) {
    return false;
  }
  PageVector<Reference> references;
  for (uint32_t node = 1; node < walk.graph.size(); ++node) {
    if (marks_[node].number == 0) {
      continue;
    }
    nodes_[marks_[node].number - 1] = describe(walk, node);
    walk.graph.for_each_edge_to(node, [&](uint32_t from, EdgeKind kind) {
      is_whole_ &= marks_[from].number != 0 && references.size() < ring::kMaxCensusEdges &&
                   references.push({from, node, kind});
    });
  }
  std::span<Reference> rest = references.items();
  std::ranges::sort(rest, {}, &Reference::from);
  while (!rest.empty()) {
    const auto end = std::ranges::upper_bound(rest, rest.front().from, {}, &Reference::from);
    add_edges_of(walk, {rest.begin(), end});
    rest = {end, rest.end()};
  }
  return true;
}

bool CensusResult::publish(Recording& recording, bool is_at_exit) const {
  const ring::CensusHead head{nodes_.size(), edges_.size(), names_.size(),
                              is_whole_ ? coverage_ : ring::Coverage::kPart, is_at_exit};
  uint32_t part = 0;
  for (ring::Bytes bytes : {ring::bytes_of(head), std::as_bytes(nodes_.items()),
                            std::as_bytes(edges_.items()), std::as_bytes(names_.items())}) {
    while (!bytes.empty()) {
      const size_t size = std::min(bytes.size(), ring::kCensusPartBytes);
      if (!recording.define_as(ring::Definition::kCensusPart, ++part, {bytes.first(size)})) {
        return false;
      }
      bytes = bytes.subspan(size);
    }
  }
  return true;
}

}  // namespace vramtap::interpose
