#include "opgen/host/shape_rule.h"

#include <algorithm>

#include "opgen/host/attributes.h"
#include "opgen/message.h"

namespace opgen {
namespace {

constexpr int64_t kUnset = std::numeric_limits<int64_t>::min();

bool is_batch(Origin origin) { return origin == Origin::broadcast || origin == Origin::equal_batch; }

int64_t times(int64_t a, int64_t b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (a == 0 || b == 0) return 0;
  if (a < 0 || b < 0) return kUnknown;
  int64_t product;
  if (__builtin_mul_overflow(a, b, &product)) fail("a size of ", a, " x ", b, " is too large");
  return product;
}

// Two sizes that must be equal become the more telling of them. False if they differ.
bool unify(int64_t& size, int64_t other) {
  if (size >= 0) return other < 0 || size == other;
  if (size == kUnset || size == kUnknown || other >= 0) size = other;
  return true;
}

bool broadcast(int64_t& size, int64_t other) {
  if (size == other || other == 1) return true;
  if (size >= 0 && size != 1) return other < 0;
  size = size == 1 || other >= 0 ? other : kUnknown;
  return true;
}

}  // namespace

std::string output_label(const Definition& op, int position) {
  const TensorType& type = output_at(op, position);
  return type.presence == Presence::variadic ? joined(type.name, "[", position - count(op.outputs) + 1, "]")
                                             : type.name;
}

int64_t volume(Shape shape) {
  int64_t product = 1;
  for (const int64_t size : shape) product = times(product, size);
  return product;
}

ShapeRule::ShapeRule(const Definition& op, const Attribute* attributes, Tensor* inputs, int input_count, Arena& arena)
    : op_(op),
      attributes_(attributes),
      inputs_(inputs),
      arena_(arena),
      sizes_(arena.take<int64_t>(op.sizes.size())),
      groups_(arena.take<Shape>(op.sizes.size())),
      sources_(arena.take<Source>(op.sizes.size())),
      matches_(arena.take<Match>(op.inputs.size())) {
  for (int size = 0; size < count(op.sizes); ++size) {
    sizes_[size] = kUnset;
    groups_[size] = {};
    sources_[size] = {};
    if (nth(op.sizes, size).origin == Origin::attribute) apply_formula(size);
  }
  for (const int input : op.placing) {
    if (!inputs[input].present) fail("input '", nth(op.inputs, input).name, "' is required, but is missing");
    place(matches_[input] = match_input(input));
  }
  // Dividing by a size of 0 tells nothing, so a step may have to wait for a later one.
  bool is_solved = false;
  for (size_t round = 0; !is_solved && round <= op.steps.size(); ++round) {
    is_solved = true;
    for (const Step& step : op.steps) {
      is_solved &= step.input == kNone ? apply_formula(step.item) : bind_axis(matches_[step.input], step.item);
    }
  }
  for (int size = 0; !is_solved && size < count(op.sizes); ++size) {
    if (sizes_[size] == kUnset && nth(op.sizes, size).origin == Origin::input) {
      fail("the size ", nth(op.sizes, size).name, " cannot be determined, because it is multiplied by 0");
    }
  }
  for (int input = 0; input < input_count; ++input) {
    const bool is_done = input < count(op.inputs) && nth(op.inputs, input).presence != Presence::optional;
    if (!is_done && inputs[input].present) check_all(match_input(input));
  }
  for (int size = 0; size < count(op.sizes); ++size) {
    if (sizes_[size] == kUnset && is_batch(nth(op.sizes, size).origin)) sizes_[size] = 1;
  }
  check_requirements();
}

ShapeRule::Match ShapeRule::match_input(int index) {
  const TensorType& type = nth(op_.inputs, std::min(index, count(op_.inputs) - 1));
  return {&type, inputs_[index].shape, index, false, arena_.take<int64_t>(type.items.size() + 1)};
}

void ShapeRule::check_all(Match match) {
  place(match);
  for (int item = 0; item < count(match.type->items); ++item) {
    if (nth(match.type->items, item).group == kNone) bind_axis(match, item);
  }
}

int ShapeRule::count_outputs(int listed) const {
  constexpr int64_t kMostParts = 65536;
  const int others = count(op_.outputs) - 1;
  const TensorType& last = nth(op_.outputs, others);
  if (last.presence != Presence::variadic) return others + 1;
  const auto is_known = [&](int size) { return sizes_[size] >= 0; };
  if (!last.count.evaluate || !std::all_of(last.count.sizes.begin(), last.count.sizes.end(), is_known)) return listed;
  const int64_t wanted = last.count.evaluate(sizes_, attributes_);
  if (wanted < 1 || wanted > kMostParts) {
    fail("output '", last.name, "' must have from 1 to ", kMostParts, " tensors, but its count is ", last.count.text,
         " = ", wanted);
  }
  if (listed != kUnknown && listed - others != wanted) {
    fail("output '", last.name, "' must have ", last.count.text, " = ", wanted, " tensors, but has ", listed - others);
  }
  return others + static_cast<int>(wanted);
}

void ShapeRule::accept_output(int output, Shape shape) {
  const TensorType& type = output_at(op_, output);
  const Match match{&type, shape, output, true, arena_.take<int64_t>(type.items.size() + 1)};
  for (const int64_t size : shape) {
    if (size < 0) fail(describe(match), ", but a size cannot be negative");
  }
  volume(shape);
  check_all(match);
}

bool ShapeRule::has_rank(const Match& match, const Item& group) const {
  const Origin origin = nth(op_.sizes, group.group).origin;
  if (origin == Origin::dynamic && !match.shares_dynamic()) return false;
  return match.is_output ? sizes_[group.group] != kUnset : origin == Origin::input && sizes_[group.group] != kUnset;
}

// Finds where each item starts. Items marked with `@` cut the type into stretches, each with one open group at most.
void ShapeRule::place(Match& match) {
  const int items = count(match.type->items);
  const int64_t rank = match.shape.size();
  match.starts[0] = 0;
  int first = 0;
  for (int end = 0; end < items; ++end) {
    const Item& item = nth(match.type->items, end);
    if (item.at == kNone || match.is_output) continue;
    const int64_t axis = attributes_[item.at].integer, highest = item.group == kNone ? rank - 1 : rank;
    const int64_t start = axis < 0 ? axis + rank : axis;
    if (start < 0 || axis > highest) {
      fail("attribute '", nth(op_.attributes, item.at).name, "' must be from ", -rank, " to ", highest, " as ",
           describe(match), ", but got ", axis);
    }
    if (first == end && start != match.starts[end]) fail_rank(match, kUnknown, false);
    match.starts[end] = start;
    place_stretch(match, first, end);
    first = end;
  }
  if (items == 0 && rank != 0) fail_rank(match, 0, false);
  match.starts[items] = rank;
  place_stretch(match, first, items);
}

void ShapeRule::place_stretch(Match& match, int first, int end) {
  const Item* items = match.type->items.begin();
  int64_t settled = 0;
  int open = kNone;
  for (int item = first; item < end; ++item) {
    if (items[item].group == kNone) {
      ++settled;
    } else if (has_rank(match, items[item])) {
      settled += groups_[items[item].group].size();
    } else {
      open = item;
    }
  }
  const int64_t spare = match.starts[end] - match.starts[first] - settled;
  if (spare < 0 || (spare > 0 && open == kNone)) {
    fail_rank(match, first == 0 && end == count(match.type->items) ? settled : kUnknown, open != kNone);
  }
  for (int item = first; item < end; ++item) {
    const int group = items[item].group;
    const int64_t length = group == kNone ? 1 : item == open ? spare : groups_[group].size();
    match.starts[item + 1] = match.starts[item] + length;
    if (group != kNone) bind_group(match, items[item], {match.shape.data() + match.starts[item], length});
  }
}

void ShapeRule::bind_group(const Match& match, const Item& item, Shape found) {
  const Origin origin = nth(op_.sizes, item.group).origin;
  if (origin == Origin::dynamic && !match.shares_dynamic()) return;
  if (is_batch(origin) && !match.is_output) inputs_[match.index].batch = found;
  Shape& known = groups_[item.group];
  if (sizes_[item.group] == kUnset) {
    known = found;
    sources_[item.group] = {match.type, match.is_output};
  } else if (!std::equal(known.begin(), known.end(), found.begin(), found.end())) {
    const bool broadcasts = origin == Origin::broadcast && !match.is_output;
    const int64_t rank = std::max(known.size(), found.size());
    int64_t* merged = arena_.take<int64_t>(rank);
    bool agrees = broadcasts || known.size() == found.size();
    for (int64_t back = 1; agrees && back <= rank; ++back) {
      int64_t& size = merged[rank - back] = back <= known.size() ? known[known.size() - back] : 1;
      const int64_t other = back <= found.size() ? found[found.size() - back] : 1;
      agrees = broadcasts ? broadcast(size, other) : unify(size, other);
    }
    if (!agrees) {
      fail(describe(match), ": its axes ", item.text, " must ", broadcasts ? "broadcast with " : "equal ", known,
           explain(item.group), ", but are ", found);
    }
    known = {merged, rank};
  }
  sizes_[item.group] = volume(known);
}

// False if the axis has a factor that is still not set.
bool ShapeRule::bind_axis(const Match& match, int index) {
  const Item& item = nth(match.type->items, index);
  const int64_t found = match.shape[match.starts[index]];
  int64_t known = 1;
  int open = kNone, open_count = 0;
  bool is_free = false;
  for (const Factor& factor : item.factors) {
    if (factor.size != kNone && is_dynamic(factor.size) && !match.shares_dynamic()) {
      is_free = true;
    } else if (factor.size == kNone || sizes_[factor.size] >= 0) {
      known = times(known, factor.size == kNone ? factor.fixed : sizes_[factor.size]);
    } else {
      open = factor.size;
      ++open_count;
    }
  }
  const bool divides = is_free || open_count > 0;
  if (found >= 0 && (divides && known != 0 ? known != 1 && found % known != 0 : found != known)) {
    fail_axis(match, index, known, divides && known != 0);
  }
  if (open_count == 1 && known != 0 && !is_free) {
    if (sizes_[open] == kUnset) sources_[open] = {match.type, match.is_output};
    unify(sizes_[open], known == 1 ? found : found < 0 ? kUnknown : found / known);
    return true;
  }
  bool is_symbolic = false, is_set = true;
  for (const Factor& factor : item.factors) {
    if (factor.size == kNone || is_dynamic(factor.size)) continue;
    is_set &= sizes_[factor.size] != kUnset;
    is_symbolic |= sizes_[factor.size] < 0 && sizes_[factor.size] != kUnset;
  }
  for (const Factor& factor : item.factors) {
    if (is_symbolic && factor.size != kNone && sizes_[factor.size] == kUnset) sizes_[factor.size] = kUnknown;
  }
  return is_set || is_symbolic;
}

// False if the formula reads a size that is not set yet.
bool ShapeRule::apply_formula(int index) {
  const Size& size = nth(op_.sizes, index);
  bool is_symbolic = false;
  for (const int other : size.formula.sizes) {
    if (sizes_[other] == kUnset) return false;
    is_symbolic |= sizes_[other] < 0;
  }
  const bool can_evaluate = !is_symbolic || size.origin == Origin::alias;
  const int64_t value = can_evaluate ? size.formula.evaluate(sizes_, attributes_) : kUnknown;
  if (value < 0 && !is_symbolic) {
    if (size.origin == Origin::attribute)
      fail("attribute '", size.name, "' is a size, so it must be at least 0, but got ", value);
    fail("the size ", size.name, " = ", size.formula.text, " must be at least 0, but is ", value,
         values_in(size.formula));
  }
  if (!unify(sizes_[index], value)) {
    fail("the size ", size.name, " = ", size.formula.text, " is ", value, values_in(size.formula), ", but must equal ",
         sizes_[index], explain(index));
  }
  return true;
}

void ShapeRule::check_requirements() const {
  for (const Formula& requirement : op_.requirements) {
    const auto is_known = [&](int size) { return sizes_[size] >= 0; };
    if (std::all_of(requirement.sizes.begin(), requirement.sizes.end(), is_known) &&
        !requirement.evaluate(sizes_, attributes_)) {
      fail("requires ", requirement.text, ", which does not hold", values_in(requirement));
    }
  }
}

bool ShapeRule::has_dynamic_rank(const TensorType& type) const {
  const auto is_open = [&](const Item& item) { return item.group != kNone && is_dynamic(item.group); };
  return std::any_of(type.items.begin(), type.items.end(), is_open);
}

bool ShapeRule::is_dynamic(const TensorType& type) const {
  for (const Item& item : type.items) {
    for (const Factor& factor : item.factors) {
      if (factor.size != kNone && is_dynamic(factor.size)) return true;
    }
  }
  return has_dynamic_rank(type);
}

int64_t ShapeRule::axis_size(const Item& item) const {
  int64_t size = 1;
  for (const Factor& factor : item.factors) {
    size = times(size, factor.size == kNone ? factor.fixed : is_dynamic(factor.size) ? kUnknown : sizes_[factor.size]);
  }
  if (size != kUnknown || item.factors.size() == 1) return size;
  // An input with the same product has its symbol.
  for (const int input : op_.placing) {
    const Match& match = matches_[input];
    for (int other = 0; other < count(match.type->items); ++other) {
      const bool is_twin = std::string_view(item.text) == nth(match.type->items, other).text;
      if (is_twin && !is_dynamic(*match.type)) return match.shape[match.starts[other]];
    }
  }
  return size;
}

Shape ShapeRule::shape_of(const TensorType& type) const {
  int64_t rank = 0;
  for (const Item& item : type.items) rank += item.group == kNone ? 1 : groups_[item.group].size();
  int64_t* const shape = arena_.take<int64_t>(rank);
  int64_t* next = shape;
  for (const Item& item : type.items) {
    if (item.group == kNone) {
      *next++ = axis_size(item);
    } else {
      for (const int64_t size : groups_[item.group]) *next++ = size;
    }
  }
  return {shape, rank};
}

std::string ShapeRule::describe(const Match& match) const {
  if (match.is_output)
    return joined("output '", output_label(op_, match.index), "' is allocated with shape ", match.shape);
  const bool is_variadic = match.type->presence == Presence::variadic;
  const std::string position = is_variadic ? joined("[", match.index - count(op_.inputs) + 1, "]") : "";
  return joined("input '", match.type->name, position, "' has shape ", match.shape);
}

std::string ShapeRule::explain(int index) const {
  const Size& size = nth(op_.sizes, index);
  if (const Source source = sources_[index]; source.type) {
    return joined(" (from ", source.is_output ? "output '" : "input '", source.type->name, "')");
  }
  return size.origin == Origin::attribute ? " (the attribute)" : joined(" (from ", size.formula.text, ")");
}

std::string ShapeRule::values_in(const Formula& formula) const {
  std::string text;
  for (const int size : formula.sizes)
    text += joined(text.empty() ? " with " : ", ", nth(op_.sizes, size).name, " = ", sizes_[size]);
  for (const int index : formula.attributes) {
    const AttributeType& type = nth(op_.attributes, index);
    text += joined(text.empty() ? " with " : ", ", type.name, " = ", show(type.kind, attributes_[index]));
  }
  return text;
}

void ShapeRule::fail_rank(const Match& match, int64_t wanted, bool at_least) const {
  std::string context;
  for (const Item& item : match.type->items) {
    if (item.at != kNone)
      context += joined(", ", nth(op_.attributes, item.at).name, " = ", attributes_[item.at].integer);
    if (item.group != kNone && has_rank(match, item)) {
      context += joined(", ", item.text, " = ", groups_[item.group], explain(item.group));
    }
  }
  if (!context.empty()) context = " with" + context.substr(1);
  if (wanted == kUnknown)
    fail(describe(match), " of rank ", match.shape.size(), ", which does not fit ", match.type->text, context);
  fail(describe(match), ": its rank must be ", at_least ? "at least " : "", wanted, " for ", match.type->text, context,
       ", but is ", match.shape.size());
}

void ShapeRule::fail_axis(const Match& match, int index, int64_t known, bool divides) const {
  const Item& item = nth(match.type->items, index);
  std::string context;
  for (const Factor& factor : item.factors) {
    if (factor.size == kNone || sizes_[factor.size] < 0) continue;
    context += item.factors.size() == 1 ? ""
                                        : joined(context.empty() ? " with " : ", ", nth(op_.sizes, factor.size).name,
                                                 " = ", sizes_[factor.size]);
    context += explain(factor.size);
  }
  const bool is_fixed = item.factors.size() == 1 && nth(item.factors, 0).size == kNone;
  const std::string expected = divides    ? joined("divisible by ", known, " to split as ", item.text)
                               : is_fixed ? joined(known)
                                          : joined(item.text, " = ", known);
  fail(describe(match), ": axis ", match.starts[index], " must be ", expected, context, ", but is ",
       match.shape[match.starts[index]]);
}

}  // namespace opgen
