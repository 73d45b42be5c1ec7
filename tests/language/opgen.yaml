name: language
domain: test.language
