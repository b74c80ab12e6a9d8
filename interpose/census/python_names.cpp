#include "interpose/census/python_names.h"

namespace vramtap::interpose {
namespace {

// From 3.11, the instances of a class share their attributes' names, and keep only the values.
void for_each_inline_value(const TypeFields& type, ObjectPointer values, ptrdiff_t most,
                           OnReference visit) {
  constexpr int kKeysAfterBuffer = 40;  // in a heap type
  constexpr int kIndexSizeInKeys = 9;
  constexpr int kCountInKeys = 24;
  constexpr int kIndexInKeys = 32;
  constexpr int kEntryBytes = 16;
  const auto keys = values != nullptr && type.as_buffer != nullptr
                        ? read<ObjectPointer>(type.as_buffer, kKeysAfterBuffer)
                        : nullptr;
  if (keys == nullptr) {
    return;
  }
  const ObjectPointer entries =
      keys + kIndexInKeys + (size_t{1} << read<uint8_t>(keys, kIndexSizeInKeys));
  for (int index = 0; index < std::min(read<ptrdiff_t>(keys, kCountInKeys), most); ++index) {
    visit({read<uintptr_t>(values, 8 * index), EdgeKind::kAttribute,
           read<ObjectPointer>(entries, kEntryBytes * index)});
  }
}

void for_each_managed_attribute(ObjectPointer object, const TypeFields& type, OnReference visit) {
  constexpr ptrdiff_t kMostShared = 30;
  const int minor = python.layout->minor;
  const auto dict = read<uintptr_t>(object, python.layout->free_threaded ? -8 : -24);
  if (minor == 12 && (dict & 1) != 0) {
    for_each_inline_value(type, object_at(dict + 1), kMostShared, visit);
    return;
  }
  visit({dict, EdgeKind::kAttributes});
  if (minor == 11) {
    for_each_inline_value(type, read<ObjectPointer>(object, -32), kMostShared, visit);
  } else if (minor >= 13 && (type.flags & TypeFields::kInlineValues) != 0) {
    // Four bytes come first: the capacity, two more, and whether the values are in use.
    const ObjectPointer values = object + type.size;
    for_each_inline_value(type, values + 8,
                          read<uint8_t>(values, 3) != 0 ? read<uint8_t>(values, 0) : 0, visit);
  }
}

void for_each_slot(ObjectPointer object, OnReference visit) {
  constexpr int kObject = 6;
  constexpr int kObjectOrError = 16;
  for (ObjectPointer base = python_type_of(object); base != nullptr;
       base = fields_of_type(base).base) {
    const TypeFields& type = fields_of_type(base);
    for (const auto* member = type.members; member != nullptr && member->name != nullptr;
         ++member) {
      if ((member->type == kObject || member->type == kObjectOrError) && member->offset > 0 &&
          member->offset < type.size && member->offset != type.dict_offset) {
        visit({read<uintptr_t>(object, static_cast<int>(member->offset)), EdgeKind::kAttribute,
               nullptr, member->name});
      }
    }
  }
}

std::span<const ObjectPointer> names_in_code(ObjectPointer code, int which) {
  return items_of_tuple(field_of(code, object_layout().code_local_names + 8 * which));
}

}  // namespace

void for_each_attribute(ObjectPointer object, OnReference visit) {
  const TypeFields& type = type_fields_of(object);
  if (python.layout->minor >= 11 && (type.flags & TypeFields::kManagedDict) != 0) {
    for_each_managed_attribute(object, type, visit);
  } else if (type.dict_offset > 0) {
    visit({read<uintptr_t>(object, static_cast<int>(type.dict_offset)), EdgeKind::kAttributes});
  }
  for_each_slot(object, visit);
}

void for_each_in_function(ObjectPointer object, OnReference visit) {
  if (python_type_of(object) != object_api.function_type) {
    return;
  }
  // The values are for the last of the names.
  const auto visit_all = [&](int tuple_at, std::span<const ObjectPointer> names) {
    const ObjectPointer tuple = field_of(object, tuple_at);
    const auto values = tuple != nullptr ? items_of_tuple(tuple) : decltype(names)();
    for (size_t index = 0; index < values.size() && values.size() <= names.size(); ++index) {
      visit({address_of(values[index]), EdgeKind::kVariable, names.last(values.size())[index]});
    }
  };
  const PythonObjectLayout& layout = object_layout();
  const ObjectPointer code = field_of(object, layout.function_code);
  if (code == nullptr) {  // before 3.11, while the function is being cleared
    return;
  }
  const auto locals = names_in_code(code, 0);
  const auto arguments = read<uint32_t>(code, python.header_size + layout.code_argument_count);
  visit_all(layout.function_defaults, locals.first(std::min<size_t>(arguments, locals.size())));
  visit_all(layout.function_closure, python.layout->minor < 11 ? names_in_code(code, 1) : locals);
}

ObjectPointer code_of_frame(SafeMemory& memory, uintptr_t frame) {
  const uintptr_t code = address_of(untagged(memory.word(frame + python.layout->frame_code)));
  const bool is_alive = python.layout->free_threaded || memory.word(code) != 0;
  return is_alive && object_at(memory.word(code + python.header_size - 8)) == python.code_type
             ? object_at(code)
             : nullptr;
}

void for_each_local(SafeMemory& memory, uintptr_t frame, OnReference visit) {
  const ObjectPointer code = code_of_frame(memory, frame);
  if (code == nullptr) {
    return;
  }
  ptrdiff_t slot = 0;
  const auto visit_all = [&](std::span<const ObjectPointer> names) {
    for (const ObjectPointer name : names) {
      visit({address_of(untagged(memory.word(frame + object_layout().frame_locals, slot++))),
             EdgeKind::kVariable, name});
    }
  };
  visit_all(names_in_code(code, 0));
  if (python.layout->minor < 11) {
    visit_all(names_in_code(code, 2));
    visit_all(names_in_code(code, 1));
  }
}

uintptr_t frame_in(ObjectPointer object) {
  const bool is_frame = type_fields_of(object).name == std::string_view("frame");
  if (python.layout->minor < 11) {
    return is_frame ? address_of(object) : 0;
  }
  return address_of(is_frame ? field_of(object, 8)
                             : object + python.header_size + object_layout().generator_frame);
}

}  // namespace vramtap::interpose
