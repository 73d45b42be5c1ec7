#include "opgen/host/attributes.h"

#include "opgen/host/shape_rule.h"
#include "opgen/message.h"

namespace opgen {
namespace {

void check(const AttributeType& type, const Attribute& value) {
  const bool is_list = is_list_kind(type.kind);
  const int64_t length = value.integers.size() + value.reals.size() + value.texts.size();
  if (is_list && type.length != kNone && length != type.length) {
    fail("attribute '", type.name, "' must have length ", type.length, ", but got ", show(type.kind, value));
  }
  bool is_accepted = !type.accepts || is_list || type.accepts(value);
  for (const int64_t each : value.integers) is_accepted &= !type.accepts || type.accepts({each});
  for (const float each : value.reals) is_accepted &= !type.accepts || type.accepts({0, each});
  for (const std::string_view each : value.texts) is_accepted &= !type.accepts || type.accepts({0, 0, each});
  if (!is_accepted) {
    fail(is_list ? "each item of " : "", "attribute '", type.name, "' must be ", type.expected, ", but got ",
         show(type.kind, value));
  }
}

struct DTypeFacts {
  const char* name;
  size_t size;
};

DTypeFacts facts(DType dtype) {
  switch (dtype) {
    case DType::float16: return {"float16", 2};
    case DType::bfloat16: return {"bfloat16", 2};
    case DType::float32: return {"float32", 4};
    case DType::float64: return {"float64", 8};
    case DType::float8e4m3fn: return {"float8e4m3fn", 1};
    case DType::float8e5m2: return {"float8e5m2", 1};
    case DType::int4: return {"int4", 0};
    case DType::uint4: return {"uint4", 0};
    case DType::int8: return {"int8", 1};
    case DType::int16: return {"int16", 2};
    case DType::int32: return {"int32", 4};
    case DType::int64: return {"int64", 8};
    case DType::uint8: return {"uint8", 1};
    case DType::uint16: return {"uint16", 2};
    case DType::uint32: return {"uint32", 4};
    case DType::uint64: return {"uint64", 8};
    case DType::boolean: return {"bool", 1};
    case DType::string: return {"string", sizeof(std::string_view)};
    default: return {"an unsupported dtype", 0};
  }
}

}  // namespace

const Attribute* read_attributes(const Definition& op, AttributeSource& source, Arena& arena) {
  Attribute* const values = arena.take<Attribute>(op.attributes.size());
  for (int index = 0; index < count(op.attributes); ++index) {
    const AttributeType& type = nth(op.attributes, index);
    values[index] = {};
    if (source.read(index, type, values[index], arena)) {
      check(type, values[index]);
    } else if (type.fallback) {
      values[index] = type.fallback();
    } else {
      fail("attribute '", type.name, "' (", name_of(type.kind), ") is required, but is missing");
    }
  }
  return values;
}

bool is_chosen(const Definition& op, const List<DType>& signature, const Attribute* attributes) {
  for (int index = 0; index < count(op.attributes); ++index) {
    const int place = nth(op.attributes, index).chooses;
    if (place != kNone && static_cast<int64_t>(nth(signature, place)) != attributes[index].integer) return false;
  }
  return true;
}

void fail_attribute_type(const AttributeType& type, std::string_view found) {
  const std::string dtype = type.kind == AttributeKind::tensor ? joined(" of ", name_of(type.dtype)) : "";
  fail("attribute '", type.name, "' must have type ", name_of(type.kind), dtype, ", but got ", found);
}

const char* name_of(AttributeKind kind) {
  constexpr const char* kNames[] = {"int", "float", "string", "ints", "floats", "tensor", "strings"};
  return kNames[static_cast<int>(kind)];
}

const char* name_of(DType dtype) { return facts(dtype).name; }

size_t size_of(DType dtype) { return facts(dtype).size; }

std::string show(AttributeKind kind, const Attribute& value) {
  switch (kind) {
    case AttributeKind::integer: return joined(value.integer);
    case AttributeKind::real: return joined(value.real);
    case AttributeKind::text: return joined("'", value.text, "'");
    case AttributeKind::integers: return joined(value.integers);
    case AttributeKind::reals: return joined(value.reals);
    case AttributeKind::texts: return joined(value.texts);
    default: return joined("with shape ", value.tensor.shape);
  }
}

}  // namespace opgen
