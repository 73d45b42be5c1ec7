"""What an op is. opgen reads specs into these classes, and a generated package states its ops in them."""
