"""Draws layers with a structure of their own: neighbours, groups of channels, and products of three factors."""

from fuzz.drawing import reduced, taken


class Layers:
    """For the drawer of structures, which has `given` and `layer`."""

    def neighbours(self):
        heads, taps = ["H"] * self.chance(0.4), self.rng.choice([["S"], ["S"], ["B", "S"]])
        rows, others = self.given("R", *heads, "D"), self.given("M", *heads, "D")
        if self.chance(0.5):
            position = self.given("R", *taps, dtype="int64")
        else:
            self.given(*taps)
            position = self.call("-", self.index("R"), self.index(taps[0]))
            position = self.call("+", position, self.index(taps[1])) if taps[1:] else position
        near = taken(others, {"M": position}, [self.scalar(self.rng.choice([0.0, 0.5]), "float")] * self.chance(0.8))
        scores = reduced("sum", self.call("*", rows, near), "D")
        return reduced("sum", self.call("*", self.call("abs", scores), near), *taps) if self.chance(0.6) else scores

    def channel_groups(self):
        x = self.given(*self.lead(), "R", "S", "C")
        centred = self.call("-", x, reduced(self.rng.choice(["mean", "max"]), x, "R", *["C"] * self.chance(0.8)))
        scaled = self.call("*", centred, self.given(*self.rng.choice(["SC", "SC", "S", "C", "CS"])))
        return reduced("sum", self.call("abs", scaled), "R", "C") if self.chance(0.3) else scaled

    def pooling_last(self):
        axes, positions = self.rng.choice([["W"], ["H", "W"]]), {}
        source = self.given(*axes, "C")
        for axis in axes:
            stride, size = self.rng.choice(["1", "2", "2"]), self.rng.choice(["2", "3", "3"])
            self.program.dims |= {f"O{axis}": f"{axis} // {stride}", f"T{axis}": size}
            self.known += [f"O{axis}", f"T{axis}"]
            first = self.call("*", self.index(f"O{axis}"), self.scalar(stride))
            positions[axis] = self.call("-", self.call("+", first, self.index(f"T{axis}")), self.scalar("1"))
        near = taken(source, positions, [self.scalar(0.5, "float")])
        return reduced(self.rng.choice(["max", "min"]), near, *(f"T{axis}" for axis in axes))

    def bilinear_form(self):
        first, second = self.given("R", "B"), self.given("R", "D")
        weights = self.given("S", "B", "D", is_shuffled=self.chance(0.3))
        return reduced("sum", self.call("*", self.call("*", first, weights), second), "B", "D")

    def gated_layer(self):
        x = self.given("R", "D")
        gate, up = (self.layer(x, "D", "S") for _ in range(2))
        return self.layer(self.call("*", self.call("abs", gate), up), "S", "E")

    def modulated_layer(self):
        weights = self.call("*", self.given("R", "D"), self.given("A", "D"))
        scaled = self.call("*", weights, reduced("sum", self.call("abs", weights), "D"))
        return reduced("sum", self.call("*", scaled, self.given("A", "D", "S")), "D")

    def kernel_sum(self):
        lead = self.lead()
        gaps = self.call("abs", self.call("-", self.given(*lead, "R", "D"), self.given(*lead, "S", "D")))
        scores = reduced("sum", self.call("*", gaps, self.given("D")) if self.chance(0.5) else gaps, "D")
        return reduced("sum", self.call("*", self.call("abs", scores), self.given(*lead, "S", "E")), "S")

    def late_interaction(self):
        scores = reduced("sum", self.call("*", self.given("A", "R", "D"), self.given("B", "S", "D")), "D")
        return reduced("sum", reduced(self.rng.choice(["max", "mean"]), self.call("abs", scores), "S"), "R")

    def outer_product(self):
        if self.chance(0.5):
            return reduced(
                "sum", self.call("*", self.given("R", "D"), self.given("B", "S", "D", is_shuffled=True)), "D"
            )
        return reduced("sum", self.call("*", self.given("D", "A", "R"), self.given("D", "B", "S")), "D")
