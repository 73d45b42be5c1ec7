// The overlap of two rotated rectangles.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

struct RotatedBox {
  RotatedBox(double x, double y, double width, double height, double angle)
      : x(x), y(y), half{width / 2, height / 2}, cos(std::cos(angle)), sin(std::sin(angle)),
        radius(std::hypot(half[0], half[1])) {}

  double area() const { return 4 * half[0] * half[1]; }

  // The same box, measured from another's centre and in another unit.
  RotatedBox relative_to(const RotatedBox& origin, double scale) const {
    RotatedBox box = *this;
    box.x -= origin.x;
    box.y -= origin.y;
    for (double* length : {&box.x, &box.y, &box.half[0], &box.half[1], &box.radius}) *length *= scale;
    return box;
  }

  double x, y, half[2], cos, sin, radius;
};

// A cut adds one corner to a convex polygon. Rounding can make it look otherwise, but it cannot more than double them.
struct Polygon {
  std::array<std::array<double, 2>, 64> corners;
  int count = 0;
};

// The part of the polygon where sign * coordinate <= limit.
inline void cut(const Polygon& polygon, int axis, double sign, double limit, Polygon& result) {
  result.count = 0;
  for (int i = 0; i < polygon.count; ++i) {
    const auto &from = polygon.corners[i], &to = polygon.corners[(i + 1) % polygon.count];
    const double before = limit - sign * from[axis], after = limit - sign * to[axis];
    if (before >= 0) result.corners[result.count++] = from;
    if ((before >= 0) != (after >= 0)) {
      const double share = before / (before - after);
      result.corners[result.count++] = {from[0] + share * (to[0] - from[0]), from[1] + share * (to[1] - from[1])};
    }
  }
}

// In the frame of `a`, whose sides are then four limits on a coordinate.
inline double overlap(const RotatedBox& a, const RotatedBox& b) {
  const double dx = b.x - a.x, dy = b.y - a.y;
  const double x = dx * a.cos + dy * a.sin, y = dy * a.cos - dx * a.sin;
  const double cos = b.cos * a.cos + b.sin * a.sin, sin = b.sin * a.cos - b.cos * a.sin;
  Polygon polygon, spare;
  for (const auto& [along, across] : {std::array{1, 1}, {-1, 1}, {-1, -1}, {1, -1}}) {
    const double u = along * b.half[0], v = across * b.half[1];
    polygon.corners[polygon.count++] = {x + u * cos - v * sin, y + u * sin + v * cos};
  }
  for (const int axis : {0, 1}) {
    cut(polygon, axis, 1, a.half[axis], spare);
    cut(spare, axis, -1, a.half[axis], polygon);
  }
  double twice = 0;
  for (int i = 0; i < polygon.count; ++i) {
    const auto &from = polygon.corners[i], &to = polygon.corners[(i + 1) % polygon.count];
    twice += from[0] * to[1] - from[1] * to[0];
  }
  return std::min({std::abs(twice) / 2, a.area(), b.area()});
}

inline bool iou_exceeds(const RotatedBox& one, const RotatedBox& other, double threshold) {
  // Most pairs are too far apart, or too unlike in area, to need cutting.
  if (std::max(std::abs(other.x - one.x), std::abs(other.y - one.y)) >= one.radius + other.radius) return false;
  // Scaling by a power of two is exact, and keeps the areas from overflowing or vanishing.
  const double scale = std::ldexp(1.0, -std::max(std::ilogb(std::max(one.radius, other.radius)), -1000));
  const RotatedBox a = one.relative_to(one, scale), b = other.relative_to(one, scale);
  if (std::min(a.area(), b.area()) <= threshold * std::max(a.area(), b.area())) return false;
  const double shared = overlap(a, b);
  return shared > threshold * (a.area() + b.area() - shared);
}
