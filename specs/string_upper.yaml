name: StringUpper
doc: Turns the ASCII letters of each string to upper case, and leaves every other byte as it is.
inputs:
  text: string
outputs:
  upper: string
cpp: |
  for (int64_t i = 0; i < text.size(); ++i) {
    upper(i) = text(i);
    for (char& letter : upper(i)) {
      if (letter >= 'a' && letter <= 'z') letter -= 'a' - 'A';
    }
  }
examples:
  - inputs: {text: [Hello, "", straße]}
    outputs: {upper: [HELLO, "", STRAßE]}
reference: oracles.py:string_upper
