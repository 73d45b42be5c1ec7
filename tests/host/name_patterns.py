"""Graphs that ONNX Runtime's optimiser rewrites, in onnx's text format. An input with a capital name is a constant."""

_QUANTIZED = "float s = {0.02}, uint8 z = {0}"

PATTERNS = {
    "plain": "(float[2,3] x) => (y) { a = Neg(x)  b = Abs(a)  y = Neg(b) }",
    "no-ops": """(float[2,3] x) => (y) <float zero = {0}, float one = {1}, int64[2] shape = {2,3}> {
        a = Add(x, zero)  b = Mul(a, one)  c = Expand(b, shape)  d = Cast<to=1>(c)  y = Neg(d) }""",
    "reciprocal": "(float[2,3] x, float[2,3] u) => (y) <float one = {1}> { a = Div(one, x)  y = Mul(a, u) }",
    "constant": """(float[1,3] x, float[3] C) => (y) <int64[1] axes = {0}> {
        a = Unsqueeze(C, axes)  y = Add(x, a) }""",
    "casts": """(float[2,3] x) => (y, n) {
        a = Cast<to=7>(x)  b = Cast<to=1>(a)  y = Neg(b)  c = Cast<to=6>(x)  n = Shape(c) }""",
    "sizes": """(float[2,3] x) => (y) <int64 zero = {0}, int64 one = {1}> {
        a = Shape(x)  b = Size(a)  c = Range(zero, b, one)  y = Shape(c) }""",
    "reshapes": """(float[2,3] x) => (y) <int64[1] flat = {6}, int64[2] tall = {3,2}> {
        a = Reshape(x, flat)  b = Reshape(a, tall)  y = Neg(b) }""",
    "gathers": """(float[2,3] x) => (y) <int64 i = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] on = {0}> {
        a = Gather<axis=0>(x, i)  b = Slice(x, one, two, on)  y = Add(a, b) }""",
    "rectifiers": """(float[2,3] x) => (y) <float low = {-1}, float high = {6}> {
        a = Relu(x)  y = Clip(a, low, high) }""",
    "choice": """(float[2,3] x, float[2,3] u) => (y) { a = Less(x, u)  b = Not(a)  y = Where(b, x, u) }""",
    "transposes": """(float[2,3] x) => (y) {
        a = Transpose<perm=[1,0]>(x)  b = Neg(a)  y = Transpose<perm=[1,0]>(b) }""",
    "matmul": """(float[3,3] x, float[3,3] W, float[3] B) => (y) <float half = {0.5}> {
        a = Transpose<perm=[1,0]>(x)  b = MatMul(a, W)  c = Mul(b, half)  d = MatMul(c, W)  y = Add(d, B) }""",
    "gemm": """(float[3,3] x, float[3,3] u) => (y) {
        a = Transpose<perm=[1,0]>(x)  b = Transpose<perm=[1,0]>(u)  c = Gemm(a, b)  y = Relu(c) }""",
    "conv": """(float[1,4,4,4] x, float[4,4,3,3] W, float[4] B) => (y) <int64[8] pads = {0,0,1,1,0,0,1,1}> {
        a = Pad(x, pads)  b = Conv(a, W, B)  c = BatchNormalization(b, B, B, B, B)  d = Relu(c)
        y = MaxPool<kernel_shape=[2,2]>(d) }""",
    "residual": """(float[1,3,2,2] x, float[1,3,2,2] u, float[3,3,1,1] w, float[3] B) => (y) {
        a = Conv(x, w, B)  b = Conv(u, w, B)  c = Add(a, b)  y = Relu(c) }""",
    "gelu": """(float[2,3] x, float[3] B) => (y) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
        a = Add(x, B)  b = Div(a, root)  c = Erf(b)  d = Add(c, one)  e = Mul(a, d)  y = Mul(e, half) }""",
    "swish": "(float[2,3] x) => (y) { a = Sigmoid(x)  y = Mul(x, a) }",
    "layer norm": """(float[1,2,3] x, float[1,2,3] u, float[3] G, float[3] B) => (y)
        <float two = {2}, float e = {0.1}> {
        a = Add(x, u)  m = ReduceMean<axes=[-1]>(a)  b = Sub(a, m)  c = Pow(b, two)  v = ReduceMean<axes=[-1]>(c)
        d = Add(v, e)  r = Sqrt(d)  f = Div(b, r)  g = Mul(f, G)  y = Add(g, B) }""",
    "requantize": f"""(float[2,3] x) => (y) <{_QUANTIZED}, float t = {{0.03}}> {{
        a = QuantizeLinear(x, s, z)  b = DequantizeLinear(a, s, z)
        c = QuantizeLinear(b, t, z)  y = DequantizeLinear(c, t, z) }}""",
    "quantized conv": f"""(uint8[1,2,3,3] x, uint8[2,2,1,1] W) => (y) <{_QUANTIZED}> {{
        a = DequantizeLinear(x, s, z)  w = DequantizeLinear(W, s, z)  b = Conv(a, w)  y = QuantizeLinear(b, s, z) }}""",
    "float weights": f"""(uint8[3,3] x, float[3,3] W, float[3] B) => (y) <{_QUANTIZED}> {{
        a = DequantizeLinear(x, s, z)  b = Gemm(a, W, B)  y = QuantizeLinear(b, s, z) }}""",
    "quantized choice": f"""(uint8[2,3] x, bool[2,3] u) => (y) <{_QUANTIZED}, float fill = {{0.7}}> {{
        a = DequantizeLinear(x, s, z)  b = Where(u, a, fill)  y = QuantizeLinear(b, s, z) }}""",
    "integer matmul": """(float[2,3] x, uint8[3,3] W, float[3] B) => (y) <float t = {0.02}, uint8 w = {3}> {
        q, s, z = DynamicQuantizeLinear(x)  a = MatMulInteger(q, W, z, w)  b = Cast<to=1>(a)  c = Mul(s, t)
        d = Mul(b, c)  y = Add(d, B) }""",
    "loop": """(float[2,3] x) => (y) <int64 n = {2}, bool go = {1}> {
        y = Loop<body = step (int64 i, bool on, float[2,3] a) => (bool still, float[2,3] b) {
            still = Identity(on)  b = Identity(a) }>(n, go, x) }""",
}
