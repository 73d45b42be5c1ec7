name: signature_ops
domain: test.signatures
cmake: {packages: [ZLIB], link: ["ZLIB::ZLIB"]}
