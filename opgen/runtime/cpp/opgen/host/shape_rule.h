// Solves an op's sizes from its inputs' shapes, checks them, and gives the outputs' shapes.
//
// The same rule serves a call and shape inference. In inference a size may be negative: kUnknown, or any lower
// number, which stands for a symbol and equals only itself.
#pragma once

#include <mutex>
#include <string>

#include "opgen/definition.h"

namespace opgen {

constexpr int64_t kUnknown = -1;

template <class T>
OPGEN_INLINE const T& nth(const List<T>& list, int64_t position) {
  return list.begin()[position];
}

template <class T>
OPGEN_INLINE int count(const List<T>& list) {
  return static_cast<int>(list.size());
}

// The last one stands for every tensor of a variadic.
OPGEN_INLINE const TensorType& output_at(const Definition& op, int position) {
  return nth(op.outputs, lesser(position, count(op.outputs) - 1));
}

// As in `y`, or `parts[2]`.
std::string output_label(const Definition& op, int position);

// The product of the sizes, or kUnknown.
int64_t volume(Shape shape);

class ShapeRule {
 public:
  // There is an entry in `inputs` for each declared input, and then one for each further tensor of a variadic.
  ShapeRule(const Definition& op, const Attribute* attributes, Tensor* inputs, int input_count, Arena& arena);

  const Definition& op() const { return op_; }
  const int64_t* sizes() const { return sizes_; }

  bool is_dynamic(const TensorType& type) const;
  bool has_dynamic_rank(const TensorType& type) const;
  // A dynamic size comes out as kUnknown, and a dynamic group as no axes.
  Shape shape_of(const TensorType& type) const;
  // How many outputs the node must have, which may be kUnknown in inference. `listed` is checked unless it is kUnknown.
  int count_outputs(int listed) const;

  // Checks the shape that a kernel chose for an output, and notes its dynamic sizes for the other outputs.
  void accept_output(int output, Shape shape);
  // For callers on several threads.
  std::mutex& mutex() { return mutex_; }

 private:
  // A tensor being matched with its type. `starts` has the first axis of each item, and then the rank.
  struct Match {
    const TensorType* type;
    Shape shape;
    int index;
    bool is_output;
    int64_t* starts;

    // Whether its dynamic sizes must agree with those of other tensors.
    bool shares_dynamic() const { return is_output && type->presence != Presence::variadic; }
  };

  // Where a size was first seen.
  struct Source {
    const TensorType* type;
    bool is_output;
  };

  Match match_input(int index);
  void place(Match& match);
  void place_stretch(Match& match, int first, int end);
  bool has_rank(const Match& match, const Item& group) const;
  void bind_group(const Match& match, const Item& item, Shape found);
  bool bind_axis(const Match& match, int item);
  bool apply_formula(int size);
  void check_all(Match match);
  void check_requirements() const;
  int64_t axis_size(const Item& item) const;
  bool is_dynamic(int size) const { return nth(op_.sizes, size).origin == Origin::dynamic; }

  std::string describe(const Match& match) const;
  std::string explain(int size) const;
  std::string values_in(const Formula& formula) const;
  [[noreturn]] void fail_rank(const Match& match, int64_t wanted, bool at_least) const;
  [[noreturn]] void fail_axis(const Match& match, int item, int64_t known, bool divides) const;

  const Definition& op_;
  const Attribute* attributes_;
  Tensor* inputs_;
  Arena& arena_;
  int64_t* sizes_;
  Shape* groups_;
  Source* sources_;
  Match* matches_;
  std::mutex mutex_;
};

}  // namespace opgen
