name: awkward
domain: test.awkward
