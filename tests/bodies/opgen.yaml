name: bodies
domain: test.bodies
