// Reads a node's attributes from any host, with defaults applied and every limit checked.
#pragma once

#include <algorithm>
#include <string>

#include "opgen/definition.h"

namespace opgen {

class AttributeSource {
 public:
  // False if the node lacks the attribute. Fails if it has another type. What `value` points to goes in `arena`.
  virtual bool read(int index, const AttributeType& type, Attribute& value, Arena& arena) = 0;

 protected:
  ~AttributeSource() = default;
};

const Attribute* read_attributes(const Definition& op, AttributeSource& source, Arena& arena);

// Whether the signature has the dtypes that the attributes name.
bool is_chosen(const Definition& op, const List<DType>& signature, const Attribute* attributes);

inline bool is_list_kind(AttributeKind kind) {
  return kind == AttributeKind::integers || kind == AttributeKind::reals || kind == AttributeKind::texts;
}

[[noreturn]] void fail_attribute_type(const AttributeType& type, std::string_view found);

const char* name_of(AttributeKind kind);
const char* name_of(DType dtype);
size_t size_of(DType dtype);
std::string show(AttributeKind kind, const Attribute& value);

template <class T>
Span<T> copied(Span<T> items, Arena& arena) {
  T* const copy = arena.take<T>(items.size());
  for (int64_t i = 0; i < items.size(); ++i) copy[i] = items[i];
  return {copy, items.size()};
}

// Of strings that lie end to end, each with a NUL after it.
inline Span<std::string_view> split_texts(Span<char> text, Arena& arena) {
  const int64_t length = std::count(text.begin(), text.end(), '\0');
  std::string_view* const items = arena.take<std::string_view>(length);
  const char* next = text.data();
  for (int64_t i = 0; i < length; ++i) next += (items[i] = next).size() + 1;
  return {items, length};
}

}  // namespace opgen
