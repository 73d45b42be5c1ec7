"""Draws what the scheduler has passes for, and other steps seldom come to by chance: products, attention, windows,
recurrent layers and graph layers.
"""

from fuzz.additions import LanguageDrawer
from fuzz.drawing import FLOATS, Drawer, reduced, taken
from fuzz.layers import Layers
from fuzz.programs import BATCH, Loop, Tensor, Value


def draw_program(seed):
    if seed % 10 in (2, 5, 8):
        return LanguageDrawer(seed).draw()
    return (_StructureDrawer if seed % 10 in (1, 4, 7) else Drawer)(seed).draw()


class _StructureDrawer(Layers, Drawer):
    def draw(self):
        program = self.program
        program.has_tiles, self.dtypes = True, [self.rng.choice(FLOATS)]
        kinds = [self.product, self.attention, self.window, self.sampling]
        if program.seed % 20 == 7:
            kinds = [self.recurrent_layer, self.recurrent_layer, self.graph_layer]
        if program.seed % 20 == 11:
            kinds = [self.convolution, self.convolution, self.unusual_window, self.unusual_window, self.resize]
        if program.seed % 40 in (21, 31):
            kinds = [self.frames]
        if program.seed % 20 == 14:
            kinds = [self.chain_of_products, self.transposed_convolution]
        if program.seed % 20 == 17:
            kinds = [self.warp, self.warp, self.enlargement, self.biased_attention, self.depthwise, self.distances]
            kinds += [self.shared_attention, self.channelwise_product]
        if program.seed % 40 == 24:
            kinds = [self.neighbours, self.neighbours, self.channel_groups, self.channel_groups, self.bilinear_form]
            kinds += [self.pooling_last]
            kinds += [
                self.gated_layer,
                self.modulated_layer,
                self.kernel_sum,
                self.late_interaction,
                self.outer_product,
                self.outer_product,
            ]
        if program.seed % 40 == 37:
            kinds = [self.coded_product, self.picked_product, self.picked_product, self.pooling]
        self.pool.append(self.rng.choice(kinds)())
        for _ in range(self.rng.choice([0, 0, 1, 2])):
            step = self.rng.choice(
                [self.arithmetic, self.arithmetic, self.function, self.reduction, self.normalisation]
            )
            if (value := step()) and value.axes <= self.pool[-1].axes:
                self.pool.append(value)
        if self.chance(0.25):
            self.draw_outputs()
        else:
            program.results = [self.pool[-1]]
            axes = sorted(self.pool[-1].axes, key=self.known.index)
            dtype = self.dtypes[0] if self.pool[-1].kind == "float" else "int64"
            program.outputs.append(Tensor("y0", dtype, [(axis,) for axis in axes]))
        return program

    def given(self, *axes, dtype=None, is_shuffled=False):
        usual, self.dtypes = self.dtypes, [dtype] if dtype else self.dtypes
        self.add_input([(axis,) for axis in (self.rng.sample(axes, len(axes)) if is_shuffled else axes)])
        self.dtypes, tensor = usual, self.pool[-1]
        named = [axis for axis in axes if axis != BATCH]
        if dtype or not named or not self.chance(0.1):
            return tensor
        # A pass that renames or cuts an axis must leave this reduction's own loop over it alone.
        over = self.rng.sample(named, self.rng.randint(1, len(named)))
        return self.call("-", tensor, reduced(self.rng.choice(["mean", "max"]), tensor, *over))

    def lead(self):
        return self.rng.choice([[], [], ["A"], ["A"], [BATCH]])

    def product(self):
        lead, depth = self.lead(), self.rng.choice([["D"], ["D"], ["B", "D"]])
        if lead == [BATCH] and self.chance(0.6):
            # The rows are a `...` that inputs broadcast.
            result = self.layer(self.given(BATCH, "D"), "D", "S")
            return self.call("+", result, self.given(BATCH, *["S"] * self.chance(0.5)))
        left = self.given(*lead, "R", *depth, is_shuffled=self.chance(0.2))
        dtype = self.rng.choice([None, None, None, "uint8", "int8", "float16"])
        right = self.given(*lead[: self.rng.randint(0, 1)], "S", *depth, dtype=dtype, is_shuffled=self.chance(0.5))
        if self.chance(0.3):
            right = self.call("*", self.call("-", right, self.scalar(2)), self.given("S", *depth[:-1]))
        elif dtype == "uint8" and self.chance(0.7):
            halves = tuple(self.call(op, right, self.scalar(16)) for op in ("%", "//"))
            right = self.call("-", Value("stack", halves, "int", right.axes | {"2"}), self.scalar(8))
            left, depth = self.call("*", left, self.given(*depth, "2")), [*depth, "2"]
        if self.chance(0.2):
            left = self.call("abs", left)
        result = reduced("sum", self.call(self.rng.choice("*****-"), left, right), *depth)
        if self.chance(0.15):
            self.pool.append(reduced("min", result, "R"))
            return self.call("+", reduced("sum", self.pool[-1], "S"), reduced("max", result, "S"))
        if self.chance(0.2):
            return reduced("sum", self.call("*", self.call("abs", result), self.given("S", "E")), "S")
        return result

    def twin_of(self, value, axis, name):
        self.program.dims[name] = axis
        self.known.append(name)
        return taken(value, {axis: self.index(name)}, [])

    def distances(self):
        rows = self.given(*self.lead(), "R", "D")
        if self.chance(0.3):
            return reduced("sum", self.call(self.rng.choice("*-"), rows, self.twin_of(rows, "R", "J")), "D")
        others = self.given("S", "D", is_shuffled=self.chance(0.2))
        total = reduced("sum", self.call("abs", self.call("-", rows, others)), "D")
        return reduced(self.rng.choice(["min", "sum"]), total, "S") if self.chance(0.5) else total

    def biased_attention(self):
        return self.attention(has_table=True)

    def shared_attention(self):
        return self.attention(shares_keys=True)

    def coded_product(self):
        codes = self.given("S", "D", dtype=self.rng.choice(["uint8", "int8", "int32"]))
        book = self.given(*["S"] * self.chance(0.3), "N")
        is_checked = self.chance(0.6)
        codes = self.call("%", codes, self.scalar(4)) if self.chance(0.5) else codes
        weights = taken(book, {"N": codes}, [] if is_checked else [self.scalar(0.5, "float")])
        return reduced("sum", self.call("*", self.given("R", "D"), weights), "D")

    def attention(self, has_table=False, shares_keys=False):
        lead = ["A", *["C"] * self.chance(0.6)] if has_table or shares_keys else self.lead()
        queries = self.given(*lead, *["B"] * self.chance(0.3), "R", "D")
        own = [*lead[:-1], "N"] if shares_keys else lead
        keys, values = self.given(*own, "S", "D", is_shuffled=self.chance(0.2)), self.given(*own, "S", "E")
        if shares_keys:
            group = {"N": self.call("//", self.index(lead[-1]), self.scalar(2))}
            keys, values = (taken(each, group, [self.scalar(0.5, "float")]) for each in (keys, values))
        scores = self.call("*", reduced("sum", self.call("*", queries, keys), "D"), self.scalar(0.125, "float"))
        if has_table:
            table, at = self.given("N", *lead[1:]), self.given("R", "S", dtype="int64")
            scores = self.call("+", scores, taken(table, {"N": at}, [self.scalar(0.5, "float")]))
        elif self.chance(0.2):
            scores = self.call("+", scores, self.given("R", "S"))
        elif self.chance(0.15):
            distance = self.call("-", *map(self.index, self.rng.sample(["R", "S"], 2)))
            scores = self.call("-", scores, self.call("abs", distance) if self.chance(0.6) else distance)
        unmasked = scores
        for test in [self.causal_test] * self.chance(0.6) + [lambda: self.given("S", dtype="bool")] * self.chance(0.3):
            scores = self.call("where", test(), scores, self.scalar("-inf", "float"), kind="float")
        if self.chance(0.3):
            count = self.given(*lead, dtype="int64")
            count = self.call("*", count, self.scalar(9)) if self.chance(0.5) else count
            is_valid = self.call("<", self.index("S"), count, kind="bool")
            scores = self.call("where", is_valid, scores, self.scalar("-inf", "float"), kind="float")
            if self.chance(0.7):
                values = self.call("where", is_valid, values, self.scalar(0.0, "float"), kind="float")
        highest = reduced("max", scores, "S")
        if self.chance(0.2):
            highest = self.call("maximum", highest, self.scalar(-100.0, "float"))
        weights = self.call("exp", self.call("-", scores, highest))
        total = reduced("sum", weights, "S")
        match self.rng.choice(["after", "after", "before", "logarithm"]):
            case "after":
                return self.call("/", reduced("sum", self.call("*", weights, values), "S"), total)
            case "before":
                return reduced("sum", self.call("*", self.call("/", weights, total), values), "S")
        logarithm = self.call("+", self.call("log", total), highest)
        return self.call("-", logarithm, reduced("sum", unmasked, "S")) if self.chance(0.6) else logarithm

    def causal_test(self):
        lag = self.call("-", self.scalar("S"), self.scalar("R"))
        lag = self.rng.choice([lag, self.scalar(0), self.scalar(self.attribute("count"))])
        last = self.call("+", self.index("R"), self.given(dtype="int64") if self.chance(0.2) else lag)
        if self.chance(0.7):
            return self.call(self.rng.choice(["<", "<="]), self.index("S"), last, kind="bool")
        return self.call(self.rng.choice([">", ">=", "<"]), last, self.index("S"), kind="bool")

    def convolution(self):
        return self.window(is_dense=True, has_edge_rule=self.chance(0.3))

    def unusual_window(self):
        return self.window(has_edge_rule=self.chance(0.5), channels_last=0.6)

    def depthwise(self):
        return self.window(channels_last=1)

    def with_edge_rule(self, position, axis):
        if self.chance(0.3):
            return self.call("//", position, self.scalar(2))
        return self.call("clip", position, self.scalar(0), self.call("-", self.scalar(axis), self.scalar(1)))

    def enlargement(self):
        return self.resize(rows_for_three=self.rng.choice([4, 6, 9]))

    def resize(self, rows_for_three=2):
        if self.chance(0.35):
            # From channels last to planes.
            self.given("C")
            source = self.given("H", "W", "C", dtype=self.rng.choice([None, "uint8"]))
        else:
            source = self.given(*["C"] * self.chance(0.7), "H", "W")
        self.given("R", "S")
        row = self.call("//", self.call("*", self.index("R"), self.scalar(3)), self.scalar(rows_for_three))
        scaled = self.call("*", self.index("S"), self.scalar(self.rng.choice([1, 2, 5, 7, 30, -2])))
        column = self.call("+", self.call("//", scaled, self.scalar(3)), self.scalar(self.attribute("count")))
        columns = [column, self.call("+", column, self.one())]
        left, right = (taken(source, {"H": row, "W": each}, [self.scalar(0.5, "float")]) for each in columns)
        return self.call("-", left, right) if self.chance(0.5) else left

    def window(self, is_dense=False, has_edge_rule=False, channels_last=0.15):
        rng, program = self.rng, self.program
        axes = rng.choice([["W"], ["H", "W"], ["H", "W"], ["H", "W"], ["D", "H", "W"]])
        channels = ["C"] * self.chance(0.7)
        is_last = self.chance(channels_last)
        source = self.given(*axes, *channels) if is_last else self.given(*channels, *axes)
        if self.chance(0.1):
            source = self.call("abs", source)
        taps = [f"T{axis}" for axis in axes if axis == axes[0] or self.chance(0.9)]
        program.short_axes.update(taps)
        weights = self.given(*["O"] * (is_dense or self.chance(0.2)), *channels, *taps)
        stride, dilation = (rng.choice(["1", "1", "2", "3", "K"]) for _ in range(2))
        program.attributes.update({"K"} & {stride, dilation})
        program.short_axes.add("K")
        fill, positions = [self.scalar(rng.choice([0.0, 0.0, 1.5, "-inf"]), "float")] * self.chance(0.85), {}
        sign = rng.choice("++-") if is_dense else "+"
        for axis in axes:
            program.dims[f"O{axis}"] = f"{axis} // {stride}" + rng.choice(["", "", " + 1"] if fill else ["", " // 2"])
            self.known.append(f"O{axis}")
            position = self.call("*", self.index(f"O{axis}"), self.scalar(stride))
            if f"T{axis}" in taps:
                position = self.call(sign, position, self.call("*", self.index(f"T{axis}"), self.scalar(dilation)))
            positions[axis] = self.call("-", position, self.one()) if fill else position
            if has_edge_rule:
                positions[axis] = self.with_edge_rule(positions[axis], axis)
        if is_last:
            self.known.sort(key="C".__eq__)
        near = taken(source, positions, fill)
        if is_dense:
            return reduced("sum", self.call("*", near, weights), *taps, *channels)
        if self.chance(0.4):
            return reduced(rng.choice(["max", "min", "sum", "mean"]), near, *taps)
        terms = self.call(rng.choice("****+"), near, weights)
        return reduced(rng.choice(["sum"] * 4 + ["max"]), terms, *taps, *channels * ("O" in weights.axes))

    def frames(self):
        """Slices, patches and bands. Most have no fill, and their taps or their places may reach no output."""
        rng, program = self.rng, self.program
        axes, channels = rng.choice([["W"], ["W"], ["H", "W"]]), ["C"] * self.chance(0.8)
        source = self.given(*axes, *channels) if self.chance(0.3) else self.given(*channels, *axes)
        places, taps = [f"O{axis}" for axis in axes], [f"T{axis}" for axis in axes if self.chance(0.8)]
        program.short_axes.update(taps)
        weights, positions = self.given(*taps), {}
        for axis, place in zip(axes, places, strict=True):
            tap = f"T{axis}" if f"T{axis}" in taps else "1"
            stride = rng.choice(["1", "1", "2", "3", "20", tap])
            steps = f"maximum({axis} - {tap}, 0) // maximum({stride}, 1)"
            program.dims[place] = steps + rng.choice([" + 1", " + 1", ""])
            self.known.insert(rng.choice([len(self.known), self.known.index(axis)]), place)
            step = self.scalar(self.attribute("count") if self.chance(0.15) else stride)
            position = self.call("*", self.index(place), step)
            position = self.call("+", position, self.index(tap)) if tap in taps else position
            if self.chance(0.25):
                position = self.call("-", self.call("-", self.scalar(axis), self.scalar(1)), position)
            if self.chance(0.1):
                position = self.call("+", position, self.call("%", self.given("B", dtype="int64"), self.scalar(2)))
            positions[axis] = position
        near = taken(source, positions, [self.scalar(0.5, "float")] * self.chance(0.2))
        value = self.call("*", near, weights)
        if not taps or self.chance(0.3):
            return value
        if self.chance(0.4):
            moments = (reduced("mean", each, *taps) for each in (self.call("*", near, near), value))
            return reduced("sum", self.call("*", *moments), *places) if self.chance(0.5) else self.call("*", *moments)
        if channels and self.chance(0.6):
            scores = reduced("sum", self.call("*", near, self.given(*places, *channels)), *channels)
            return reduced("sum", self.call("*", self.call("abs", scores), value), *taps)
        return reduced("sum", self.call("*", value, self.given("O", *taps)), *rng.choice([taps, places]))

    def sampling(self):
        source, points = self.given(*["A"] * self.chance(0.3), "C", "H", "W"), self.rng.choice([["R"], ["R", "S"]])
        positions = {axis: self.given(*points, dtype=self.rng.choice(["int64", "int32"])) for axis in "HW"}
        if self.chance(0.3):
            positions = {
                "H": self.given("R", dtype="int64"),
                "W": self.call("//", self.index(points[-1]), self.scalar(2)),
            }
        value = self.call("*", taken(source, positions, [self.scalar(0.0, "float")]), self.given(*points))
        if self.chance(0.3) and len(points) > 1:
            return reduced("sum", self.call("*", value, self.given("O", "C", "R")), "C", "R")
        return reduced("sum", value, points[-1]) if self.chance(0.5) else value

    def warp(self):
        """At positions that are cast from floats, and perhaps times a filter, as in a deformable convolution."""
        source, points = self.given(*["A"] * self.chance(0.3), "C", "H", "W"), self.rng.choice([["S"], ["R", "S"]])
        positions = {}
        for axis in "HW":
            position = self.call("cast", self.given(*points), kind="int", data=self.rng.choice(["int64", "int32"]))
            positions[axis] = (
                self.call(self.rng.choice("+-"), position, self.scalar(2)) if self.chance(0.5) else position
            )
        value = self.call("*", taken(source, positions, [self.scalar(0.0, "float")]), self.given(*points))
        if self.chance(0.5):
            return reduced("sum", self.call("*", value, self.given("O", "C", *points[:-1])), "C", *points[:-1])
        return value

    def layer(self, value, depth, columns):
        return reduced("sum", self.call("*", value, self.given(columns, depth, is_shuffled=True)), depth)

    def channelwise_product(self):
        left, right = (self.given(*self.rng.sample([own, "D"], 2), "C") for own in "RS")
        self.known.sort(key="C".__eq__)
        return reduced("sum", self.call("*", left, right), "D")

    def picked_product(self):
        matrices, rows = self.given("E", *self.rng.sample(["S", "D"], 2)), self.given("R", "D")
        chosen = self.given(*self.rng.choice(["R", "R", "RB", "B"]), dtype="int64")
        position = self.call("%", chosen, self.scalar(self.rng.choice([2, 3])))
        picked = taken(matrices, {"E": position}, [self.scalar(0.5, "float")] * self.chance(0.5))
        hidden = reduced("sum", self.call("*", rows, picked), "D")
        if self.chance(0.3):
            second = taken(self.given("E", "C", "S"), {"E": position}, [self.scalar(0.0, "float")] * self.chance(0.5))
            hidden = reduced("sum", self.call("*", self.call("abs", hidden), second), "S")
        return reduced("sum", hidden, "B") if "B" in hidden.axes and self.chance(0.5) else hidden

    def pooling(self):
        axes, size = self.rng.choice([["W"], ["H", "W"]]), self.rng.choice(["2", "2", "K"])
        source, positions = self.given(*["C"] * self.chance(0.7), *axes), {}
        self.program.attributes.update({"K"} & {size})
        self.program.short_axes.add("K")
        for axis in axes:
            self.program.dims |= {f"O{axis}": f"{axis} // {size}" + " + 1" * self.chance(0.1), f"T{axis}": size}
            self.known += [f"O{axis}", f"T{axis}"]
            first = self.call("*", self.index(f"O{axis}"), self.scalar(size))
            positions[axis] = self.call("+", first, self.index(f"T{axis}"))
        near = taken(source, positions, [self.scalar(1.5, "float")] * self.chance(0.4))
        return reduced(self.rng.choice(["max", "sum", "mean"]), near, *(f"T{axis}" for axis in axes))

    def chain_of_products(self):
        lead = self.lead()
        rows, others = self.given(*lead, "R", "D"), self.given(*lead[: self.rng.randint(0, 1)], "S", "B")
        keys = self.layer(others, "B", "D") if self.chance(0.6) else self.given(*lead, "S", "D")
        values = self.layer(others, "B", "E") if self.chance(0.5) else others
        if self.chance(0.4):
            memory = reduced("sum", self.call("*", self.call("abs", keys), values), "S")
            return reduced("sum", self.call("*", rows, memory), "D")
        hidden = reduced("sum", self.call("*", rows, keys), "D")
        if self.chance(0.4):
            hidden = self.call("exp", self.call("-", hidden, reduced("max", hidden, "S")))
        return reduced("sum", self.call("*", self.call("abs", hidden), values), "S")

    def transposed_convolution(self):
        rng, program, lead = self.rng, self.program, self.lead()
        axes, is_last = rng.choice([["W"], ["H", "W"], ["H", "W"]]), self.chance(0.3)
        taps = [f"T{axis}" for axis in axes if axis == axes[0] or self.chance(0.8)]
        source = self.given(*lead, *axes, "C") if is_last else self.given(*lead, "C", *axes)
        weights = self.given("C", "O", *taps, is_shuffled=self.chance(0.3))
        stride, dilation = (rng.choice(["1", "2", "2", "3", "K"]) for _ in range(2))
        program.attributes.update({"K"} & {stride, dilation})
        program.short_axes.update([*taps, "K"])
        positions = {}
        for axis in axes:
            program.dims[f"O{axis}"] = f"{axis} * {stride}" + rng.choice(["", " + 1", " // 2"])
            self.known.append(f"O{axis}")
            position = self.call("*", self.index(axis), self.scalar(stride))
            if f"T{axis}" in taps:
                tap = self.call("*", self.index(f"T{axis}"), self.scalar(dilation))
                position = self.call(rng.choice("+++-"), position, tap)
            positions[f"O{axis}"] = self.call("-", position, self.one())
        if is_last:
            self.known.sort(key="O".__eq__)
        sent = reduced("sum", self.call("*", self.call("abs", source) if self.chance(0.2) else source, weights), "C")
        over = sorted([*axes, *taps])
        made = sent.axes.difference(over).union(positions)
        return Value("scatter_sum", (sent, *positions.values()), "float", made, (over, list(positions), True))

    def recurrent_layer(self):
        rng, lead = self.rng, self.rng.choice([[], ["A"], ["A"], ["A"], ["A", "B"], [BATCH]])
        x, loop = self.given(*lead, "L", "D", is_shuffled=self.chance(0.3)), Loop("L", "t", ())
        step = Value("step", (), "int", frozenset(), (loop, 0))

        def at_step(value):
            return Value("at step", (value, step), value.kind, value.axes - {"L"})

        total = at_step(self.layer(x, "D", "H")) if self.chance(0.5) else self.layer(at_step(x), "D", "H")
        carried = [Value("previous", (), "float", total.axes, (loop, at)) for at in range(rng.choice([1, 1, 2]))]
        loop.starts = [self.given(*lead, "H") if self.chance(0.4) else self.scalar(0.5, "float") for _ in carried]
        if self.chance(0.7):
            total = self.call("+", total, self.layer(self.twin_of(carried[-1], "H", "J"), "J", "H"))
        total = self.call("clip", self.call("-", total, carried[0]), self.scalar(-2), self.scalar(2))
        loop.nexts = [total, rng.choice([carried[0], self.call("maximum", total, carried[-1])])][: len(carried)]
        loop.records = [rng.choice([*loop.nexts, carried[0]])]
        args = (*loop.starts, *loop.nexts, *loop.records)
        self.pool.append(Value("final", args, "float", total.axes, (loop, len(carried) - 1)))
        if self.chance(0.2):
            return self.layer(self.pool[-1], "H", "E") if self.chance(0.5) else self.pool[-1]
        history = Value("history", args, "float", total.axes | {"L"}, (loop, 0))
        return self.layer(history, "H", "E") if self.chance(0.25) else history

    def graph_layer(self):
        """A product before, between or after the two ends of a graph's edges, or before a choice of the best."""
        x, place = self.given(*self.lead(), "N", "D"), self.rng.randrange(4)
        if place == 3:
            scores = self.layer(x, "D", "S")
            order = Value("argsort", (scores,), "int", scores.axes, "S")
            self.given("R")
            return taken(order, {"S": self.index("R")}, [self.scalar(-1)])
        source, target = (self.given("E", dtype="int64") for _ in range(2))
        value = taken(self.layer(x, "D", "S") if place == 0 else x, {"N": source}, [self.scalar(0.0, "float")])
        value = self.layer(value, "D", "S") if place == 1 else value
        value = Value("scatter_sum", (value, target), "float", value.axes - {"E"} | {"N"}, (["E"], ["N"], True))
        return self.layer(value, "D", "S") if place == 2 else value
